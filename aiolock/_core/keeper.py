"""Keeps one granted name alive, and tells of its loss."""

from __future__ import annotations

import asyncio
from asyncio import Future
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, Protocol

from .._base import clock, errors
from .._base.errors import LockError, LockLostError, LockUnavailableError
from .._base.log import log
from .._base.modes import Mode
from .._base.telemetry import labels_of, telemetry
from .claim import Claim, Confirmation, Granted
from .cleanup import GRACE
from .errand import Errand
from .lease import RETRY_AFTER, Lease, Loss, Upkeep
from .owner import Owner
from .scope import Scope
from .watchdog import Watchdog

WATCH_AFTER = 0.22  # so that a hold is audible by the age of 0.25 s; a shorter one pays nothing for that


class Tenant(Protocol):
    """What a keeper needs of the entries that share its grant."""

    owner: Owner
    mode: Mode
    errands: tuple[Errand[Any], ...]
    keepers: list[Keeper]
    scope: Scope | None
    first_lost: Keeper | None

    def lost_error(self) -> LockLostError | None: ...

    def tell_of_loss(self) -> LockLostError | None: ...

    def deserted(self) -> bool: ...

    def at_work(self, name: str) -> bool: ...

    def hear_of_loss(self, keeper: Keeper, interrupt: bool) -> None: ...


class Keeper:
    """Drives one lease: renews it through its claim when the watchdog calls, and releases it with the last entry."""

    __slots__ = (
        "_granted_at",
        "_labels",
        "_watch_at",
        "_watchdog",
        "appointment",
        "claim",
        "entries",
        "fence",
        "lease",
        "lingers",
        "restate_loss",
    )

    def __init__(self, watchdog: Watchdog, claim: Claim, lease: Lease, granted: Granted) -> None:
        self.claim = claim
        self.lease = lease
        self.fence = granted.fence
        self.entries: list[Tenant] = []
        self.lingers = False  # it is lost, and keeps others out until its entries have left
        self.appointment = 0.0  # the time of the watchdog's next visit
        # Set by work that a loss interrupted, if it has more to tell than that the lock was lost.
        self.restate_loss: Callable[[LockLostError], LockError] | None = None
        self._granted_at = granted.sent
        self._watch_at = granted.sent + WATCH_AFTER  # infinite once it has begun
        self._watchdog = watchdog
        self._labels = labels_of(claim.mode.access, lease.options.group)
        if telemetry:
            telemetry.holding(self._labels, 1)
        self._plan()

    def lost_error(self) -> LockLostError | None:
        """Reads the clock, so it is right even while the loop is blocked."""
        loss = self.lease.loss(clock.now())
        name = self.claim.name
        return loss and errors.lost(name, self.claim.owner, f"lock {name!r} was lost: {self.lease.explain(loss)}")

    def refresh(self, ttl: float, limit: float) -> Future[Confirmation]:
        """Raise the time left to `ttl`, within max_hold. The answer takes effect whether or not it's awaited."""
        ttl = self.lease.allowed_ttl(ttl, clock.now())
        reply = self.claim.renew(ttl, len(self.entries), limit)
        reply.add_done_callback(partial(self._refreshed, ttl))
        return reply

    def follow(self, reply: Future[Confirmation]) -> Future[Confirmation]:
        """Take note of an answer that only says whether the grant still stands."""
        reply.add_done_callback(partial(self._refreshed, 0))
        return reply

    def doubt(self) -> None:
        """Ask Redis until it says whether the grant still stands. Even a fixed lease may have ended early."""
        if self.entries and (ttl := self.lease.promised_ttl(clock.now())):
            self.follow(self.claim.renew(ttl, len(self.entries), self.lease.deadline)).add_done_callback(self._doubted)

    def leave(self, entry: Tenant, keep_name: bool = False) -> Future[Confirmation] | None:
        """End one entry; the last one releases the name. Returns the reply, if it is worth waiting for."""
        now = clock.now()
        lost = self._notice_loss(now)
        self.entries.remove(entry)
        if self.entries:
            self.review()
            return None if lost else self.refresh(0, now + GRACE)
        if not lost:
            self._stop_renewing()
        self._fall_silent()
        reply = None if keep_name else self.claim.release(now + GRACE)
        if telemetry:
            telemetry.released(self._labels, now - self._granted_at)
        return None if lost else reply

    def resume(self) -> None:
        """An entry has a new owner, so renewal goes on even if the last one had failed."""
        if self.lease.upkeep is Upkeep.ABANDONED and not self.lease.loss(clock.now()):
            self.lease.resume()
            self._plan()

    def lose(self, loss: Loss) -> None:
        if self.lease.verdict is not None:
            return
        self.lease.end(loss)
        if self.entries:
            self._stop_renewing()
            self._linger()
        for entry in self.entries:
            entry.hear_of_loss(self, self.lease.options.cancel_on_loss)
        # Last, since the application's handlers may raise.
        if loss not in (Loss.USELESS, Loss.UNCLAIMED):  # reported already, or perhaps no loss
            if telemetry:
                telemetry.lost(self._labels)
            if self.lease.upkeep is not Upkeep.ABANDONED:
                log.warning("lock %r was lost: %s", self.claim.name, self.lease.explain(loss))

    def ask(self) -> None:
        """There is reason to think that the grant is gone, or that somebody waits for it though it is."""
        if self.entries and self.lease.verdict is None:
            self.refresh(0, self.lease.deadline)
        self.review()

    def review(self) -> None:
        """Let others in, if it is lost and its entries have left."""
        if self.lingers and not self._at_work():
            self._stop_lingering()
            self.claim.release(clock.now() + GRACE)

    def tend(self, now: float) -> None:
        """The watchdog's visit."""
        lease, entries = self.lease, self.entries
        if self.lingers:
            self._stop_lingering()
        if self._notice_loss(now):
            return
        if now >= self._watch_at:
            self._watch_at = inf
            self.claim.watch(self.ask)
            if now < lease.due:
                self._plan()
                return
        # First, since the application's log handlers may raise.
        self._watchdog.watch(self, min(lease.deadline, self._watch_at))
        deserted = True
        for entry in entries if len(entries) == 1 else entries.copy():  # asking may release an entry, so ask each
            deserted &= entry.deserted()
        if deserted and entries:
            self._abandon()
        elif not entries:  # asking has released it
            return
        elif entries[0].first_lost and all(entry.first_lost and not entry.errands for entry in entries):
            self.lose(Loss.USELESS)
        elif lease.upkeep is Upkeep.RENEWED:
            ttl = lease.renewing(now)
            if ttl is None or not self.claim.renew_with_others(ttl, len(entries), self):
                self.renew_alone()

    def renewed(self, sent: float, ttl: float, now: float) -> None:
        if self.entries:
            self.lease.confirmed(sent, ttl, now)
            if not self._notice_loss(now):
                self._plan()

    def renew_alone(self) -> None:
        if self.entries and self.lease.verdict is None:
            self.refresh(self.lease.options.lease, self.lease.deadline)

    def _plan(self) -> None:
        if (due := self.lease.due) > self._watch_at:
            self._watchdog.watch(self, self._watch_at)
        else:
            self._watchdog.watch(self, due, self.lease.leeway)

    def _at_work(self) -> bool:
        return any(entry.at_work(self.claim.name) for entry in self.entries)

    def _linger(self) -> None:
        if clock.now() >= self.lease.deadline:
            self._fall_silent()
        elif self._at_work():
            self.claim.watch(self.ask)
            self.claim.linger(self.lease.deadline, self.fence)
            self._watchdog.watch(self, self.lease.deadline)
            self.lingers = True
        else:
            self._fall_silent()
            self.claim.release(clock.now() + GRACE)

    def _stop_lingering(self) -> None:
        self._fall_silent()
        for entry in self.entries:
            entry.hear_of_loss(self, False)

    def _fall_silent(self) -> None:
        self.lingers = False
        self._watchdog.forget(self)
        self.claim.unwatch()

    def _stop_renewing(self) -> None:
        if telemetry:
            telemetry.holding(self._labels, -1)

    def _notice_loss(self, now: float) -> bool:
        if loss := self.lease.loss(now):
            self.lose(loss)
        return loss is not None

    def _refreshed(self, ttl: float, reply: Future[Confirmation]) -> None:
        if reply.cancelled():
            return
        answer, now = reply.result(), clock.now()
        if telemetry and ttl and isinstance(answer, LockUnavailableError):
            telemetry.renewal_failed(self._labels)
        if not self.entries:
            return
        if answer is None:
            self.lose(self.lease.loss(now) or Loss.GONE)
        elif ttl and isinstance(answer, LockUnavailableError):
            if self.lease.trouble is None:
                log.info("renewal failed and will be retried: %s", answer)
            self.lease.failed(answer.__cause__ or answer, now)
        elif ttl and not isinstance(answer, LockUnavailableError):
            self.lease.confirmed(answer, ttl, now)
        if not self._notice_loss(now):
            self._plan()

    def _doubted(self, reply: Future[Confirmation]) -> None:
        if isinstance(reply.result(), LockUnavailableError):
            reply.get_loop().call_later(RETRY_AFTER, self.doubt)

    def _abandon(self) -> None:
        entry, known = self.entries[0], self.lease.upkeep is Upkeep.ABANDONED
        self.lease.abandon()
        if not known and self is entry.keepers[0]:  # one warning for an entry, however many names it has
            failure = entry.owner.failure()  # asyncio won't report an exception that we have read
            log.warning(
                "task %r ended without releasing lock %r; its lease will run out",
                entry.owner.name,
                self.claim.name,
                exc_info=None if isinstance(failure, asyncio.CancelledError) else failure,
            )
