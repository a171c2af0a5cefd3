"""The methods that every kind of lock has."""

import asyncio
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import cached_property, partial, wraps
from math import inf
from types import TracebackType
from typing import Never, NoReturn, ParamSpec, TypeVar

from .._base import clock
from .._base.background import Call
from .._base.errors import LockTimeoutError, LockUnavailableError, named, unavailable
from .._base.functions import check_decorable
from .._base.info import LockInfo
from .._base.keywords import only_wait, refuses_others
from .._base.modes import Mode
from .._base.options import Default, Duration, Options, check_text, check_wait
from .._base.telemetry import labels_of, telemetry
from .._core.acquisition import Acquisition, answer_limit
from .._core.claim import Busy, Claim
from .._core.entry import Entry
from .._core.ledger import Ledger
from .._core.overdue import Overdue
from .._core.owner import Owner, caller, current_owner
from .._core.runtime import Runtime, current_runtime
from .._core.scope import Scope, TaskScope
from .._core.vigil import vigil_for
from .._core.wait_for import MAKES_A_TASK, Watched
from .._net.libraries import Client
from .._net.pacing import within
from .._net.selection import check_selections
from .._store.claim import ServerClaim
from .._store.feed import listen_for_leavers
from .._store.session import Session
from .hold import Hold

P = ParamSpec("P")
T = TypeVar("T")


class AsyncBaseLock(ABC):
    """What every kind of lock can do. Use it in annotations; it is not for subclassing."""

    _selecting: Sequence[Client] = ()  # the clients on which select() lasts

    def __init__(self, realm: object, name: str, mode: Mode, options: Options) -> None:
        self._realm = realm  # locks re-enter each other only if this is equal
        self._name = name
        self._mode = mode
        self._options = options
        self._ledger = Ledger(name)

    @abstractmethod
    def _claim(self, entry: Entry) -> Claim: ...

    @abstractmethod
    def _sole_claim(self, entry: Entry, purpose: str) -> tuple[ServerClaim, Client]: ...

    @abstractmethod
    def _adopting_claim(self, entry: Entry, token: str) -> Claim: ...

    @abstractmethod
    def _sessions(self, runtime: Runtime) -> tuple[Session, ...]: ...

    def _all_names(self) -> Sequence[str]:
        return (self._name,)

    @cached_property
    def name(self) -> str:
        """The Redis key. On a multilock, the first in sorted order."""
        return self._name

    @abstractmethod
    async def _inspect(self, name: str) -> LockInfo | None: ...

    @abstractmethod
    async def _evict(self, name: str, owner: str | None) -> bool: ...

    # Not `async def`: these note the task that calls them, while wait_for() may run them in another.

    @refuses_others
    def acquire(self, *, wait: Duration | Default | None = Default.WAIT, **misnamed: Never) -> Call[Hold]:
        """Queue for the lock, for `wait` at most (by default the lock's), and return the hold.

        Raises LockTimeoutError, LockUnavailableError or LockConflictError; LockLostError on re-entering a lost hold.
        """
        if misnamed:
            raise only_wait(self, "acquire", misnamed)
        return self._call(self._options.wait_for(wait), time_out)

    @refuses_others
    def try_acquire(self, *, wait: Duration | None = 0, **misnamed: Never) -> Call[Hold | None]:
        """Like `acquire()`, but None if the lock is still busy after `wait`. Every other failure still raises."""
        if misnamed:
            raise only_wait(self, "try_acquire", misnamed)
        return self._call(check_wait(wait), give_none)

    def adopt(self, token: str) -> Call[Hold]:
        """Take over the hold that `detach()` gave `token` for, ahead of the queue, with a higher fence.

        Raises LockLostError if the token is spent or its hold has ended, ValueError if it is not for this lock, and
        TypeError on a multilock or Redlock.
        """
        return self._acquire(caller(), inf, time_out, None, check_text("token", token))

    def release(self) -> Call[None]:
        """Release the newest hold that the calling task took through this object.

        Raises LockNotHeldError if there is none, LockLostError if it was lost.
        """
        return self._release(caller())

    def owned(self) -> Call[bool]:
        """Whether Redis says that the calling task holds the lock."""
        return self._owned(caller(), self._name)

    async def locked(self) -> bool:
        """Whether Redis says that anyone holds the lock."""
        info = await self.info()
        return info is not None and bool(info.holders)

    async def info(self) -> LockInfo | None:
        """Who holds the name and how many wait for it, or None if it is free."""
        return await self._inspect(self._name)

    async def force_release(self, *, owner: str | None = None) -> bool:
        """Take the lock from its holder, or only from `owner`. False if there was nothing to take.

        The holder is told within a moment. The name is free when it has left, and after 0.75 s at the latest.
        """
        await check_selections(current_runtime().background, self._selecting)
        return await self._evict(self._name, None if owner is None else check_text("owner", owner))

    @refuses_others
    async def wait_released(self, wait: Duration | None = None, **misnamed: Never) -> bool:
        """True once everybody who holds the name now has left it, and False if `wait` ends first.

        It takes no place in the queue. Raises LockUnavailableError or LockConflictError.
        """
        if misnamed:
            raise only_wait(self, "wait_released", misnamed)
        until, runtime = clock.now() + check_wait(wait), current_runtime()
        sessions, parties = self._sessions(runtime), {}
        with ExitStack() as stack:
            for name in self._all_names():
                read, listen = partial(self._inspect, name), partial(listen_for_leavers, sessions, name)
                vigil = vigil_for(runtime, ((*sessions, "vigil"), name), read, listen)
                parties[name] = vigil.join()
                stack.callback(vigil.leave, parties[name])
            for name, party in parties.items():
                now = clock.now()
                try:
                    await within(min(answer_limit(now, until), answer_limit(now, inf)) - now, party.seen.wait())
                except TimeoutError:
                    raise unavailable(name, TimeoutError("no answer in time")) from None
            return all([await party.wait(until) for party in parties.values()])

    def __call__(self, function: Callable[P, Awaitable[T]]) -> Callable[P, Call[T]]:
        """As a decorator of an `async def`: each call runs inside the lock."""
        check_decorable(function, is_async=True)

        @wraps(function)
        async def locked(*arguments: P.args, **options: P.kwargs) -> T:
            async with self:
                return await function(*arguments, **options)

        return locked

    def __aenter__(self) -> Call[Hold]:
        return self._acquire(None, self._options.wait, time_out, TaskScope(sys._getframe(1)))

    def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> Call[None]:
        return self._ledger.take_ending(sys._getframe(1)).close_scope(error)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"

    def _call(self, wait: float, if_busy: Callable[[Busy, float], T]) -> Call[Hold | T]:
        owner = caller()
        call = self._acquire(owner, wait, if_busy)
        if MAKES_A_TASK and owner is not None and self._may_reenter(owner):
            return Watched(call, owner.act_by_proxy)
        return call

    def _may_reenter(self, owner: Owner) -> bool:
        return any(current_runtime().roster.held_by(self._realm, owner.runner, name) for name in self._all_names())

    async def _acquire(
        self,
        owner: Owner | None,
        wait: float,
        if_busy: Callable[[Busy, float], T],
        block: Scope | None = None,
        token: str | None = None,
    ) -> Hold | T:
        owner = owner or current_owner()
        runtime, started = current_runtime(), clock.now()
        if crowd := runtime.turnstile.hold_up():
            await crowd
        if self._selecting:
            await check_selections(runtime.background, self._selecting)
        owner.note()
        self._ledger.forget_spent(owner, self._options.reentry)
        entry = Entry(runtime, self._realm, self._mode, owner)
        try:
            if token is None:
                busy = await self._fill(entry, started + wait)
            else:
                busy = await Acquisition(entry, self._adopting_claim(entry, token), self._options, inf).run(False)
        except LockUnavailableError:
            entry.leave()  # Redis has used up the caller's time
            raise
        except (Exception, asyncio.CancelledError):
            await entry.let_go()
            raise
        if busy is not None:
            if telemetry:
                telemetry.timed_out(labels_of(self._mode.access, self._options.group), busy.refused)
            await entry.let_go()
            return if_busy(busy, wait)
        hold = Hold(entry, self._sole_claim)
        if self._options.warn_after < inf and any(len(keeper.entries) == 1 for keeper in entry.keepers):
            entry.overdue = Overdue(runtime.loop, entry, self._options.warn_after)
        if block is None:
            entry.handle, entry.lock = weakref.ref(hold), weakref.ref(self)
        else:
            entry.open_scope(owner, block)
        self._ledger.add(entry)
        if telemetry:
            telemetry.entered(labels_of(self._mode.access, self._options.group), clock.now() - started)
        return hold

    def _fill(self, entry: Entry, until: float) -> Call[Busy | None]:
        """Add this lock's names to `entry`, or say which is busy."""
        return Acquisition(entry, self._claim(entry), self._options, until).run()

    async def _release(self, owner: Owner | None) -> None:
        await self._ledger.take_newest(owner or current_owner()).release()

    async def _owned(self, owner: Owner | None, name: str) -> bool:
        runner = (owner or current_owner()).runner
        info = await self._inspect(name)
        in_redis = {holder.owner for holder in info.holders} if info else set()
        return any(
            any(entry.owner.runner is runner and not entry.tell_of_loss() for entry in keeper.entries)
            and keeper.claim.owner in in_redis
            and keeper.claim.mode.covers(self._mode)
            for keeper in tuple(current_runtime().roster.held_by(self._realm, runner, name))
        )


def time_out(busy: Busy, wait: float) -> NoReturn:
    busy_how = "is busy, and its max_waiters wait already" if busy.refused else f"was still busy after {wait:g} s"
    held_by = f": it is held by {busy.held_by}" if busy.held_by else ""
    error = named(LockTimeoutError, busy.name, f"lock {busy.name!r} {busy_how}{held_by}")
    error.holder = busy.holder
    raise error


def give_none(busy: Busy, wait: float) -> None:
    return None
