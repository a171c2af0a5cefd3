"""Keeps one granted name: renews it, notices its loss, and releases it with its last user.

A user is a callback. It is called before each renewal and after a loss, may act, and says what use it still has for
the grant. A grant that is lost before its deadline *lingers*: it keeps others out until no user is at work.
"""

from __future__ import annotations

from asyncio import Future
from collections.abc import Callable
from functools import cache, partial
from math import inf
from operator import attrgetter
from typing import NamedTuple

from .._base import clock, errors
from .._base.errors import LockLostError, LockUnavailableError
from .._base.log import log
from .._base.telemetry import Labels, labels_of, meters, telemetry
from .claim import GONE, Claim, Confirmation, Confirmed
from .cleanup import REPLY_TIME
from .lease import RETRY_AFTER, Lease, Loss, Upkeep
from .watchdog import Visited, Watchdog

LISTEN_AFTER = 0.22  # so that a hold is audible by the age of 0.25 s; a shorter one pays nothing for that


class Use(NamedTuple):
    """What a user says of itself."""

    failed: bool  # whoever should release it has ended with an exception
    spoilt: bool  # it has lost another grant, without which this one is of no use
    at_work: bool  # code may be running in the belief that it has the name


# Each renewal asks, and these cost a fraction of a new tuple and of a generator.
use_of = cache(Use)
_failed, _spoilt = attrgetter("failed"), attrgetter("spoilt")


class Grant(Visited):
    """Drives one lease through its claim."""

    explain: Callable[[LockLostError], LockLostError] | None = None  # set by whoever knows more about a loss

    def __init__(self, watchdog: Watchdog, claim: Claim, lease: Lease, fence: int, since: float) -> None:
        self.claim = claim
        self.lease = lease
        self.fence = fence
        self.users: list[Callable[[Grant], Use]] = []
        self._since = since
        self._listen_at = since + LISTEN_AFTER  # infinite once it has begun
        self._watchdog = watchdog
        self.appointment = 0.0
        self.lingers = False
        self.labels: Labels | None = None  # if it is counted
        watchdog.newcomers[self] = None
        renew_at = since + lease.options.first_ttl / 3  # or later
        if (first_visit := renew_at if renew_at < self._listen_at else self._listen_at) < watchdog.admits_at:
            watchdog.admit_by(first_visit)
        if meters() and telemetry:
            self.labels = labels_of(claim.mode.access, lease.options.group)
            telemetry.holding(self.labels, 1)

    # Renewal

    def visit(self, now: float) -> None:
        lease = self.lease
        if self.lingers:  # the deadline has come
            self._fall_silent()
            self._consult()
        if self._notice_loss(now):
            return
        if now >= self._listen_at:
            self._listen_at = inf
            self.claim.watch(self.ask)
            if now < lease.due:
                self.plan()
                return
        self._watchdog.expect(self, min(lease.deadline, self._listen_at))  # first, since log handlers may raise
        uses = self._consult()
        if not self.users:
            return
        if all(map(_failed, uses)):
            lease.abandon()
        elif all(map(_spoilt, uses)):
            self.lose(Loss.USELESS)
        elif lease.upkeep is Upkeep.RENEWED:
            ttl = lease.renewing(now)
            if ttl is None or not self.claim.renew_with_others(ttl, len(self.users), self):
                self.refresh(lease.options.lease, lease.deadline)

    def refresh(self, ttl: float, reply_by: float) -> Future[Confirmation]:
        """Raise the time left to `ttl`, within max_hold. The answer takes effect whether or not it's awaited."""
        ttl = self.lease.allowed_ttl(ttl, clock.now())
        return self.follow(self.claim.renew(ttl, len(self.users), reply_by), ttl)

    def follow(self, reply: Future[Confirmation], ttl: float = 0) -> Future[Confirmation]:
        """Take note of the answer. Without a `ttl`, it only says whether the grant still stands."""
        reply.add_done_callback(partial(self._answered, ttl))
        return reply

    def resume(self) -> None:
        """A user has a new owner, so renewal goes on even if the last one had failed."""
        if self.lease.upkeep is Upkeep.ABANDONED and not self.lease.loss(clock.now()):
            self.lease.resume()
            self.plan()

    def plan(self) -> None:
        if (due := self.lease.due) > self._listen_at:
            self._watchdog.expect(self, self._listen_at)
        else:
            self._watchdog.expect(self, due, self.lease.leeway)

    def renewed_with_others(self, ttl: float, sent: float | None) -> None:
        if not self.users or self.lease.verdict is not None:
            return
        if sent is None:
            self.refresh(ttl, self.lease.deadline)
            return
        self.lease.confirmed(sent, ttl, now := clock.now())
        if not self._notice_loss(now):
            self.plan()

    def _answered(self, ttl: float, reply: Future[Confirmation]) -> None:
        if reply.cancelled():
            return
        answer, now = reply.result(), clock.now()
        if self.labels and telemetry and ttl and isinstance(answer, LockUnavailableError):
            telemetry.renewal_failed(self.labels)
        if not self.users:
            return
        if answer is GONE:
            self.lose(self.lease.loss(now) or Loss.GONE)
        elif ttl and isinstance(answer, Confirmed):
            self.lease.confirmed(answer.sent, ttl, now)
        elif ttl and isinstance(answer, LockUnavailableError):
            if self.lease.trouble is None:
                log.info("renewal failed and will be retried: %s", answer)
            self.lease.failed(answer.__cause__ or answer, now)
        if not self._notice_loss(now):
            self.plan()

    # Loss

    def lost_error(self) -> LockLostError | None:
        """Reads the clock, so it is right even while the loop is blocked."""
        if (loss := self.lease.loss(clock.now())) is None:
            return None
        name = self.claim.name
        error = errors.lost(name, self.claim.owner_id, f"lock {name!r} was lost: {self.lease.explain(loss)}")
        return self.explain(error) if self.explain else error

    def ask(self) -> None:
        """There is reason to think that the grant is gone, or that somebody waits for it though it is."""
        if self.users and self.lease.verdict is None:
            self.refresh(0, self.lease.deadline)
        self.review()

    def doubt(self) -> None:
        """Ask a new master until it says whether the grant still stands. Even a fixed lease may have ended early."""
        if self.users and (ttl := self.lease.promised_ttl(clock.now())):
            self.follow(self.claim.renew(ttl, len(self.users), self.lease.deadline)).add_done_callback(self._doubted)

    def lose(self, loss: Loss) -> None:
        if self.lease.verdict is not None:
            return
        self.lease.end(loss)
        if self.users:
            self._count_out()
            self.lingers = clock.now() < self.lease.deadline
            if self.lingers:
                self.review()
            else:
                self._fall_silent()
                self._consult()
        if self.lingers:
            self.claim.watch(self.ask)
            self.claim.linger(self.lease.deadline, self.fence)
            self._watchdog.expect(self, self.lease.deadline)
        if loss.is_news:  # last, since the application's handlers may raise
            if self.labels and telemetry:
                telemetry.lost(self.labels)
            if self.lease.upkeep is not Upkeep.ABANDONED:
                log.warning("lock %r was lost: %s", self.claim.name, self.lease.explain(loss))

    def review(self) -> None:
        """If it lingers and its users have left, let others in."""
        if self.lingers and not any(use.at_work for use in self._consult()) and self.lingers:
            self._fall_silent()
            self.claim.release(clock.now() + REPLY_TIME)

    def _notice_loss(self, now: float) -> bool:
        if loss := self.lease.loss(now):
            self.lose(loss)
        return loss is not None

    def _doubted(self, reply: Future[Confirmation]) -> None:
        if isinstance(reply.result(), LockUnavailableError):
            reply.get_loop().call_later(RETRY_AFTER, self.doubt)

    # Release

    def leave(self, user: Callable[[Grant], Use], now: float) -> Future[Confirmation] | None:
        """The last user releases the name. Returns the reply, if it is worth waiting for."""
        if user not in self.users:
            return None
        lost = now >= self.lease.safe_until and self._notice_loss(now)
        self.users.remove(user)
        if self.users:
            self.review()
            return None if lost else self.refresh(0, now + REPLY_TIME)
        if self.appointment or self.lingers or self.labels:
            self.stop()
        else:  # as most: nobody but the watchdog has heard of it
            self._watchdog.newcomers.pop(self, None)
        reply = self.claim.release(now + REPLY_TIME)
        return None if lost else reply

    def stop(self) -> None:
        """Have no more users, and do no more for the name, which stays as it is in Redis."""
        self.users.clear()
        self._fall_silent()
        if self.labels and telemetry:
            if self.lease.verdict is None:
                self._count_out()
            telemetry.released(self.labels, clock.now() - self._since)

    def _consult(self) -> list[Use]:
        uses = [(user, user(self)) for user in self.users.copy()]  # one may leave as it is called
        return [use for user, use in uses if user in self.users]

    def _fall_silent(self) -> None:
        self.lingers = False
        self._watchdog.forget(self)
        self.claim.unwatch()

    def _count_out(self) -> None:
        if self.labels and telemetry:
            telemetry.holding(self.labels, -1)
