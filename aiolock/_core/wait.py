"""What an acquire does between its attempts: queue, sleep until woken, and ask again."""

import asyncio
from collections.abc import Awaitable
from math import inf

from .._base import clock
from .._base.errors import LockConflictError, LockError, LockUnavailableError, Unacknowledged, unavailable
from .._base.options import Options
from .._base.telemetry import Labels, Span, labels_of, telemetry
from .claim import Answer, Busy, Claim, Granted
from .cleanup import LONG_REPLY_TIME, REPLY_TIME
from .hold import HoldState
from .loop_state import Place
from .waiters import LocalWaiters, Waiter

STALE_GRANTS = 3  # how many grants may arrive after their own deadline before we give up
LEAST_REPLY_TIME = 0.3  # for a request that finishes what was begun in time
TIME_FOR_A_REPEAT = 0.5  # a last try isn't repeated with less than this left


def reply_due(now: float, until: float) -> float:
    """By when Redis must have answered, in a wait that lasts `until`."""
    return now + LONG_REPLY_TIME if until == inf else (now if now > until else until) + REPLY_TIME


def rides_out(hold: HoldState, error: LockError, until: float) -> bool:
    """Whether to go on after `error`. Only those that Redis has queued wait for it to come back."""
    outage = isinstance(error, LockUnavailableError) and not isinstance(error.__cause__, Unacknowledged)
    return outage and hold.has_queued and clock.now() < until


class Wait:
    """For one claim, whose first attempt was sent at `asked_at`. An acquire that is granted at once needs none."""

    _waiter: Waiter  # once it is among the waiters

    def __init__(self, hold: HoldState, claim: Claim, options: Options, until: float, asked_at: float) -> None:
        self.reply_by = reply_due(asked_at, until)
        self._last = asked_at >= until  # whether the latest attempt gives up its place in the queue
        self._runtime = hold.runtime
        self._hold = hold
        self._claim = claim
        self._options = options
        self._until = until
        self._waiters: LocalWaiters | None = None
        self._place: Place | None = None  # once it has been told "busy"
        self._span: Span | None = None
        self._asked: Awaitable[Answer] | None = None  # an attempt that was sent while the task slept
        self._queued = False
        self._stale_grants = 0
        self._repeats = 0

    def expect_turn(self) -> None:
        """Be among the waiters from the first attempt on."""
        self._join_waiters().asks(self._waiter)

    def answered(self, answer: Answer) -> None:
        if self._waiters is not None and not isinstance(answer, LockError):
            self._waiters.answered(self._waiter, answer.skipped)

    async def sleep_after(self, answer: Answer) -> Busy | None:
        """Until it is worth asking again. If it never will be, return the "busy" or raise."""
        if isinstance(answer, Granted):
            self._note_stale_grant()
        elif isinstance(answer, LockError):
            await self._ride_out(answer)
        else:
            self._make_way(answer)
            if not await (self._repeat(answer) if self._last or answer.refused else self._queue(answer)):
                return answer
        return None

    def next_attempt(self) -> Awaitable[Answer]:
        asked, self._asked = self._asked or self._ask(), None
        return asked

    def end(self, granted: bool) -> None:
        if self._place is not None:
            self._runtime.waiting.discard(self._place)
        if telemetry and self._span is not None:
            telemetry.dequeued(self._labels(), self._span, granted)
        if (waiters := self._waiters) is not None:
            waiters.leave(self._waiter, granted)
            # After a grant the subscription stays for a moment, since a contended name is soon wanted again.
            if not granted and not waiters.by_id and self._runtime.waiters.get(self._claim.key) is waiters:
                self._runtime.close_waiters(self._claim.key)

    def _ask(self, urgent: bool = False) -> Awaitable[Answer]:
        now = clock.now()
        if not self._repeats:  # repeats of the last try share its time
            self.reply_by = reply_due(now, self._until)
        if self._waiters is not None:
            self._waiters.asks(self._waiter)
        self._last = now >= self._until
        return self._claim.attempt(self._options.first_ttl, self._last, self.reply_by, urgent)

    def _take_turn(self) -> None:
        self._asked = self._ask(urgent=True)

    def _note_stale_grant(self) -> None:
        self._stale_grants, self._repeats = self._stale_grants + 1, 0
        if self._stale_grants == STALE_GRANTS or clock.now() > self._until + REPLY_TIME:
            raise unavailable(self._claim.name, TimeoutError("its replies take longer than the lease"))
        if clock.now() > self._until:  # the next try gets only what is left of the caller's time
            self._repeats, self.reply_by = 1, max(self._until + REPLY_TIME, clock.now() + LEAST_REPLY_TIME)

    def _make_way(self, busy: Busy) -> None:
        """Nobody waits for a lost hold of their own."""
        self._place = self._hold.reentry_key, self._hold.owner.acting(self._runtime.loop), self._claim.name
        self._runtime.waiting.add(self._place)
        for own, grant in list(self._runtime.holds.get(self._place, {}).items()) if busy.repeats else ():
            grant.ask()
            if grant.lingers and own.scope is not None and (error := grant.lost_error()):
                raise error  # the block that it is in can't leave first

    async def _queue(self, busy: Busy) -> bool:
        """Sleep until it is worth asking again. False if Redis was so slow that no time is left for that."""
        if clock.now() > self._until + LEAST_REPLY_TIME:
            self._claim.withdraw(clock.now() + REPLY_TIME)
            return False
        waiters = self._waiters or self._join_waiters()
        if not self._queued:
            self._queued = self._hold.has_queued = True
            self._span = telemetry.queued(self._labels(), self._claim.name) if telemetry else None
            self._warn_of_deadlock()
        waiters.stay(self._waiter, busy.ticket, busy.look_in, listening=self._claim.listen(waiters))
        self.reply_by = inf  # Redis owes no answer
        await self._waiter.sleep(self._until)
        return True

    async def _repeat(self, busy: Busy) -> bool:
        """The same for a last try."""
        self._repeats += 1
        if busy.refused or self._repeats > busy.repeats or clock.now() + TIME_FOR_A_REPEAT > self.reply_by:
            return False
        await asyncio.sleep(busy.look_in)
        return True

    async def _ride_out(self, error: LockError) -> None:
        """Sleep until it is worth asking again, or raise `error`."""
        if self._waiters is not None and isinstance(error, LockConflictError):
            self._waiters.share_news(self._waiter)
        if not rides_out(self._hold, error, self._until):
            raise error
        (self._waiters or self._join_waiters()).attempt_failed(len(self._runtime.waiters))
        await self._waiter.sleep(self._until)

    def _join_waiters(self) -> LocalWaiters:
        self._waiters = self._runtime.waiters_for(self._claim.key)
        self._waiter = Waiter(self._claim.owner_id, self._take_turn)
        self._waiters.join(self._waiter)
        return self._waiters

    def _labels(self) -> Labels:
        return labels_of(self._claim.mode.access, self._options.group)

    def _warn_of_deadlock(self) -> None:
        hold, name = self._hold, self._claim.name
        held = (self._runtime.holds.get((hold.reentry_key, runner, name), {}) for runner in hold.owner.kin())
        if not self._claim.mode.counted and any(not other.first_lost for each in held for other in each):
            self._runtime.warn_once(
                "waiting for lock %r, which this task or the task that spawned it holds; "
                "that is a deadlock unless another task releases it",
                name,
            )
