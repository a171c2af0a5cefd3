"""One acquisition on a majority of independent servers."""

from asyncio import Future
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from ..._base import clock
from ..._base.errors import LockError, LockUnavailableError, named
from ..._base.modes import MUTEX
from ..._base.options import Options
from ..._core.claim import GONE, Answer, Busy, Confirmation, Confirmed, Granted, Key, Renewer
from ..._core.cleanup import LONG_REPLY_TIME, REPLY_TIME, Uninterruptible
from ..._core.wait import LEAST_REPLY_TIME
from ..._core.waiters import LocalWaiters
from ..._store.keys import redisson_channel
from ..._store.session import Session
from ..._store.wakeups import wakeups_of
from .member import Member, Standing
from .vote import STRAGGLERS, Tally, Vote, poll

REPEATS = 4  # of a last try after a split vote, or rivals that try at once could all be told "busy"
VOTES = 3  # that may be won in vain, as by a flush or a server that held its vote back for longer than the lease
STARVING = 0.5  # a wait that is longer gives precedence over those who came later
LONGEST_BACKOFF = 0.25  # after a split vote


class RedlockClaim:
    """Makes a claim on each server, and counts their answers.

    Each attempt has a new owner, so that the undo of one can't touch the next.
    """

    mode = MUTEX

    def __init__(self, sessions: tuple[Session, ...], name: str, options: Options, who: bytes) -> None:
        self.key: Key = (sessions, name)
        self.name = name
        self.owner_id = sessions[0].new_owner_id()
        self._sessions = sessions
        self._loop = sessions[0].runtime.loop
        self._options = options
        self._who = who
        self._members: list[Member] = []
        self._ticket = 0  # from the first refusal: orders the waiters of all processes
        self._starves_at = clock.now() + STARVING
        self._priority: list[Member] = []  # through which servers were asked to keep the name for us
        self._waiters: LocalWaiters | None = None
        self._behind_a_string = False  # whose release no message announces
        self._splits = 0  # votes in a row that nobody won
        self._fence = 0

    async def attempt(self, ttl: float, last: bool, reply_by: float, urgent: bool = False) -> Answer:
        for _ in range(VOTES):
            self._end_members(Member.undo_vote, clock.now() + REPLY_TIME)  # a grant that came too late to use
            answer = await self._ask(ttl, reply_by)
            if answer is not None or clock.now() + REPLY_TIME / 2 > reply_by:
                break
        if answer is None:
            why = f"the servers of lock {self.name!r} take longer to reply than its lease"
            answer = named(LockUnavailableError, self.name, why)
        if not isinstance(answer, Granted):
            self._end_members(Member.undo_vote, clock.now() + REPLY_TIME)
        elif self._waiters is not None:
            self._waiters.look_in(ttl)
        if last or isinstance(answer, Granted):
            self._drop_priority(clock.now() + REPLY_TIME)
        return answer

    def listen(self, waiters: LocalWaiters) -> bool:
        self._waiters = waiters
        confirmed = 0
        for session in self._sessions:
            key = self.name.encode(session.encoding)
            hears = wakeups_of(waiters, session.subscriber).listen(session.topology.locate(key), redisson_channel(key))
            confirmed += hears and session.publishes
        return confirmed > len(self._sessions) / 2 and not self._behind_a_string

    def withdraw(self, reply_by: float) -> Future[Confirmation] | None:
        dropped = self._drop_priority(reply_by)
        ballots = self._end_members(Member.withdraw, reply_by) or dropped
        return self._confirm(ballots, releasing=True) if ballots else None

    def renew(self, ttl: float, count: int, reply_by: float) -> Future[Confirmation]:
        ballots = [member.renew(ttl, count, reply_by) for member in self._members]
        result = self._confirm(ballots)
        if ttl:
            result.add_done_callback(partial(self._renewed, ballots, ttl))
        return result

    def renew_with_others(self, ttl: float, count: int, renewer: Renewer) -> bool:
        return False  # its answers must be counted

    def watch(self, ask: Callable[[], None]) -> None:
        for member in self._members:
            member.watch(ask)

    def linger(self, deadline: float, fence: int) -> None:
        for member in self._members:
            member.linger(deadline, fence)

    def unwatch(self) -> None:
        for member in self._members:
            member.unwatch()

    def release(self, reply_by: float) -> Future[Confirmation]:
        return self._confirm(self._end_members(Member.withdraw, reply_by), releasing=True)

    async def _ask(self, ttl: float, reply_by: float) -> Answer | None:
        """None if the vote was won, but its keys were gone before the fence was written."""
        started = clock.now()
        reply_by = min(reply_by, started + LONG_REPLY_TIME)  # or requests for a stalled server would pile up
        asked = self._make_members()
        if self._ticket and started >= self._starves_at:
            self._priority = self._members
        standing: Standing = b"starving" if self._priority else b"new"
        ballots = [member.ask(ttl, reply_by, self._ticket, standing) for member in asked]
        grace = STRAGGLERS * 2 ** min(self._splits, 4)  # a slow server may be what would decide it
        tally = await poll(len(self._members), ballots, lambda answer: isinstance(answer, Granted), grace)
        ids = [each.session.router.run_id(each.keys.lock) or each.session.id for each in asked]
        if len(set(ids)) < len(ids):
            raise ValueError("clients must be independent servers, but two of them reach the same one")
        if not tally.telling:
            self._drop_priority(clock.now() + REPLY_TIME)  # it can't win, so it must keep nobody else out
            self._starves_at = clock.now() + STARVING
            return tally.error(self.name)
        if not tally.carried:
            return self._busy([no for no in tally.noes if isinstance(no, Busy)], tally.majority, clock.now() - started)

        self._fence = max(aye.fence for aye in tally.ayes if isinstance(aye, Granted))
        reply_by = max(reply_by, clock.now() + LEAST_REPLY_TIME)  # our own loop may have used the time up
        written = await self._confirm([member.write_fence(self._fence, reply_by) for member in asked])
        return None if written is GONE else written if isinstance(written, LockError) else Granted(self._fence, started)

    def _make_members(self) -> list[Member]:
        self.owner_id = self._sessions[0].new_owner_id()
        self._members = [
            Member(each, self.name, MUTEX, self._options, self.owner_id, self._who) for each in self._sessions
        ]
        return self._members

    def _busy(self, refusals: list[Busy], majority: int, took: float) -> Busy:
        [(owner, votes)] = Counter(busy.holder and busy.holder.owner for busy in refusals).most_common(1)
        theirs = [busy for busy in refusals if (busy.holder and busy.holder.owner) == owner]
        self._ticket = self._ticket or max(busy.ticket for busy in refusals)
        self._behind_a_string = any(member.behind_a_string for member in self._members)
        if votes >= majority:
            self._splits = 0
            look_in, repeats = min(busy.look_in for busy in theirs), max(busy.repeats for busy in theirs)
        else:
            self._splits += 1
            look_in = clock.jitter(0.001, min(max(took, 0.002) * 2 ** min(self._splits, 10), LONGEST_BACKOFF))
            repeats = max(REPEATS, *(busy.repeats for busy in refusals))
        return Busy(
            self.name,
            look_in,
            self._ticket,
            held_by=theirs[0].held_by,
            holder=theirs[0].holder,
            repeats=repeats,
        )

    def _drop_priority(self, reply_by: float) -> list[Future[Confirmation]]:
        members, self._priority = self._priority, []
        return [member.drop_priority(self._ticket, reply_by) for member in members]

    def _end_members(
        self, how: Callable[[Member, float], Future[Confirmation] | None], reply_by: float
    ) -> list[Future[Confirmation]]:
        members, self._members = self._members, []
        return [ballot for member in members if (ballot := how(member, reply_by)) is not None]

    def _confirm(self, ballots: Sequence[Future[Confirmation]], releasing: bool = False) -> Future[Confirmation]:
        def verdict(tally: Tally[Confirmation]) -> Confirmation:
            if tally.defeated:
                return GONE
            if tally.carried or (releasing and tally.quorate):
                return min(aye for aye in tally.ayes if isinstance(aye, Confirmed))
            error = tally.error(self.name)
            assert isinstance(error, LockUnavailableError)
            return error

        result: Future[Confirmation] = Uninterruptible(loop=self._loop) if releasing else self._loop.create_future()
        grace = STRAGGLERS if releasing else None
        Vote(len(self._sessions), ballots, lambda answer: answer is not GONE, verdict, result, grace)
        return result

    def _renewed(self, ballots: list[Future[Confirmation]], ttl: float, result: Future[Confirmation]) -> None:
        # While a majority has the lock, take the servers that don't: else it could not survive losing a minority.
        if self._members and not result.cancelled() and isinstance(result.result(), Confirmed):
            for member, ballot in zip(self._members, ballots, strict=True):
                ballot.add_done_callback(partial(self._take_if_missing, member, ttl))

    def _take_if_missing(self, member: Member, ttl: float, ballot: Future[Confirmation]) -> None:
        if self._members and ballot.result() is GONE:
            reply_by = clock.now() + REPLY_TIME
            member.ask(ttl, reply_by, 0, b"holder")
            member.write_fence(self._fence, reply_by)
