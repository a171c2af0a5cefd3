"""The one acquire loop."""

import asyncio
from collections.abc import Awaitable, Iterable
from math import inf

from .._base import clock
from .._base.errors import LockConflictError, LockError, LockUnavailableError, Unacknowledged, unavailable
from .._base.options import Options
from .._base.telemetry import Labels, Span, labels_of, telemetry
from .claim import Busy, Claim, Granted
from .cleanup import GRACE, finish
from .entry import Entry
from .lease import Lease
from .line import Line, Waiter

UNLIMITED_WAIT_ANSWER = 4.5  # how long Redis has to answer where `wait` sets no limit
STALE_GRANTS = 3  # how many grants may arrive after their own deadline before we give up


def answer_limit(now: float, until: float) -> float:
    """By when Redis must have answered, in a wait that lasts `until`."""
    return now + UNLIMITED_WAIT_ANSWER if until == inf else max(now, until) + GRACE


def rides_out(entry: Entry, error: LockError, until: float) -> bool:
    """Whether to go on after `error`. Only those that Redis has queued wait for it to come back."""
    outage = isinstance(error, LockUnavailableError) and not isinstance(error.__cause__, Unacknowledged)
    return outage and entry.has_queued and clock.now() < until


async def undo(entry: Entry, claims: Iterable[Claim], error: BaseException, answer_due: float) -> None:
    """Take back all that an acquire has done, as `error` ends it."""
    limit = clock.now() + GRACE
    if isinstance(error, LockUnavailableError):  # the failed attempt and its undo share the caller's time
        limit = min(limit, answer_due)
    replies = [reply for reply in (*(claim.withdraw(limit) for claim in claims), *entry.leave()) if reply is not None]
    if replies and clock.now() < answer_due:  # else Redis has used up the caller's time: go on without it
        await finish(replies)


class Acquisition:
    """One wait for one claim: ask Redis, queue, sleep until woken, and ask again."""

    # Defaults live on the class, since an acquisition that doesn't wait changes none of them.
    _line: Line | None = None
    _span: Span | None = None
    _waiter: Waiter  # once it is in a line
    _asked: Awaitable[Granted | Busy | LockError] | None = None  # an attempt that was sent while the task slept
    _last = False  # whether the latest attempt gives up its place in the queue
    _queued = False
    _stale_grants = 0
    _repeats = 0
    _limit = inf  # by when the answer that we are waiting for is due

    def __init__(self, entry: Entry, claim: Claim, options: Options, until: float) -> None:
        self._runtime = entry.runtime
        self._entry = entry
        self._claim = claim
        self._options = options
        self._until = until

    async def run(self, may_reenter: bool = True) -> Busy | None:
        """Add the claim's name to the entry, or say why not. After an error, the caller lets go of the entry."""
        entry, runtime, claim = self._entry, self._runtime, self._claim
        runner = entry.owner.acting(runtime.loop)
        if keeper := may_reenter and runtime.roster.to_reenter(entry.realm, runner, claim, self._options.reentry):
            entry.join(keeper)
            await entry.refresh([keeper], None, answer_limit(clock.now(), self._until))
            return None
        if claim.key in runtime.lines:  # our turn may be announced ahead of the reply that queues us
            self._join_line()
        granted, place = False, None
        try:
            while True:
                asked, self._asked = self._asked or self._ask(), None
                answer = await asked
                if self._line is not None and not isinstance(answer, LockError):
                    self._line.answered(self._waiter, answer.skipped)
                if isinstance(answer, Granted):
                    if granted := self._accept(answer):
                        return None
                elif isinstance(answer, LockError):
                    await self._ride_out(answer)
                else:
                    place = entry.realm, runner, claim.name
                    if not await self._wait(answer, place):
                        return answer
        except GeneratorExit:  # the loop is gone, and nothing can be awaited
            raise
        except BaseException as error:
            await undo(entry, [claim], error, self._limit)
            raise
        finally:
            if place is not None:
                runtime.roster.waiting.discard(place)
            self._leave_line(granted)

    def _wait(self, busy: Busy, place: tuple[object, object, str]) -> Awaitable[bool]:
        self._runtime.roster.waiting.add(place)
        if busy.repeats:  # a lost hold may be in the way, and nobody waits for their own
            for keeper in tuple(self._runtime.roster.held_by(*place)):
                keeper.ask()
                if keeper.lingers and any(entry.scope for entry in keeper.entries) and (error := keeper.lost_error()):
                    raise error  # the block that it is in can't leave first
        return self._try_once_more(busy) if self._last or busy.refused else self._queue(busy)

    def _ask(self, called: bool = False) -> Awaitable[Granted | Busy | LockError]:
        now = clock.now()
        if not self._repeats:  # repeats of the last try share its limit
            self._limit = answer_limit(now, self._until)
        if self._line is not None:
            self._line.asks(self._waiter)
        self._last = now >= self._until
        return self._claim.attempt(Lease.first_ttl(self._options), self._last, self._limit, called)

    def _claim_turn(self) -> None:
        self._asked = self._ask(called=True)

    def _accept(self, granted: Granted) -> bool:
        """Returns False if the grant took so long to arrive that its lease is over."""
        if self._entry.admit(self._claim, self._options, granted):
            return True
        self._stale_grants, self._repeats = self._stale_grants + 1, 0
        if self._stale_grants == STALE_GRANTS or clock.now() > self._until + GRACE:
            raise unavailable(self._claim.name, TimeoutError("its replies take longer than the lease"))
        if clock.now() > self._until:  # the next try gets only what is left of the caller's time
            self._repeats, self._limit = 1, max(self._until + GRACE, clock.now() + GRACE / 5)
        return False

    async def _queue(self, busy: Busy) -> bool:
        """Sleep until it is worth asking again. False if Redis was so slow that no time is left for that."""
        if clock.now() > self._until + GRACE / 5:
            self._claim.withdraw(clock.now() + GRACE)
            return False
        line = self._line or self._join_line()
        if not self._queued:
            self._queued = self._entry.has_queued = True
            self._span = telemetry.queued(self._labels(), self._claim.name) if telemetry else None
            self._warn_of_deadlock()
        line.stay(self._waiter, busy.ticket, busy.look_in, listening=self._claim.listen(line))
        self._limit = inf  # Redis owes no answer
        await self._waiter.sleep(self._until)
        return True

    async def _try_once_more(self, busy: Busy) -> bool:
        self._repeats += 1
        if busy.refused or self._repeats > busy.repeats or clock.now() + GRACE / 3 > self._limit:
            return False
        await asyncio.sleep(busy.look_in)
        return True

    async def _ride_out(self, error: LockError) -> None:
        """Sleep until it is worth asking again, or raise `error`."""
        if self._line is not None and isinstance(error, LockConflictError):
            self._line.share_news(self._waiter)
        if not rides_out(self._entry, error, self._until):
            raise error
        (self._line or self._join_line()).attempt_failed(len(self._runtime.lines))
        await self._waiter.sleep(self._until)

    def _join_line(self) -> Line:
        self._line = self._runtime.line(self._claim.key)
        self._waiter = Waiter(self._claim.owner)
        self._waiter.on_turn = self._claim_turn
        self._line.join(self._waiter)
        return self._line

    def _leave_line(self, granted: bool) -> None:
        if telemetry and self._span is not None:
            telemetry.dequeued(self._labels(), self._span, granted)
        if (line := self._line) is not None:
            line.leave(self._waiter, granted)
            # After a grant the subscription stays for a moment, since a contended name is soon wanted again.
            if not granted and not line.waiters and self._runtime.lines.get(self._claim.key) is line:
                self._runtime.close_line(self._claim.key)

    def _labels(self) -> Labels:
        return labels_of(self._claim.mode.access, self._options.group)

    def _warn_of_deadlock(self) -> None:
        claim, roster, realm = self._claim, self._runtime.roster, self._entry.realm
        held = (keeper for runner in self._entry.owner.kin() for keeper in roster.held_by(realm, runner, claim.name))
        if not claim.mode.counted and any(not keeper.lingers for keeper in held):
            self._runtime.warn_once(
                "waiting for lock %r, which this task or the task that spawned it holds; "
                "that is a deadlock unless another task releases it",
                claim.name,
            )
