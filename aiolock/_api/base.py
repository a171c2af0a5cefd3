"""The methods that every kind of lock has."""

import sys
from collections.abc import Awaitable, Callable
from functools import wraps
from types import TracebackType
from typing import Never, ParamSpec, TypeVar

from .._base.background import Call
from .._base.functions import check_decorable, refuse_templates
from .._base.info import LockInfo
from .._base.keywords import only_wait, refuses_others
from .._base.options import Default, Duration, check_text, check_wait
from .._core.claim import Busy
from .._core.owner import caller
from .._core.wait_for import MAKES_A_TASK, Watched
from .driver import Driver, give_none, time_out
from .hold import Hold

P = ParamSpec("P")
T = TypeVar("T")


class LockFacts:
    """What the asyncio locks and the blocking ones have alike."""

    _driver: Driver

    @property
    def name(self) -> str:
        """The Redis key. On a multilock, the first in sorted order."""
        return self._driver.names[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._driver.names if self._driver.many else self.name!r}>"


class AsyncBaseLock(LockFacts):
    """What every kind of lock can do. Use it in annotations; it is not for subclassing."""

    # Not `async def`: these note the task that calls them, while wait_for() may run them in another.

    @refuses_others
    def acquire(self, *, wait: Duration | Default | None = Default.WAIT, **misnamed: Never) -> Call[Hold]:
        """Queue for the lock, for `wait` at most (by default the lock's), and return the hold.

        Raises LockTimeoutError, LockUnavailableError or LockConflictError; LockLostError on re-entering a lost hold.
        """
        if misnamed:
            raise only_wait(self, "acquire", misnamed)
        return self._call(self._driver.options.wait_for(wait), time_out)

    @refuses_others
    def try_acquire(self, *, wait: Duration | None = 0, **misnamed: Never) -> Call[Hold | None]:
        """Like `acquire()`, but None if the lock is still busy after `wait`. Every other failure still raises."""
        if misnamed:
            raise only_wait(self, "try_acquire", misnamed)
        return self._call(check_wait(wait), give_none)

    def adopt(self, token: str) -> Call[Hold]:
        """Take over the hold that `detach()` gave `token` for, ahead of the queue, with a higher fence.

        Raises LockLostError if the token is spent or its hold has ended, ValueError if it is not for this lock, and
        TypeError on a multilock or Redlock. A call that returns no hold, as when it is cancelled, puts the detached
        hold back, unless the connection failed.

        The time left becomes exactly this lock's lease, `max_hold` starts again, and the first grant's `min_hold` still
        applies. After a ValueError, also for a malformed token, the real token stays good.
        """
        return self._driver.adopt(caller(), check_text("token", token), Hold)

    def release(self) -> Call[None]:
        """Release the newest hold that the calling task took through this object.

        Raises LockNotHeldError if there is none, LockLostError if it was lost.
        """
        return self._driver.release(caller())

    def owned(self) -> Call[bool]:
        """Whether Redis says that the calling task holds the lock."""
        return self._driver.owned(caller())

    async def locked(self) -> bool:
        """Whether Redis says that anyone holds the lock."""
        return await self._driver.locked()

    async def info(self) -> LockInfo | None:
        """Who holds the name and how many wait for it, or None if it is free. Of several names, the first held.

        It reads any kind of lock.
        """
        return await self._driver.info()

    async def force_release(self, *, owner: str | None = None) -> bool:
        """Take the lock from its holder, or only from `owner`. False if there was nothing to take.

        The holder is told within a moment. The name is free when it has left, and after 0.75 s at the latest.
        This also ends the wait for a holder whose key has vanished.

        Without `owner`, another kind of lock on the name is a LockConflictError.
        """
        return await self._driver.force_release(owner)

    @refuses_others
    async def wait_released(self, wait: Duration | None = None, **misnamed: Never) -> bool:
        """True once everybody who holds the name now has left it, and False if `wait` ends first.

        It takes no place in the queue. Raises LockUnavailableError or LockConflictError.

        All callers wake together: at once after a release by aiolock 0.2 or later, and within 1 s after any other end.
        A hold that is adopted, downgraded or kept by `min_hold` has not left; one that is force-released has. If a hold
        ends before its grant is heard of, and the same `acquire()` is granted again, this may wait for that hold too.

        An outage never counts as a release: it raises if it covers the first look at the name, or the last one before
        `wait` ends.
        """
        if misnamed:
            raise only_wait(self, "wait_released", misnamed)
        return await self._driver.wait_released(check_wait(wait))

    def __call__(self, function: Callable[P, Awaitable[T]]) -> Callable[P, Call[T]]:
        """As a decorator of an `async def`: each call runs inside the lock.

        The signature survives, for FastAPI and type checkers. Anything else, a generator too, is a TypeError. So is a
        name with a `{parameter}` of the function, which is a job for `AsyncLocks.locked()`.
        """
        check_decorable(function, is_async=True)
        refuse_templates(self._driver.names, function, "aiolock.AsyncLocks")

        @wraps(function)
        async def locked(*arguments: P.args, **options: P.kwargs) -> T:
            async with self:
                return await function(*arguments, **options)

        return locked

    def __aenter__(self) -> Call[Hold]:
        return self._driver.acquire(None, self._driver.options.wait, time_out, Hold, sys._getframe(1))

    def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Call[None]:
        return self._driver.leaving(sys._getframe(1)).exit_block(error)

    def _call(self, wait: float, if_busy: Callable[[Busy, float], T]) -> Call[Hold | T]:
        owner = caller()
        call = self._driver.acquire(owner, wait, if_busy, Hold)
        if MAKES_A_TASK and owner is not None and self._driver.holds_any(owner):
            return Watched(call, owner.act_by_proxy)
        return call
