"""redis-py's Lock interface, on aiolock's queue.

    async with redis.lock("report", timeout=10, lock_class=AsyncLock): ...
    with sync_redis.lock("report", blocking_timeout=2, lock_class=Lock): ...

docs/migrating.md has the steps and the main differences from redis-py. These are the rest:

- `sleep` is ignored, and a wait lasts the whole of `blocking_timeout`. A `timeout` under 10 ms counts as 10 ms.
- A bad name or duration is a TypeError or ValueError at once. A name can't be another lock's key. On Cluster it can't
  be empty, and its braces must form a hash tag.
- A key that holds data, a semaphore or a read-write lock is a LockError, where redis-py takes it for busy.
- A hold without a timeout can be extended through a lock that has one.
- A `str` in `local.token` equals its bytes. A thread that never acquired has no token, and gets no AttributeError.
- A release that fails or is cancelled goes on. The token is kept, so a second call may raise LockNotOwnedError.
- `acquire` doesn't call `do_acquire`, the connections are the lock's own, and the errors' messages differ.
- A string that redis-py left with `timeout=None` never expires. Waiters warn once; `do_release(its_value)` deletes it.
"""

import sys
from collections.abc import Awaitable
from types import TracebackType
from typing import Literal, Self

import redis.asyncio.lock
import redis.lock

from .._api.clients import Client, SyncClient
from .._api.tokens import StandIn, Taken, calling_task, calling_thread, client_for_tasks, client_for_threads
from .._base.options import Options
from ..blocking._block import Block, WatchedExit, block_around, block_for
from ..blocking._bridge import carried_out, run
from ._rules import RedisPyLock, Token

__all__ = ["AsyncLock", "Lock"]


def __dir__() -> list[str]:
    return __all__


# Each class descends from redis-py's only for isinstance() and for users' annotations. None of its code runs.


class AsyncLock(RedisPyLock, redis.asyncio.lock.Lock):
    """The `lock_class` for an asyncio client: fair, and safe to cancel.

    Args:
        redis: The client. It is also the attribute `valkey`.
        name: The Redis key: text, bytes or a number.
        timeout: A fixed lease, in seconds. Without one, the hold is renewed for as long as its event loop runs.
        sleep: Ignored, since a release wakes the next waiter.
        blocking: Whether to queue. False: one try.
        blocking_timeout: Seconds to queue. None: without limit.
        thread_local: Whether each thread has its own `local.token`, the token of the present hold.
        raise_on_release_error: False: a LockError at the end of a block is logged, not raised.

    It raises the LockError, LockNotOwnedError and ConnectionError of the client's own library.
    """

    def _asyncio_client(self, redis: Client) -> Client:
        return client_for_tasks(redis)

    async def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Token | None = None,
        *,
        sleep: float | None = None,
    ) -> bool:
        """Queue for the lock, and return whether it was taken.

        `blocking` and `blocking_timeout` default to the constructor's, and `token` to a random one. `sleep` is ignored.
        """
        token = self._token_to_take(token)
        if await self._take(token, self._terms(blocking, blocking_timeout), calling_task()) is None:
            return False
        self.local.token = token
        return True

    async def do_acquire(self, token: Token) -> bool:
        """Try once with `token`, and leave `local.token` as it is."""
        return await self._take(self._encode(token), self._terms(False, None), calling_task()) is not None

    async def locked(self) -> bool:
        """Whether anybody holds the name."""
        return await self._locked()

    async def owned(self) -> bool:
        """Whether `local.token` holds the name."""
        return await self._owned(self._token)

    async def release(self) -> None:
        """Release the hold of `local.token`. Raises LockError without a token, LockNotOwnedError without a hold."""
        with self._releasing() as token:
            await self.do_release(token)

    async def do_release(self, expected_token: Token) -> None:
        """Release the hold of `expected_token`, whichever process took it, or delete a string equal to it."""
        await self._release(expected_token)

    def extend(self, additional_time: float, replace_ttl: bool = False) -> Awaitable[Literal[True]]:
        """Add `additional_time` to the time left, or with `replace_ttl` make it at least that."""
        self._check_extensible("extend")
        return self.do_extend(additional_time, replace_ttl)

    async def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        """Apply `additional_time` and `replace_ttl` as `extend()` does, without its check for a token and timeout."""
        return await self._extend(self._token, additional_time, not replace_ttl)

    def reacquire(self) -> Awaitable[Literal[True]]:
        """Make the time left at least `timeout`."""
        self._check_extensible("reacquire")
        return self.do_reacquire()

    async def do_reacquire(self) -> Literal[True]:
        """`reacquire()`, without its check for a token and timeout."""
        return await self._extend(self._token, self._lease(), False)

    async def __aenter__(self) -> Self:
        if not await self.acquire():
            raise self._still_busy()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._leaving_block():
            await self.release()


class Lock(RedisPyLock, redis.lock.Lock):
    """The `lock_class` for a blocking client. Its arguments and methods are those of AsyncLock, without `await`.

    `timeout` is a fixed lease. Without one, the hold is renewed for as long as the process lives.
    """

    def _asyncio_client(self, redis: SyncClient) -> Client:
        return client_for_threads(redis)

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Token | None = None,
    ) -> bool:
        """Queue for the lock, and return whether it was taken.

        `blocking` and `blocking_timeout` default to the constructor's, and `token` to a random one. `sleep` is ignored.
        """
        token = self._token_to_take(token)
        if not self._wait_for(token, self._terms(blocking, blocking_timeout)):
            return False
        self.local.token = token
        return True

    def do_acquire(self, token: Token) -> bool:
        """Try once with `token`, and leave `local.token` as it is."""
        return self._wait_for(self._encode(token), self._terms(False, None))

    def locked(self) -> bool:
        """Whether anybody holds the name."""
        return run(self._locked)

    def owned(self) -> bool:
        """Whether `local.token` holds the name."""
        return run(self._owned, self._token)

    @carried_out
    def release(self) -> None:
        """Release the hold of `local.token`. Raises LockError without a token, LockNotOwnedError without a hold."""
        with self._releasing() as token:
            self.do_release(token)

    @carried_out
    def do_release(self, expected_token: Token) -> None:
        """Release the hold of `expected_token`, whichever process took it, or delete a string equal to it."""
        run(self._release_in, block_around(self), expected_token)

    def extend(self, additional_time: float, replace_ttl: bool = False) -> Literal[True]:
        """Add `additional_time` to the time left, or with `replace_ttl` make it at least that."""
        self._check_extensible("extend")
        return self.do_extend(additional_time, replace_ttl)

    def do_extend(self, additional_time: float, replace_ttl: bool) -> Literal[True]:
        """Apply `additional_time` and `replace_ttl` as `extend()` does, without its check for a token and timeout."""
        return run(self._extend, self._token, additional_time, not replace_ttl)

    def reacquire(self) -> Literal[True]:
        """Make the time left at least `timeout`."""
        self._check_extensible("reacquire")
        return self.do_reacquire()

    def do_reacquire(self) -> Literal[True]:
        """`reacquire()`, without its check for a token and timeout."""
        return run(self._extend, self._token, self._lease(), False)

    def __enter__(self) -> Self:
        block_for(self, sys._getframe(1))  # acquire() finds it, even through a subclass's
        if not self.acquire():
            raise self._still_busy()
        return self

    @WatchedExit
    @carried_out
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._leaving_block():
            self.release()

    def _wait_for(self, token: bytes, options: Options) -> bool:
        who = calling_thread()
        return run(self._take_in, block_around(self), token, options, who, undo=self._mutex.give_up) is not None

    async def _take_in(self, block: Block | None, token: bytes, options: Options, who: StandIn) -> Taken | None:
        taken = await self._take(token, options, who)
        if block is not None and taken is not None:
            block.if_skipped(lambda: self._mutex.give_up(taken))
        return taken

    async def _release_in(self, block: Block | None, token: Token) -> None:
        if block is not None:
            block.disarm()
        await self._release(token)
