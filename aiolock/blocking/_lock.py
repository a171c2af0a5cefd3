"""The methods that every blocking lock has."""

import sys
from collections.abc import Callable
from functools import cached_property, wraps
from types import TracebackType
from typing import Never, ParamSpec, TypeVar

from .._api import base, hold, seam
from .._base.functions import check_decorable
from .._base.info import LockInfo
from .._base.keywords import only_wait, refuses_others
from .._base.options import Default, Duration, check_wait
from .._core.claim import Busy
from .._core.owner import Owner
from ._block import Block, WatchedExit, block_for
from ._bridge import carried_out, run
from ._hold import Hold
from ._owner import calling_owner

P = ParamSpec("P")
T = TypeVar("T")


class BaseLock:
    """What every blocking lock can do. Its owner is the running asyncio task, or else the greenlet or thread.

    An exception from a signal handler during a call is a cancellation: it leaves nothing behind.
    """

    def __init__(self, twin: base.AsyncBaseLock) -> None:
        self._twin = twin

    @cached_property
    def name(self) -> str:
        """The Redis key. On a multilock, the first in sorted order."""
        return self._twin.name

    @refuses_others
    def acquire(self, *, wait: Duration | Default | None = Default.WAIT, **misnamed: Never) -> Hold:
        """Queue for the lock, for `wait` at most (by default the lock's), and return the hold.

        Raises LockTimeoutError, LockUnavailableError or LockConflictError; LockLostError on re-entering a lost hold.
        """
        if misnamed:
            raise only_wait(self, "acquire", misnamed)
        return run(
            self._take, calling_owner(), seam.wait_of(self._twin, wait), base.time_out, None, undo=seam.take_back
        )

    @refuses_others
    def try_acquire(self, *, wait: Duration | None = 0, **misnamed: Never) -> Hold | None:
        """Like `acquire()`, but None if the lock is still busy after `wait`. Every other failure still raises."""
        if misnamed:
            raise only_wait(self, "try_acquire", misnamed)
        return run(self._take, calling_owner(), check_wait(wait), base.give_none, None, undo=seam.take_back)

    def adopt(self, token: str) -> Hold:
        """Take over the hold that `detach()` gave `token` for, ahead of the queue, with a higher fence.

        Raises LockLostError if the token is spent or its hold has ended, ValueError if it is not for this lock, and
        TypeError on a multilock or Redlock.
        """
        return run(self._adopt, calling_owner(), token, undo=seam.take_back)

    @carried_out
    def release(self) -> None:
        """Release the newest hold that the caller took through this object.

        Raises LockNotHeldError if there is none, LockLostError if it was lost.
        """
        run(seam.release, self._twin, calling_owner())

    def owned(self) -> bool:
        """Whether Redis says that the caller holds the lock."""
        return run(seam.owned, self._twin, calling_owner())

    def locked(self) -> bool:
        """Whether Redis says that anyone holds the lock."""
        return run(self._twin.locked)

    def info(self) -> LockInfo | None:
        """Who holds the name and how many wait for it, or None if it is free."""
        return run(self._twin.info)

    def force_release(self, *, owner: str | None = None) -> bool:
        """Take the lock from its holder, or only from `owner`. False if there was nothing to take.

        The holder is told within a moment. The name is free when it has left, and after 0.75 s at the latest.
        """
        return run(lambda: self._twin.force_release(owner=owner))

    @refuses_others
    def wait_released(self, wait: Duration | None = None, **misnamed: Never) -> bool:
        """True once everybody who holds the name now has left it, and False if `wait` ends first.

        It takes no place in the queue. Raises LockUnavailableError or LockConflictError.
        """
        if misnamed:
            raise only_wait(self, "wait_released", misnamed)
        return run(self._twin.wait_released, wait)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        """As a decorator of a `def`: each call runs inside the lock."""
        check_decorable(function, is_async=False)

        @wraps(function)
        def locked(*arguments: P.args, **options: P.kwargs) -> T:
            with self:
                return function(*arguments, **options)

        return locked

    def __enter__(self) -> Hold:
        block, wait = block_for(self, sys._getframe(1)), seam.wait_of(self._twin, Default.WAIT)
        return run(self._take, calling_owner(), wait, base.time_out, block, undo=seam.take_back)

    @WatchedExit
    @carried_out
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(seam.leave_block, self._twin, calling_owner(), sys._getframe(2), error)  # past the decorator's

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {repr(self._twin).partition(' ')[2]}"

    async def _adopt(self, owner: Owner, token: str) -> Hold:
        return Hold(await seam.adopt(self._twin, owner, token))

    async def _take(
        self, owner: Owner, wait: float, if_busy: Callable[[Busy, float], T], block: Block | None
    ) -> Hold | T:
        taken = await seam.acquire(self._twin, owner, wait, if_busy, block)
        if not isinstance(taken, hold.Hold):
            return taken
        if block is not None:
            block.if_skipped(seam.entry_of(taken).deserted)
        return Hold(taken)
