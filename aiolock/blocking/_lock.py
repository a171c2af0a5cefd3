"""The methods that every blocking lock has."""

import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from types import FrameType, TracebackType
from typing import Never, ParamSpec, TypeVar

from .._api.base import LockFacts
from .._api.driver import give_none, time_out, undo_acquire
from .._base.functions import check_decorable, refuse_templates
from .._base.info import LockInfo
from .._base.keywords import only_wait, refuses_others
from .._base.options import Default, Duration, check_text, check_wait
from .._core.claim import Busy
from .._core.hold import HoldState
from .._core.owner import Owner
from .._net.libraries import Client
from ._block import Block, WatchedExit, block_for
from ._bridge import carried_out, run
from ._hold import Hold
from ._owner import calling_owner

P = ParamSpec("P")
T = TypeVar("T")


class BaseLock(LockFacts):
    """What every blocking lock can do. Its owner is the running asyncio task, or else the greenlet or thread.

    An exception from a signal handler during a call is a cancellation: it leaves nothing behind.
    """

    @refuses_others
    def acquire(self, *, wait: Duration | Default | None = Default.WAIT, **misnamed: Never) -> Hold:
        """Queue for the lock, for `wait` at most (by default the lock's), and return the hold.

        Raises LockTimeoutError, LockUnavailableError or LockConflictError; LockLostError on re-entering a lost hold.
        """
        if misnamed:
            raise only_wait(self, "acquire", misnamed)
        return self._take(self._driver.options.wait_for(wait), time_out)

    @refuses_others
    def try_acquire(self, *, wait: Duration | None = 0, **misnamed: Never) -> Hold | None:
        """Like `acquire()`, but None if the lock is still busy after `wait`. Every other failure still raises."""
        if misnamed:
            raise only_wait(self, "try_acquire", misnamed)
        return self._take(check_wait(wait), give_none)

    def adopt(self, token: str) -> Hold:
        """Take over the hold that `detach()` gave `token` for, ahead of the queue, with a higher fence.

        Raises LockLostError if the token is spent or its hold has ended, ValueError if it is not for this lock, and
        TypeError on a multilock or Redlock.
        """
        made = _Made()
        return run(self._driver.adopt, calling_owner(), check_text("token", token), made.hold, undo=made.undo)

    @carried_out
    def release(self) -> None:
        """Release the newest hold that the caller took through this object.

        Raises LockNotHeldError if there is none, LockLostError if it was lost.
        """
        run(self._driver.release, calling_owner())

    def owned(self) -> bool:
        """Whether Redis says that the caller holds the lock."""
        return run(self._driver.owned, calling_owner())

    def locked(self) -> bool:
        """Whether Redis says that anyone holds the lock."""
        return run(self._driver.locked)

    def info(self) -> LockInfo | None:
        """Who holds the name and how many wait for it, or None if it is free."""
        return run(self._driver.info)

    def force_release(self, *, owner: str | None = None) -> bool:
        """Take the lock from its holder, or only from `owner`. False if there was nothing to take.

        The holder is told within a moment. The name is free when it has left, and after 0.75 s at the latest.
        """
        return run(self._driver.force_release, owner)

    @refuses_others
    def wait_released(self, wait: Duration | None = None, **misnamed: Never) -> bool:
        """True once everybody who holds the name now has left it, and False if `wait` ends first.

        It takes no place in the queue. Raises LockUnavailableError or LockConflictError.
        """
        if misnamed:
            raise only_wait(self, "wait_released", misnamed)
        return run(self._driver.wait_released, check_wait(wait))

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        """As a decorator of a `def`: each call runs inside the lock."""
        check_decorable(function, is_async=False)
        refuse_templates(self._driver.names, function, "aiolock.blocking.Locks")

        @wraps(function)
        def locked(*arguments: P.args, **options: P.kwargs) -> T:
            with self:
                return function(*arguments, **options)

        return locked

    def __enter__(self) -> Hold:
        return self._take(self._driver.options.wait, time_out, block_for(self, sys._getframe(1)))

    @WatchedExit
    @carried_out
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._exit, calling_owner(), sys._getframe(2), error)  # past the decorator's

    def _take(self, wait: float, if_busy: Callable[[Busy, float], T], block: Block | None = None) -> Hold | T:
        made = _Made(block)
        return run(self._driver.acquire, calling_owner(), wait, if_busy, made.hold, block, undo=made.undo)

    def _exit(self, owner: Owner, frame: FrameType, error: BaseException | None) -> Awaitable[None]:
        return self._driver.leaving(frame, owner.runner).exit_block(error)


class _Made:
    """Makes the hold of one call, on the engine, and undoes that call if its caller never hears of it."""

    _state: HoldState | None = None

    def __init__(self, block: Block | None = None) -> None:
        self._block = block

    def hold(self, state: HoldState, client: Client | None) -> Hold:
        self._state = state
        if self._block is not None:
            self._block.if_skipped(state.end_skipped_block)
        return Hold(state, client)

    async def undo(self, _: object) -> None:
        if self._state is not None:
            await undo_acquire(self._state)
