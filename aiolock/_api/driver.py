"""Works a lock for an owner that it is given. The asyncio locks and the blocking ones are faces of one of these."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable, Sequence
from math import inf
from types import FrameType
from typing import NoReturn, TypeVar

from .._base import clock
from .._base.errors import LockNotHeldError, LockTimeoutError, LockUnavailableError, named
from .._base.info import LockInfo
from .._base.modes import Mode
from .._base.options import Options, check_text
from .._base.telemetry import labels_of, telemetry
from .._core.acquisition import take
from .._core.bursts import RECOUNT_AT
from .._core.claim import Busy
from .._core.cleanup import REPLY_TIME, finish
from .._core.hold import HoldState
from .._core.owner import Owner, TaskOwner, current_owner
from .._core.runtime import Runtime, current_runtime
from .._core.scope import BlockScope, TaskScope
from .._features.handover import AdoptingClaim
from .._features.wait_released import wait_released
from .._features.warn_after import LongHoldTimer
from .._net.libraries import Client
from .._net.selection import check_selections
from .._store.claim import ServerClaim
from .._store.inspect import force_release, sight
from .._store.session import Session, session_for
from .hold import one_server

H = TypeVar("H")
T = TypeVar("T")

Take = Callable[[HoldState, Runtime, float], Awaitable[Busy | None]]  # adds names to a hold, by a time

FEW = 16


class Driver:
    """Takes holds, and finds the one that `lock.release()` or the end of a block means.

    Threads may share it, so its holds are read only through copies.
    """

    many = False  # whether it is a lock of several names, however many it was given
    _tidy_at = 0

    def __init__(self, client: Client, names: Sequence[str], mode: Mode, options: Options) -> None:
        self.client: Client | None = client  # if the lock has one name on one server
        self.names = names
        self.mode = mode
        self.options = options
        self.reentry_key: object = getattr(client, "connection_pool", client)  # equal for locks that may re-enter
        self._clients: Sequence[Client] = (client,)
        self._holds: list[HoldState] = []  # oldest first
        self._blocks: dict[FrameType, HoldState] = {}  # the innermost block of each frame

    # What a lock of several names or servers does in its own way

    def take(self, hold: HoldState, runtime: Runtime, until: float) -> Awaitable[Busy | None]:
        session, options = session_for(runtime, self._clients[0]), self.options
        who = session.describe(hold.owner.name, options.label)
        claim = ServerClaim(session, self.names[0], self.mode, options, session.new_owner_id(), who)
        return take(hold, claim, options, until)

    async def inspect(self, name: str) -> LockInfo | None:
        return (await sight(session_for(current_runtime(), self._clients[0]), name)).info

    async def evict(self, name: str, owner_id: str | None) -> bool:
        return await force_release(session_for(current_runtime(), self._clients[0]), name, self.mode, owner_id)

    def sessions(self, runtime: Runtime) -> tuple[Session, ...]:
        # In a fixed order, so that waiters share their subscriptions however their lists were written.
        return tuple(sorted((session_for(runtime, client) for client in self._clients), key=lambda each: each.id))

    # Taking

    async def acquire(
        self,
        owner: Owner | None,
        wait: float,
        if_busy: Callable[[Busy, float], T],
        face: Callable[[HoldState, Client | None], H],
        block: BlockScope | FrameType | None = None,
        take_names: Take | None = None,
    ) -> H | T:
        """`face` makes what the application gets. As `block`, a frame stands for an `async with` in it."""
        runtime, started, options = current_runtime(), clock.now(), self.options
        owner = owner or TaskOwner(asyncio.current_task(runtime.loop))  # naming the loop saves a system call
        if runtime.bursts.passed < RECOUNT_AT - 1:
            runtime.bursts.passed += 1
        elif crowd := runtime.bursts.hold_up():
            await crowd
        if self.client is None or getattr(self.client, "single_connection_client", False):
            await check_selections(runtime.background, self._clients)
        if self._holds:
            self._forget_spent(owner)
        hold = HoldState(runtime, self.reentry_key, self.mode, owner)
        try:
            busy = await (take_names or self.take)(hold, runtime, started + wait)
        except LockUnavailableError:
            hold.end()  # Redis has used up the caller's time
            raise
        except (Exception, asyncio.CancelledError):
            await hold.release(quietly=True)
            raise
        if busy is not None:
            await self._give_up(hold, busy)
            return if_busy(busy, wait)
        if options.warn_after < inf and any(len(grant.users) == 1 for grant in hold.grants):
            LongHoldTimer(hold, options.warn_after)
        taken = face(hold, self.client)
        if block is None:
            hold.handle, hold.lock = weakref.ref(taken), weakref.ref(self)
        else:
            hold.scope = scope = TaskScope(block, owner.runner) if isinstance(block, FrameType) else block
            if scope.frame is not None:
                self._blocks[scope.frame] = hold
        self._holds.append(hold)
        if hold.grants[0].labels and telemetry:
            telemetry.entered(labels_of(self.mode.access, options.group), clock.now() - started)
        return taken

    async def _give_up(self, hold: HoldState, busy: Busy) -> None:
        if telemetry:
            telemetry.timed_out(labels_of(self.mode.access, self.options.group), busy.refused)
        await hold.release(quietly=True)

    async def adopt(self, owner: Owner | None, token: str, face: Callable[[HoldState, Client | None], H]) -> H:
        client = one_server(self.client, "can't adopt a hold")

        def take_over(hold: HoldState, runtime: Runtime, until: float) -> Awaitable[Busy | None]:
            session = session_for(runtime, client)
            who = session.describe(hold.owner.name, self.options.label)
            claim = AdoptingClaim(session, self.names[0], self.mode, self.options, who, token)
            return take(hold, claim, self.options, until)

        return await self.acquire(owner, inf, time_out, face, None, take_over)

    def holds_any(self, owner: Owner) -> bool:
        holds = current_runtime().holds
        return any((self.reentry_key, owner.runner, name) in holds for name in self.names)

    # Releasing

    async def release(self, owner: Owner | None) -> None:
        """The owner's newest hold."""
        runner, name = (owner or current_owner()).runner, self.names[0]
        for hold in reversed(self._holds.copy()):
            if hold.owner.runner is runner and not hold.ended:
                if hold.scope is None:  # else the end of its block will ask for it
                    self._forget(hold)
                hold.require_open()
                await hold.release()
                return
        raise named(LockNotHeldError, name, f"this task has no hold of {name!r} from this lock object")

    def leaving(self, frame: FrameType, runner: object = None) -> HoldState:
        """The hold whose block is ending in `frame`."""
        hold = self._blocks.pop(frame, None)
        if hold is None or hold.scope is None:
            hold = self._leaving_elsewhere(frame, runner or asyncio.current_task())
            if hold.scope is not None and hold.scope.frame is not None and hold.scope.frame is not frame:
                self._blocks.pop(hold.scope.frame, None)
        self._holds.remove(hold)
        return hold

    def _leaving_elsewhere(self, frame: FrameType, runner: object) -> HoldState:
        # A generator, a fixture or an exit stack may leave in another task than it entered in.
        scoped, name = [hold for hold in self._holds.copy() if hold.scope and not hold.scope.skipped()], self.names[0]
        candidates = (
            [hold for hold in scoped if hold.scope and hold.scope.frame is frame]
            or [hold for hold in scoped if hold.owner.runner is runner]
            or (scoped if len({hold.owner.runner for hold in scoped}) == 1 else [])
            or [hold for hold in scoped if hold.lost_error() and hold.owner.ended()][:1]
        )
        if not candidates:
            raise named(LockNotHeldError, name, f"this task is not inside an `async with` on {name!r}")
        return candidates[-1]

    def _forget_spent(self, acquirer: Owner) -> None:
        """A lost hold is kept so that release() can report it, until its owner ends or acquires anew."""
        if FEW < len(self._holds) < self._tidy_at:  # a crowd is gone through ever more rarely
            return
        self._tidy_at = 2 * len(self._holds)
        for hold in self._holds.copy():
            if hold.scope is None:
                reenters = "task" in (self.options.reentry, hold.grants[0].lease.options.reentry)
                superseded = hold.owner.runner is acquirer.runner and not reenters
                if hold.ended or (hold.lost_error() and (superseded or hold.owner.ended())):
                    self._forget(hold)
        for frame, hold in list(self._blocks.items()):
            if hold.scope is None:  # it was left without its exit
                self._blocks.pop(frame, None)

    def _forget(self, hold: HoldState) -> None:
        with contextlib.suppress(ValueError):  # another thread was first
            self._holds.remove(hold)

    # Asking Redis

    async def info(self) -> LockInfo | None:
        return max(filter(None, await self._inspect_all()), key=lambda info: bool(info.holders), default=None)

    async def locked(self) -> bool:
        return any(info and info.holders for info in await self._inspect_all())

    async def owned(self, owner: Owner | None) -> bool:
        runner, holds = (owner or current_owner()).runner, current_runtime().holds

        def has(name: str, info: LockInfo | None) -> bool:
            in_redis = {holder.owner for holder in info.holders} if info else set()
            return any(
                not hold.tell_of_loss() and grant.claim.owner_id in in_redis and hold.mode_of(grant).covers(self.mode)
                for hold, grant in list(holds.get((self.reentry_key, runner, name), {}).items())
            )

        return all(map(has, self.names, await self._inspect_all()))

    async def force_release(self, owner_id: str | None) -> bool:
        if owner_id is not None:
            check_text("owner", owner_id)
        await check_selections(current_runtime().background, self._clients)
        return any([await self.evict(name, owner_id) for name in self.names])

    async def wait_released(self, wait: float) -> bool:
        runtime = current_runtime()
        await check_selections(runtime.background, self._clients)
        return await wait_released(runtime, self.sessions(runtime), self.names, self.inspect, wait)

    async def _inspect_all(self) -> list[LockInfo | None]:
        await check_selections(current_runtime().background, self._clients)
        if len(self.names) == 1:
            return [await self.inspect(self.names[0])]
        return await asyncio.gather(*map(self.inspect, self.names))


async def undo_acquire(hold: HoldState) -> None:
    """For a caller that never heard of it. Unlike a release, this leaves no min_hold, and puts an adopted hold back."""
    fresh, hold.scope = [grant for grant in hold.grants if len(grant.users) == 1], None  # the others were re-entered
    for grant in fresh:
        grant.stop()
    reply_by = clock.now() + REPLY_TIME
    if replies := [*hold.end(), *filter(None, (grant.claim.withdraw(reply_by) for grant in fresh))]:
        await finish(replies)


def time_out(busy: Busy, wait: float) -> NoReturn:
    busy_how = "is busy, and its max_waiters wait already" if busy.refused else f"was still busy after {wait:g} s"
    held_by = f": it is held by {busy.held_by}" if busy.held_by else ""
    error = named(LockTimeoutError, busy.name, f"lock {busy.name!r} {busy_how}{held_by}")
    error.holder = busy.holder
    raise error


def give_none(busy: Busy, wait: float) -> None:
    return None
