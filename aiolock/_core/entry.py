"""One entry of an owner into a lock."""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from .._base import clock
from .._base.errors import LockError, LockLostError, LockNotHeldError, LockUnavailableError, named
from .._base.log import log
from .._base.modes import Mode
from .._base.options import Options
from .claim import Claim, Confirmation, Granted
from .cleanup import finish
from .errand import AllEnded, Errand, should_stop
from .keeper import Keeper
from .lease import Lease, Loss
from .overdue import Overdue
from .owner import Departed, Owner
from .runtime import Runtime
from .scope import Scope, raise_sole_loss

T = TypeVar("T")


class Entry:
    """One owner's use of one or more grants, from an acquire to its release. Losing any of them loses the entry."""

    __slots__ = (
        "_delisted",
        "_lost_event",
        "_told",
        "_verdict",
        "errands",
        "first_lost",
        "handle",
        "has_queued",
        "keepers",
        "lock",
        "mode",
        "overdue",
        "owner",
        "realm",
        "released",
        "runtime",
        "scope",
    )

    def __init__(self, runtime: Runtime, realm: object, mode: Mode, owner: Owner) -> None:
        self.mode = mode  # as asked for; a read may share the grant of a write
        self.errands: tuple[Errand[Any], ...] = ()  # the threads that it must outlast
        self.overdue: Overdue | None = None
        self.runtime = runtime
        self.realm = realm  # as the roster means it
        self.handle: weakref.ref[object] | None = None  # what the application can release it by, if it must
        self.lock: weakref.ref[object] | None = None  # what its owner can release it by
        self.owner = owner
        self.keepers: list[Keeper] = []
        self.scope: Scope | None = None  # while it is inside `async with`
        self.has_queued = False
        self.released = False
        self.first_lost: Keeper | None = None
        self._verdict: LockLostError | None = None  # once released: whether it had been lost
        self._told = False  # the application has seen its loss
        self._lost_event: asyncio.Event | None = None
        self._delisted: tuple[Keeper, ...] = ()  # taken off the roster early, on being lost

    @property
    def name(self) -> str:
        return self.keepers[0].claim.name

    # While it is held

    def join(self, keeper: Keeper) -> None:
        self.keepers.append(keeper)
        keeper.entries.append(self)
        self.runtime.roster.add(self.realm, self.owner.runner, keeper)

    def admit(self, claim: Claim, options: Options, granted: Granted) -> bool:
        """Start keeping a grant. False if it took so long to arrive that its lease is over."""
        lease = Lease(options, granted.sent)
        if lease.loss(clock.now()):
            return False
        self.join(Keeper(self.runtime.watchdog, claim, lease, granted))
        return True

    def remaining(self) -> float:
        now = clock.now()
        return (
            0.0
            if self.released or self.runtime.disowned
            else min(keeper.lease.remaining(now) for keeper in self.keepers)
        )

    def lost_error(self) -> LockLostError | None:
        if self.released and self._verdict is None:
            return None
        if self.runtime.disowned:
            return named(
                LockLostError, self.name, f"lock {self.name!r} was lost: it belongs to the process that forked this one"
            )
        for keeper in self.keepers if self.first_lost is None else (self.first_lost,):
            if error := keeper.lost_error():
                return error
        return None

    def check(self) -> None:
        if self.released or self.lost_error():
            raise self.not_held_error()
        if should_stop():
            raise named(LockLostError, self.name, f"lock {self.name!r} is about to be released: its task was cancelled")

    def not_held_error(self) -> LockLostError:
        return self.tell_of_loss() or named(
            LockLostError, self.name, f"lock {self.name!r} is no longer held: it was released"
        )

    def require_unreleased(self) -> None:
        if self.released:
            raise named(LockNotHeldError, self.name, f"this hold of {self.name!r} is already released")
        if asyncio.get_running_loop() is not self.runtime.loop and not self.runtime.disowned:
            raise RuntimeError(f"this hold of {self.name!r} belongs to another event loop or process")

    async def refresh(self, keepers: list[Keeper], ttl: float | None, limit: float) -> None:
        """Make the time left of `keepers` at least `ttl`, or their own lease."""
        self.check()
        answers = await asyncio.gather(*(each.refresh(ttl or each.lease.options.lease, limit) for each in keepers))
        self.check()
        for answer in answers:
            if isinstance(answer, LockUnavailableError):
                raise answer

    async def run_errand(self, work: Callable[[], T]) -> T:
        self.require_unreleased()
        self.check()
        errand = Errand(work, self.name)
        self.errands += (errand,)
        errand.ended.add_done_callback(self._errand_ended)
        return await errand.outcome()

    async def finish_errands(self) -> None:
        """A cancellation is raised only once they have ended."""
        try:
            if self.errands:
                await finish([AllEnded(self.errands)])
        finally:
            if self.errands:  # begun meanwhile
                await self.finish_errands()

    def _errand_ended(self, ended: object) -> None:
        self.errands = tuple(each for each in self.errands if each.ended is not ended)
        self._review()

    def deserted(self) -> bool:
        """Whether its owner has failed. One that returned may have passed it on, but that is worth checking."""
        if self.scope is not None and self.scope.skipped():
            self.scope = None
            self.leave()
        if not self.owner.ended() or self.errands:
            return False
        if self.owner.failure() is not None:
            return True
        if self.handle is not None and self.scope is None:
            if not isinstance(self.owner, Departed):
                self._pass_to(Departed(self.owner.name))
            if self.handle() is None:
                self.handle = None
                warning = "task %r has returned, and nothing refers to its hold of lock %r; it stays held"
                log.warning(warning, self.owner.name, self.name)
        return False

    def _pass_to(self, owner: Owner) -> None:
        for keeper in self._listed():
            self.runtime.roster.remove(self.realm, self.owner.runner, keeper)
            self.runtime.roster.add(self.realm, owner.runner, keeper)
        self.owner = owner

    # Loss

    async def wait_lost(self) -> None:
        if not self.lost_error():
            self._lost_event = self._lost_event or asyncio.Event()
            await self._lost_event.wait()
        self.tell_of_loss()

    def tell_of_loss(self) -> LockLostError | None:
        """As `lost_error`, for an answer that the application sees. Any thread may call it."""
        error = self.lost_error()
        if error is not None and not self._told and not self.runtime.disowned:
            self._told = True
            if asyncio._get_running_loop() is self.runtime.loop:  # noqa: SLF001  # the public one raises
                self._review()
            else:
                with contextlib.suppress(RuntimeError):  # the loop is closed
                    self.runtime.loop.call_soon_threadsafe(self._review)
        return error

    def at_work(self, name: str) -> bool:
        """Whether code may still be running in the belief that it has `name`."""
        if self.errands:
            return True
        if self.scope is not None:
            return not self.scope.skipped()
        if (self.realm, self.owner.runner, name) in self.runtime.roster.waiting:  # it would wait for itself
            return False
        by_hold = self.handle is not None and self.handle() is not None
        by_lock = self.lock is not None and self.lock() is not None and not self.owner.ended()
        return (by_hold or by_lock) and not self._told

    def _review(self) -> None:
        for keeper in self.keepers:
            keeper.review()

    def hear_of_loss(self, keeper: Keeper, interrupt: bool) -> None:
        self.first_lost = self.first_lost or keeper
        if self._lost_event is not None:
            self._lost_event.set()
        if self.released:
            return
        if keeper.lingers and (line := self.runtime.lines.get(keeper.claim.key)):
            line.wake_all()  # its owner may be among them
        if self.scope is None or self.owner.ended():
            self._delist_lost()
        elif interrupt:
            # From a callback: a task that cancels itself may leave the block before the error is delivered.
            self.runtime.loop.call_soon(self._interrupt)

    def _interrupt(self) -> None:
        if self.scope is not None and not self.released:
            self.scope.interrupt(f"lock {self.name!r} was lost")

    def _delist_lost(self, _ended_task: object = None) -> None:
        """Nobody need release a lost hold, so it stays on the roster only while its owner could try to re-enter."""
        self.owner.unwatch(self._delist_lost)
        if self.released:
            return
        lost = [keeper for keeper in self._listed() if keeper.lease.verdict and not keeper.lingers]
        over = [each for each in lost if each.lease.options.reentry != "task" or self.owner.ended()]
        if len(over) < len(lost):
            self.owner.watch(self._delist_lost)
        for keeper in over:
            self.runtime.roster.remove(self.realm, self.owner.runner, keeper)
        self._delisted += tuple(over)

    def _listed(self) -> list[Keeper]:
        if not self._delisted:
            return self.keepers
        delisted = set(self._delisted)
        return [keeper for keeper in self.keepers if keeper not in delisted]

    # Release

    def leave(self, keep_name: bool = False) -> dict[asyncio.Future[Confirmation], Keeper]:
        """Start releasing, unless that is done. Returns the replies to wait for."""
        if self.released:
            return {}
        if self.overdue is not None and not self.runtime.disowned:
            self.overdue.end()
        self._verdict = self.lost_error()
        self.released = True
        if self.runtime.disowned:
            return {}
        if self.first_lost is not None:
            self.owner.unwatch(self._delist_lost)
        for keeper in self._listed():
            self.runtime.roster.remove(self.realm, self.owner.runner, keeper)
        return {reply: keeper for keeper in self.keepers if (reply := keeper.leave(self, keep_name)) is not None}

    def resume(self) -> None:
        """Take back a `leave` that kept the name, since the caller never heard of it."""
        keepers, self.keepers, self.released = self.keepers, [], False
        for keeper in keepers:
            self.join(Keeper(self.runtime.watchdog, keeper.claim, keeper.lease, Granted(keeper.fence, clock.now())))

    def start_again(self) -> None:
        """Give back every grant without waiting, and be as new."""
        self.leave()
        self.keepers, self._delisted = [], ()
        self.released, self.first_lost, self._verdict, self._told = False, None, None, False

    async def let_go(self) -> None:
        """Release, and wait for Redis whatever cancels this task. A loss is noted, not raised."""
        if self.errands:
            try:
                await self.finish_errands()
            finally:
                await self.let_go()
        replies = self.leave()
        if not replies:
            return
        try:
            await finish(list(replies))
        finally:
            for reply, keeper in replies.items():
                answer = reply.result() if reply.done() else 0.0
                if answer is None:
                    keeper.lose(Loss.GONE)
                    self._verdict = keeper.lost_error()
                    self.hear_of_loss(keeper, interrupt=False)
                elif isinstance(answer, LockUnavailableError):
                    log.warning("release failed, so the lease will clean up: %s", answer)

    async def drop(self) -> None:
        """Release for a caller that never got to use it."""
        self.scope = None
        await self.let_go()

    async def release(self) -> None:
        self.require_unreleased()
        await self.let_go()
        if self._verdict is not None:
            raise self._verdict

    # async with

    async def enter_block(self, owner: Owner, scope: Scope) -> None:
        """`with hold:`"""
        self.require_unreleased()
        if self.scope is not None:
            raise RuntimeError(f"this hold of {self.name!r} is already in an `async with`")
        if self.lost_error():
            await self.release()  # raises
        self.open_scope(owner, scope)

    def open_scope(self, owner: Owner, scope: Scope) -> None:
        """Make `owner` the owner, and interrupt it on a loss."""
        if owner.runner is not self.owner.runner:
            self._pass_to(owner)
            for keeper in self.keepers:
                keeper.resume()
        self.scope = scope
        scope.begin(owner.runner)

    async def close_scope(self, error: BaseException | None) -> None:
        """Release as the block ends with `error`, and raise what should come out of it instead."""
        scope, self.scope = self.scope, None
        if scope is not None:
            scope.close(error)
        if (
            isinstance(error, Exception)
            and not self.errands
            and all(len(keeper.entries) > 1 for keeper in self.keepers)
        ):
            self.leave()  # were we to wait, the outer entry's interruption could take the exception's place
        await self.let_go()
        if isinstance(error, BaseExceptionGroup) and (scope is None or not scope.cancelled_from_outside(error)):
            raise_sole_loss(error, {keeper.claim.owner for keeper in self.keepers}, self._verdict, self._restated)
        if self._verdict is None:
            return
        if error is None:
            raise self._verdict
        if scope is not None:
            await scope.replace_interruption(error, self._restated(self._verdict))

    def _restated(self, loss: LockLostError) -> LockError:
        return next((keeper.restate_loss(loss) for keeper in self.keepers if keeper.restate_loss), loss)
