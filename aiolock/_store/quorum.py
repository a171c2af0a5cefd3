"""One acquisition on a majority of independent servers."""

from asyncio import Future
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from .._base import clock
from .._base.errors import LockError, LockUnavailableError, named
from .._base.modes import MUTEX
from .._base.options import Options
from .._core.acquisition import UNLIMITED_WAIT_ANSWER
from .._core.claim import Busy, Confirmation, Granted, Key, Renewable
from .._core.cleanup import GRACE, Uninterruptible
from .._core.line import Line
from .claim import ServerClaim
from .feed import feed_of
from .keys import redisson_channel
from .requests import Identification
from .scripts import IDENTIFY
from .session import Session
from .vote import STRAGGLERS, Tally, Vote, poll

REPEATS = 4  # of a last try after a split vote, or rivals that try at once could all be told "busy"
VOTES = 3  # that may be won in vain, as by a flush or a server that held its vote back for longer than the lease
STARVING = 0.5  # a wait that is longer gives precedence over those who came later
LONGEST_BACKOFF = 0.25  # after a split vote


class QuorumClaim:
    """Makes a claim on each server, and counts their answers.

    Each attempt has a new owner, so that the undo of one can't touch the next.
    """

    mode = MUTEX

    def __init__(self, sessions: tuple[Session, ...], name: str, options: Options, who: str) -> None:
        self.key: Key = (sessions, name)
        self.name = name
        self.owner = sessions[0].new_owner()
        self._sessions = sessions
        self._loop = sessions[0].runtime.loop
        self._options = options
        self._who = who
        self._members: list[ServerClaim] = []
        self._ticket = 0  # from the first refusal: orders the waiters of all processes
        self._starves_at = clock.now() + STARVING
        self._dibs: list[ServerClaim] = []  # through which servers were asked to keep the name for us
        self._line: Line | None = None
        self._behind_a_string = False  # whose release no message announces
        self._splits = 0  # votes in a row that nobody won
        self._fence = 0

    async def attempt(self, ttl: float, last: bool, limit: float, called: bool = False) -> Granted | Busy | LockError:
        for _ in range(VOTES):
            self._undo(clock.now() + GRACE, quietly=True)  # a grant that came too late to use
            answer = await self._ask(ttl, limit)
            if answer is not None or clock.now() + GRACE / 2 > limit:
                break
        if answer is None:
            why = f"the servers of lock {self.name!r} take longer to reply than its lease"
            answer = named(LockUnavailableError, self.name, why)
        if not isinstance(answer, Granted):
            self._undo(clock.now() + GRACE, quietly=True)
        elif self._line is not None:
            self._line.look_in(ttl)
        if last or isinstance(answer, Granted):
            self._drop_dibs(clock.now() + GRACE)
        return answer

    def listen(self, line: Line) -> bool:
        self._line = line
        confirmed = 0
        for session in self._sessions:
            key = self.name.encode(session.encoding)
            hears = feed_of(line, session.subscriber).listen(session.topology.locate(key), redisson_channel(key))
            confirmed += hears and session.publishes
        return confirmed > len(self._sessions) / 2 and not self._behind_a_string

    def withdraw(self, limit: float) -> Future[Confirmation] | None:
        dropped = self._drop_dibs(limit)
        ballots = self._undo(limit, quietly=False) or dropped
        return self._confirm(ballots, releasing=True) if ballots else None

    def renew(self, ttl: float, count: int, limit: float) -> Future[Confirmation]:
        ballots = [member.renew(ttl, count, limit) for member in self._members]
        result = self._confirm(ballots)
        if ttl:
            result.add_done_callback(partial(self._renewed, ballots, ttl))
        return result

    def renew_with_others(self, ttl: float, count: int, hold: Renewable) -> bool:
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

    def release(self, limit: float) -> Future[Confirmation]:
        return self._confirm(self._undo(limit, quietly=False), releasing=True)

    async def _ask(self, ttl: float, limit: float) -> Granted | Busy | LockError | None:
        """None if the vote was won, but its keys were gone before the fence was written."""
        started = clock.now()
        limit = min(limit, started + UNLIMITED_WAIT_ANSWER)  # or requests for a stalled server would pile up
        asked = self._make_members(limit)
        if self._ticket and started >= self._starves_at:
            self._dibs = self._members
        dibs = self._ticket if self._dibs else 0, self._ticket
        ballots = [member.attempt(ttl, True, limit, dibs=dibs) for member in asked]
        grace = STRAGGLERS * 2 ** min(self._splits, 4)  # a slow server may be what would decide it
        tally = await poll(len(self._members), ballots, lambda answer: isinstance(answer, Granted), grace)
        ids = [session.server_id or session.id for session in self._sessions]
        if len(set(ids)) < len(ids):
            raise ValueError("clients must be independent servers, but two of them reach the same one")
        if not tally.telling:
            self._drop_dibs(clock.now() + GRACE)  # it can't win, so it must keep nobody else out
            self._starves_at = clock.now() + STARVING
            return tally.error(self.name)
        if not tally.carried:
            return self._busy([no for no in tally.noes if isinstance(no, Busy)], tally.majority, clock.now() - started)

        self._fence = max(aye.fence for aye in tally.ayes if isinstance(aye, Granted))
        limit = max(limit, clock.now() + GRACE / 5)  # our own loop may have used the time up
        adopted = await self._confirm([member.adopt_fence(self._fence, limit) for member in asked])
        return adopted if adopted is None or isinstance(adopted, LockError) else Granted(self._fence, started)

    def _make_members(self, limit: float) -> list[ServerClaim]:
        self.owner = self._sessions[0].new_owner()
        self._members = [
            ServerClaim(each, self.name, MUTEX, self._options, self.owner, self._who) for each in self._sessions
        ]
        for member in self._members:
            if member.session.server_id is None:
                _identify(member.session, self.name, limit)
        return self._members

    def _busy(self, refusals: list[Busy], majority: int, took: float) -> Busy:
        [(owner, votes)] = Counter(busy.holder and busy.holder.owner for busy in refusals).most_common(1)
        theirs = [busy for busy in refusals if (busy.holder and busy.holder.owner) == owner]
        self._ticket = self._ticket or max(busy.ticket for busy in refusals)
        self._behind_a_string = any(member.behind_a_string for member in self._members)
        if votes >= majority:
            self._splits = 0
            look_in = min(busy.look_in for busy in theirs)
        else:
            self._splits += 1
            look_in = clock.jitter(0.001, min(max(took, 0.002) * 2 ** min(self._splits, 10), LONGEST_BACKOFF))
        return Busy(
            self.name,
            look_in,
            self._ticket,
            held_by=theirs[0].held_by,
            holder=theirs[0].holder,
            repeats=max(REPEATS if self._splits else 0, *(busy.repeats for busy in theirs)),
        )

    def _drop_dibs(self, limit: float) -> list[Future[Confirmation]]:
        members, self._dibs = self._dibs, []
        return [member.drop_dibs(self._ticket, limit) for member in members]

    def _undo(self, limit: float, quietly: bool) -> list[Future[Confirmation]]:
        members, self._members = self._members, []
        return [ballot for member in members if (ballot := member.withdraw(limit, quietly)) is not None]

    def _confirm(self, ballots: Sequence[Future[Confirmation]], releasing: bool = False) -> Future[Confirmation]:
        def verdict(tally: Tally[Confirmation]) -> Confirmation:
            if tally.defeated:
                return None
            if tally.carried or (releasing and tally.quorate):
                return min(sent for sent in tally.ayes if isinstance(sent, float))
            error = tally.error(self.name)
            assert isinstance(error, LockUnavailableError)
            return error

        result: Future[Confirmation] = Uninterruptible(loop=self._loop) if releasing else self._loop.create_future()
        grace = STRAGGLERS if releasing else None
        Vote(len(self._sessions), ballots, lambda answer: answer is not None, verdict, result, grace)
        return result

    def _renewed(self, ballots: list[Future[Confirmation]], ttl: float, result: Future[Confirmation]) -> None:
        # While a majority has the lock, take the servers that don't: else it could not survive losing a minority.
        if self._members and not result.cancelled() and isinstance(result.result(), float):
            for member, ballot in zip(self._members, ballots, strict=True):
                ballot.add_done_callback(partial(self._take_if_missing, member, ttl))

    def _take_if_missing(self, member: ServerClaim, ttl: float, ballot: Future[Confirmation]) -> None:
        if self._members and ballot.result() is None:
            limit = clock.now() + GRACE
            member.attempt(ttl, True, limit, dibs=(0, 0, 1))
            member.adopt_fence(self._fence, limit)


def _identify(session: Session, name: str, limit: float) -> None:
    """Ask ahead of an attempt, so that the answer is there before the server's vote."""
    request = Identification(session.router, name, IDENTIFY, (name.encode(session.encoding),), (), limit)
    request.session = session
    session.router.submit(request)
