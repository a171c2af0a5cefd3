"""One acquisition on one server or shard."""

from asyncio import Future
from collections.abc import Callable
from math import ceil, inf
from typing import TypeVar

from .._base import clock
from .._base.errors import LockUnavailableError
from .._base.modes import MUTEX, READ, Mode
from .._base.options import Options
from .._core.claim import Confirmation, Key, Renewable
from .._core.cleanup import GRACE, Uninterruptible
from .._core.line import Line
from .._net import replicas
from .._net.connection import Urgency, Word, pack_command
from .._net.request import Effect, Request
from .._net.topology import Address
from .commit import Commit, Turns
from .content import Form, word_of
from .feed import feed_of
from .inspect import ANSWER_WITHIN
from .keys import Keys, redisson_channel
from .listening import HolderListener
from .renewals import Renewals
from .requests import Answer, Attempt, Release, Renewal, Update
from .scripts import ADOPT_FENCE, scripts_for
from .session import Session, session_for

T = TypeVar("T")

LONGEST_INSISTENCE = 30.0  # on a release that gets no answer
LEAST_PATIENCE = 0.3  # with a connection that owes a renewal


class ServerClaim:
    """Gives the scripts their arguments, for one owner of one name."""

    __slots__ = (
        "_attempt",
        "_downgrade",
        "_listener",
        "_options",
        "_routine",
        "_tried",
        "key",
        "keys",
        "min_hold_ms",
        "mode",
        "name",
        "owner",
        "scripts",
        "session",
        "transactions",
        "who",
        "word",
    )

    def __init__(self, session: Session, name: str, mode: Mode, options: Options, owner: str, who: str) -> None:
        self.session = session
        self.key: Key = ((session,), name)
        self.name = name
        self.mode = mode
        self.owner = owner
        self._options = options
        self.who = who
        self.keys = Keys(name.encode(session.encoding), shared := mode is not MUTEX)
        self.word = word_of(mode)
        self._routine = b"", 0, 0.0, 0.0  # a routine renewal, packed; its count, TTL and patience
        self.scripts = scripts_for(shared, session.topology.is_cluster, session.db)
        self._attempt: Attempt | None = None  # the latest
        self._listener: HolderListener | None = None
        self._downgrade: Update | None = None
        self.min_hold_ms = ceil(options.min_hold * 1000)
        self.transactions = 0  # open or in flight
        self._tried = False  # an earlier attempt may have left something in Redis

    @property
    def behind_a_string(self) -> bool:
        """Whether the holder is of a kind that announces no release."""
        return self._attempt is not None and self._attempt.found is Form.STRING

    def attempt(
        self, ttl: float, last: bool, limit: float, called: bool = False, dibs: tuple[int, ...] | None = None
    ) -> Future[Answer | LockUnavailableError]:
        """A Redlock gives `dibs`, as lua/dibs.lua takes it."""
        ticket = 0
        if self._attempt is not None:
            self._attempt.future.cancel()  # only the latest attempt is looked after
            self._tried |= self._attempt.effect is not Effect.NONE
            ticket = self._attempt.ticket
        subscriber = self.session.subscriber
        intent = b"T" if last else b"L" if subscriber.subscriptions and subscriber.hears(self._turn_channel()) else b"P"
        ttl_ms = max(ceil(ttl * 1000), self.min_hold_ms)
        script, keys = self.scripts.acquire, self.keys.to_acquire
        arguments: tuple[Word, ...] = self.owner, self.word, ttl_ms, intent, ticket, self.who
        if (most := self._options.max_waiters) is not None or self.mode.resizable or dibs is not None:
            arguments += "" if most is None else most, int(self.mode.resizable)
        if dibs is None:
            attempt = Attempt(self.session.router, self.name, script, keys, arguments, limit)
        else:
            with_dibs = *keys[:3], self.keys.dibs, *keys[3:]
            attempt = Attempt(
                self.session.router, self.name, self.scripts.contest, with_dibs, (*arguments, *dibs), limit
            )
        self._attempt, attempt.session = attempt, self.session
        if called:
            attempt.urgency = Urgency.AT_ONCE
        if ticket:  # it is queued, so it waits for Redis to come back, and then asks at once
            attempt.ticket, attempt.persist_until = ticket, limit - GRACE
        return self.submit(attempt)

    def listen(self, line: Line) -> bool:
        assert self._attempt is not None and self._attempt.connection is not None
        channels = [self.keys.queue, self._turn_channel()]
        feed = feed_of(line, self.session.subscriber)
        if self._attempt.found is Form.REDISSON:
            channels.append(redisson_channel(self.keys.lock))
        elif self._attempt.found in (Form.MUTEX, Form.NOTHING):  # or we would be taken for one of its waiters
            feed.unlisten(redisson_channel(self.keys.lock))
        confirmed = [feed.listen(self._attempt.connection.address, channel) for channel in channels]
        return all(confirmed) and self.session.publishes and not self.behind_a_string

    def withdraw(self, limit: float, quietly: bool = False) -> Future[Confirmation] | None:
        attempt = self._attempt
        if attempt is None:
            return None
        attempt.future.cancel()
        if not self._tried and attempt.effect is Effect.NONE:
            return None
        # The way that the attempt went, so that it can't be overtaken where nodes redirect.
        address = None if attempt.connection is None or attempt.connection.closed else attempt.connection.address
        # A server that refused the only attempt has nothing of ours, and would refuse the undo again and again.
        insist = self._tried or attempt.effect is not Effect.REJECTED
        return self._release(limit, (b"quietly",) if quietly else (), address, insist)

    def renew(self, ttl: float, count: int, limit: float) -> Future[Confirmation]:
        arguments = self.owner, ceil(ttl * 1000), count, self._usual_ms()
        request = Renewal(self.session.router, self.name, self.scripts.renew, self.keys.to_renew, arguments, limit)
        request.extends = ttl > 0
        if request.extends:
            request.patience = self._patience()
        return self.submit(request)

    def renew_with_others(self, ttl: float, count: int, hold: Renewable) -> bool:
        key, keys, script = self.keys.lock, self.keys.to_renew, self.scripts.renew
        if self._options.replicas or (lane := self.session.router.open_lane(key)) is None:
            return False
        connection = lane.connection
        if script.sha not in connection.known_scripts or connection.attachment(Turns).watched == key:
            return False
        if self._routine[1] != count or self._routine[2] != ttl:
            arguments = self.owner, ceil(ttl * 1000), count, self._usual_ms()
            command = pack_command((b"EVALSHA", script.sha, len(keys), *keys, *arguments))
            self._routine = command, count, ttl, self._patience()
        command, _, _, patience = self._routine
        if patience < connection.patience:
            connection.patience = patience
        connection.attachment(Renewals).add(lane, key, command, ttl, hold, self._options.replicas is None)
        return True

    def watch(self, ask: Callable[[], None]) -> None:
        if self._listener is None:
            self._listener = HolderListener(self.session.listeners, self.keys, self.owner, self._options.replicas, ask)

    def linger(self, deadline: float, fence: int) -> None:
        assert self._listener is not None
        self._listener.linger(self.name, deadline, fence)

    def unwatch(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        if self._downgrade is not None:
            self._downgrade.insist_until = 0

    def downgrade(self, limit: float) -> Future[Confirmation]:
        """It goes on after its caller has left, for as long as the hold lasts."""
        if self._downgrade is not None:
            self._downgrade.insist_until = 0
        script, arguments = self.scripts.downgrade, (self.owner, self.word)
        self._downgrade = Update(self.session.router, self.name, script, self.keys.to_release, arguments, limit)
        self._downgrade.insist_until = inf
        return self.submit(self._downgrade)

    def release(self, limit: float) -> Future[Confirmation]:
        successor = self._attempt and self._attempt.successor
        if self.min_hold_ms:
            return self._release(limit, (self.min_hold_ms,))
        if not successor or (line := self.session.runtime.lines.get(self.key)) is None or self.mode is READ:
            return self._release(limit, ())
        reply = self._release(limit, (), followed=True)
        line.wake(successor)  # that saves waiting for the message
        return reply

    def give_back(self, fence: int, limit: float) -> Future[Confirmation]:
        """Release a mutex so that, however late this arrives, it can't touch a later grant to the same owner."""
        return self._release(limit, (f"fence {fence}",))

    def release_for_holder(self, limit: float) -> Future[Confirmation]:
        """Release for a holder elsewhere, which would otherwise take its hold to have vanished."""
        return self._release(limit, (b"elsewhere",))

    def commit(self, writes: list[bytes]) -> Commit:
        limit = clock.now() + ANSWER_WITHIN
        request = Commit(
            self.session.router, self.name, self.scripts.renew, (self.keys.lock,), (self.owner, 0, 0), limit
        )
        request.owner, request.writes = self.owner, writes
        self.submit(request)
        return request

    def adopt_fence(self, fence: int, limit: float) -> Future[Confirmation]:
        """Make `fence`, which another server gave, this hold's."""
        return self.submit(
            Update(self.session.router, self.name, ADOPT_FENCE, self.keys.to_acquire[:3], (self.owner, fence), limit)
        )

    def drop_dibs(self, ticket: int, limit: float) -> Future[Confirmation]:
        keys = self.keys.lock, self.keys.dibs
        return self.submit(Update(self.session.router, self.name, self.scripts.drop_dibs, keys, (ticket,), limit))

    def _release(
        self,
        limit: float,
        manner: tuple[Word, ...],
        address: Address | None = None,
        insist: bool = True,
        followed: bool = False,
    ) -> Future[Confirmation]:
        if self.session.router.closed and not self.session.runtime.ended:  # a lost hold keeps no session open
            self.session = session_for(self.session.runtime, self.session.client)
        router, arguments = self.session.router, (self.owner, self.word, *manner)
        future: Future[Confirmation] = Uninterruptible(loop=router.loop)
        request = Release(router, self.name, self.scripts.release, self.keys.to_release, arguments, limit, future)
        request.followed = followed
        if insist:
            request.insist_until = self.insistence(limit)
        if router.topology.follows_late:

            def repeat() -> None:
                request.effect = Effect.REPEATED  # if it is still under way, this copy may leave it nothing to find
                self._release(clock.now() + GRACE, manner)

            router.topology.repeat_after_switch(repeat)
        return self.submit(request, address)

    def insistence(self, limit: float) -> float:
        """Until when an undo that gets no answer is worth sending."""
        return max(limit, clock.now() + min(self._options.lease, LONGEST_INSISTENCE))

    def _usual_ms(self) -> int:
        return max(ceil(self._options.lease * 1000), self.min_hold_ms)

    def _patience(self) -> float:
        """Leave time to try a new connection, should this one have died silently. But a slow link isn't a dead one."""
        quarter, round_trip = self._options.lease / 4, self._attempt.round_trip if self._attempt else 0
        least = LEAST_PATIENCE + bool(self._options.replicas) * replicas.WAIT_MS / 1000
        return max(least, quarter, 2 * min(round_trip, quarter))

    def submit(self, request: Request[T], address: Address | None = None) -> Future[T | LockUnavailableError]:
        request.replicas = self._options.replicas
        request.lease = self._options.lease
        self.session.router.submit(request, address)
        return request.future

    def _turn_channel(self) -> bytes:
        return self.keys.queue + b":" + self.session.id.encode()
