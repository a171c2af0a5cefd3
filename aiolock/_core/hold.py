"""The state of a hold: one owner's use of one or more grants, from an acquire to `end()`. Losing one loses it all."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

from .._base import clock
from .._base.background import Call
from .._base.errors import LockLostError, LockNotHeldError, LockUnavailableError, named
from .._base.log import log
from .._base.modes import READ, Mode
from .._base.options import Options
from .claim import GONE, Claim, Confirmation, Granted
from .cleanup import AllOf, finish
from .grant import Grant, Use, use_of
from .lease import Lease, Loss
from .loop_state import LoopState
from .owner import Departed, Owner, Standing, check_owner
from .scope import BlockScope, raise_if_only_loss

# Python 3.11 is slow to find an enum's members, and each renewal asks.
_SKIPPED_EXIT, _FAILED, _RETURNED, _FORGOT = Standing.SKIPPED_EXIT, Standing.FAILED, Standing.RETURNED, Standing.FORGOT


@dataclass(slots=True, eq=False, repr=False)
class HoldState:
    """What `Hold` is the public face of."""

    runtime: LoopState[HoldState]
    reentry_key: object
    mode: Mode  # as asked for; see `mode_of`
    owner: Owner
    grants: list[Grant] = field(default_factory=list)
    scope: BlockScope | None = None  # while it is inside a `with` or `async with`
    handle: weakref.ref[object] | None = None  # outside one: what the application can release it by,
    lock: weakref.ref[object] | None = None  # and what only its owner can
    pending: tuple[asyncio.Future[None], ...] = ()  # hook: work that a release waits for; see `outlast`
    on_end: tuple[Callable[[], None], ...] = ()  # hook
    has_queued: bool = False
    ended: bool = False
    first_lost: Grant | None = None
    _loss: LockLostError | None = None  # once it has ended
    _told: bool = False  # the application has seen the loss
    _lost_event: asyncio.Event | None = None
    _warned_of: object = None  # the runner whose end has been logged

    def admit(self, claim: Claim, options: Options, granted: Granted) -> bool:
        """Start keeping a grant. False if it took so long to arrive that its lease is over."""
        lease = Lease(options, granted.sent)
        if clock.now() >= lease.deadline:
            return False
        self.join(Grant(self.runtime.watchdog, claim, lease, granted.fence, granted.sent))
        return True

    def join(self, grant: Grant) -> None:
        self.grants.append(grant)
        grant.users.append(self._review)
        self.runtime.holds.setdefault((self.reentry_key, self.owner.runner, grant.claim.name), {})[self] = grant

    # While it is held

    @property
    def name(self) -> str:
        return self.grants[0].claim.name

    def mode_of(self, grant: Grant) -> Mode:
        """A read may share the grant of a write, and a write's grant may have become a read."""
        return READ if self.mode == READ else grant.claim.mode

    def remaining(self) -> float:
        if self.ended or self.runtime.disowned:
            return 0.0
        now = clock.now()
        return min(grant.lease.remaining(now) for grant in self.grants)

    def check(self) -> None:
        if error := self.tell_of_loss():
            raise error
        if self.ended:
            raise named(LockLostError, self.name, f"lock {self.name!r} is no longer held: it was released")

    def require_open(self) -> None:
        if self.ended:
            raise named(LockNotHeldError, self.name, f"this hold of {self.name!r} is already released")
        if asyncio.get_running_loop() is not self.runtime.loop and not self.runtime.disowned:
            raise RuntimeError(f"this hold of {self.name!r} belongs to another event loop or process")

    async def refresh(self, grants: list[Grant], ttl: float | None, reply_by: float) -> None:
        """Make the time left of `grants` at least `ttl`, or their own lease. That counts even if this is cancelled."""
        self.check()
        replies = [grant.refresh(ttl or grant.lease.options.lease, reply_by) for grant in grants]
        if replies:
            await asyncio.wait(replies)
        self.check()
        for reply in replies:
            if isinstance(error := reply.result(), LockUnavailableError):
                raise error

    def outlast(self, work: asyncio.Future[None]) -> None:
        """Have a release wait for `work`, whose `cancel()` is called if that holds up a cancellation."""

        def done(_: object) -> None:
            self.pending = tuple(each for each in self.pending if each is not work)
            self._review_grants()

        self.pending += (work,)
        work.add_done_callback(done)

    # Loss

    def lost_error(self) -> LockLostError | None:
        if self.ended and self._loss is None:
            return None
        if self.runtime.pid != os.getpid():
            why = "it belongs to the process that forked this one"
            return named(LockLostError, self.name, f"lock {self.name!r} was lost: {why}")
        for grant in self.grants if self.first_lost is None else (self.first_lost,):
            if error := grant.lost_error():
                return error
        return None

    def tell_of_loss(self) -> LockLostError | None:
        """As `lost_error`, for an answer that the application sees. Any thread may call it."""
        error = self.lost_error()
        if error is not None and not self._told and not self.runtime.disowned:
            self._told = True
            if asyncio._get_running_loop() is self.runtime.loop:  # noqa: SLF001  # the public one raises
                self._review_grants()
            else:
                with contextlib.suppress(RuntimeError):  # the loop is closed
                    self.runtime.loop.call_soon_threadsafe(self._review_grants)
        return error

    async def wait_lost(self) -> None:
        if not self.lost_error():
            self._lost_event = self._lost_event or asyncio.Event()
            await self._lost_event.wait()
        self.tell_of_loss()

    def forget_if_spent(self) -> None:
        """Nobody need release a lost hold, so it is listed only while it lingers or its owner could re-enter it."""
        reenters = self.scope is not None or self.grants[0].lease.options.reentry == "task"
        if all(grant.lease.verdict and not grant.lingers for grant in self.grants) and (
            self.owner.ended() or not reenters
        ):
            self._unlist()

    def _review(self, grant: Grant) -> Use:
        if grant.lease.verdict is not None:
            self._hear_of_loss(grant)
        if self.ended:
            return Use(failed=False, spoilt=False, at_work=False)
        standing = check_owner(self.owner, self.scope, self.handle, bool(self.pending or grant.lease.verdict))
        if standing is _SKIPPED_EXIT:
            self.end_skipped_block()
        elif standing is _FAILED and grant.users[0] == self._review:
            failure = self.owner.failure()  # asyncio won't report an exception that we have read
            warning = "task %r ended without releasing lock %r; its lease will run out"
            self._warn_once(warning, None if isinstance(failure, asyncio.CancelledError) else failure)
        elif standing is _RETURNED or standing is _FORGOT:
            if not isinstance(self.owner, Departed):
                self._pass_to(Departed(self.owner.name))
            if standing is _FORGOT:
                self._warn_once("task %r has returned, and nothing refers to its hold of lock %r; it stays held")
        spoilt = self.first_lost is not None and not self.pending
        return use_of(standing is _FAILED, spoilt, grant.lingers and self._at_work(grant.claim.name))

    def _hear_of_loss(self, grant: Grant) -> None:
        if self.first_lost is None:
            self.first_lost = grant
            if self._lost_event is not None:
                self._lost_event.set()
            if not self.ended:
                self.runtime.lost_holds[self] = None
            if grant.lingers and (waiters := self.runtime.waiters.get(grant.claim.key)):
                waiters.wake_all()  # its owner may be among them
        if self.scope is not None and grant.lease.options.cancel_on_loss and not self.owner.ended():
            # From a callback: a task that cancels itself may leave the block before the error is delivered.
            self.runtime.loop.call_soon(self._interrupt)

    def _interrupt(self) -> None:
        if self.scope is not None and not self.ended:
            self.scope.interrupt(f"lock {self.name!r} was lost")

    def _at_work(self, name: str) -> bool:
        if self.pending or self.scope is not None:
            return True
        if self._told or (self.reentry_key, self.owner.runner, name) in self.runtime.waiting:  # for itself
            return False
        by_lock = self.lock is not None and self.lock() is not None and not self.owner.ended()
        return by_lock or (self.handle is not None and self.handle() is not None)

    def _review_grants(self) -> None:
        for grant in self.grants:
            grant.review()

    def _warn_once(self, message: str, failure: BaseException | None = None) -> None:
        if self._warned_of is not self.owner.runner:
            self._warned_of = self.owner.runner
            log.warning(message, self.owner.name, self.name, exc_info=failure)

    # The end

    def end(self) -> dict[asyncio.Future[Confirmation], Grant]:
        """Start releasing, unless that is done. Returns the replies to wait for."""
        if self.ended:
            return {}
        if self.runtime.pid != os.getpid():  # it stays with the parent
            self._loss, self.ended = self.lost_error(), True
            return {}
        for hook in self.on_end:
            hook()
        now, replies = clock.now(), {}
        for grant in self.grants:
            if now >= grant.lease.safe_until:
                self._loss = self.lost_error()
                break
        self.ended = True
        try:
            for grant in self.grants:
                if (reply := grant.leave(self._review, now)) is not None:
                    replies[reply] = grant
        finally:
            self._unlist()  # while Redis works
        return replies

    def reopen(self) -> None:
        """After `end()`: be as new."""
        self.grants, self.ended, self.first_lost, self._loss, self._told = [], False, None, None, False

    def end_skipped_block(self) -> None:
        """End it if its block has been left without a word to us."""
        if self.scope is not None and self.scope.skipped():
            self.scope = None
            self.end()

    async def finish_pending(self) -> None:
        """A cancellation is raised only once the work has ended."""
        try:
            if self.pending:
                ended = AllOf(self.pending)
                if isinstance(sys.exception(), asyncio.CancelledError):
                    ended.cancel()
                await finish([ended])
        finally:
            if self.pending:  # begun meanwhile
                await self.finish_pending()

    async def release(self, quietly: bool = False) -> None:
        """`end()`, and wait for Redis whatever cancels this task. Raises its loss, if any, unless `quietly`."""
        if self.pending:
            try:
                await self.finish_pending()
            finally:
                await self.release(quietly=True)
        if replies := self.end():
            try:
                await finish(list(replies))
            finally:
                for reply, grant in replies.items():
                    answer = reply.result() if reply.done() else None
                    if answer is GONE:
                        grant.lose(Loss.GONE)
                        self._loss = grant.lost_error()
                        self._hear_of_loss(grant)
                    elif isinstance(answer, LockUnavailableError):
                        log.warning("release failed, so the lease will clean up: %s", answer)
        if self._loss is not None and not quietly:
            raise self._loss

    def _unlist(self) -> None:
        holds = self.runtime.holds
        self.runtime.lost_holds.pop(self, None)
        for grant in self.grants:
            place = self.reentry_key, self.owner.runner, grant.claim.name
            if (held := holds.get(place)) and held.pop(self, None) and not held:
                del holds[place]

    # As a block

    async def enter_block(self, owner: Owner, scope: BlockScope) -> None:
        """`with hold:`, which makes `owner` the owner."""
        self.require_open()
        if self.scope is not None:
            raise RuntimeError(f"this hold of {self.name!r} is already in an `async with`")
        if self.lost_error():
            await self.release()
        if owner.runner is not self.owner.runner:
            self._pass_to(owner)
            for grant in self.grants:
                grant.resume()
        self.scope = scope

    def exit_block(self, error: BaseException | None) -> Call[None]:
        """Release as the block ends with `error`, and raise what should come out of it instead."""
        scope, self.scope = self.scope, None
        interrupted = scope is not None and scope.close()
        return self.release() if error is None else self._release_after(error, interrupted)

    async def _release_after(self, error: BaseException, interrupted: bool) -> None:
        if isinstance(error, Exception) and not self.pending and all(len(grant.users) > 1 for grant in self.grants):
            self.end()  # were we to wait, the outer block's interruption could take the exception's place
        await self.release(quietly=True)
        await raise_if_only_loss(error, self._loss, {grant.claim.owner_id for grant in self.grants}, interrupted)

    def _pass_to(self, owner: Owner) -> None:
        was_lost = self in self.runtime.lost_holds
        self._unlist()
        self.owner = owner
        for grant in self.grants:
            self.runtime.holds.setdefault((self.reentry_key, owner.runner, grant.claim.name), {})[self] = grant
        if was_lost:
            self.runtime.lost_holds[self] = None
