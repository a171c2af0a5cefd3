"""One acquisition on one server or shard."""

from asyncio import Future
from collections.abc import Callable
from functools import lru_cache, partial
from math import ceil
from typing import TypeVar

from .._base import clock
from .._base.errors import LockUnavailableError
from .._base.modes import MUTEX, READ, Mode
from .._base.options import Options
from .._core.claim import Answer, Confirmation, Key, Renewer
from .._core.cleanup import REPLY_TIME, Uninterruptible
from .._core.waiters import LocalWaiters
from .._net import replicas
from .._net.connection import Urgency, Words, pack_command
from .._net.request import Effect, Request, Script
from .._net.topology import Address
from .content import Form, word_of
from .keys import keys_of, redisson_channel
from .listening import HolderListener
from .renewals import Renewals
from .requests import Attempt, Release, Renewal
from .session import Session, session_for
from .wakeups import wakeups_of

T = TypeVar("T")

LONGEST_INSISTENCE = 30.0  # on a release that gets no answer
LEAST_PATIENCE = 0.3  # with a connection that owes a renewal
_REJECTED = Effect.REJECTED  # Python 3.11 is slow to find an enum's members


@lru_cache(maxsize=64)
def _milliseconds(seconds: float, least_ms: int) -> bytes:
    return b"%d" % max(ceil(seconds * 1000), least_ms)


class ServerClaim:
    """Gives the scripts their arguments, for one owner of one name. `who` is the holder's JSON."""

    _tried = False  # an earlier attempt may have left something in Redis
    _listener: HolderListener | None = None
    _routine = b"", 0, 0.0, 0.0  # a routine renewal, packed; its count, TTL and patience

    def __init__(self, session: Session, name: str, mode: Mode, options: Options, owner_id: str, who: bytes) -> None:
        self.session = session
        self.key: Key = ((session,), name)
        self.name = name
        self.mode = mode
        self.options = options
        self.owner_id = owner_id
        self.who = who
        self.shared = mode is not MUTEX
        self.keys = keys_of(name.encode(session.encoding), self.shared)
        self.subject = owner_id.encode(), word_of(mode)  # the first arguments of most scripts
        self.min_hold_ms = ceil(options.min_hold * 1000) if options.min_hold else 0
        self._scripts = session.scripts[self.shared]
        self._attempt: Attempt | None = None  # the latest

    def script(self, name: str, package: str | None) -> Script:
        return self.session.script(name, package, self.shared)

    def submit(self, request: Request[T]) -> Future[T | LockUnavailableError]:
        request.replicas, request.lease = self.options.replicas, self.options.lease
        self.session.router.submit(request)
        return request.future

    # Taking it

    def attempt(self, ttl: float, last: bool, reply_by: float, urgent: bool = False) -> Future[Answer]:
        session, options, ticket = self.session, self.options, 0
        if self._attempt is not None:
            ticket = self._drop_attempt().ticket
        subscriber, most = session.subscriber, options.max_waiters
        intent = b"T" if last else b"L" if subscriber.subscriptions and subscriber.hears(self._turn_channel()) else b"P"
        owner, mode = self.subject
        arguments: Words = owner, mode, _milliseconds(ttl, self.min_hold_ms), intent, b"%d" % ticket, self.who
        if most is not None or self.mode.resizable:
            arguments += b"" if most is None else b"%d" % most, b"%d" % self.mode.resizable
        attempt = Attempt(session.router, self.name, self._scripts.acquire, self.keys.all, arguments, reply_by)
        attempt.session, attempt.replicas, attempt.lease = session, options.replicas, options.lease
        if urgent:
            attempt.urgency = Urgency.AT_ONCE
        if ticket:  # it is queued, so it waits for Redis to come back, and then asks at once
            attempt.ticket, attempt.persist_until = ticket, reply_by - REPLY_TIME
        self._attempt = attempt
        session.router.submit(attempt)
        return attempt.future

    def _drop_attempt(self) -> Attempt:
        """Only the latest is looked after."""
        assert self._attempt is not None
        self._attempt.future.cancel()
        self._tried |= self._attempt.effect is not Effect.NONE
        return self._attempt

    @property
    def behind_a_string(self) -> bool:
        """Whether the holder is of a kind that announces no release."""
        return self._attempt is not None and self._attempt.found is Form.STRING

    def listen(self, waiters: LocalWaiters) -> bool:
        assert self._attempt is not None and self._attempt.connection is not None
        channels = [self.keys.queue, self._turn_channel()]
        wakeups = wakeups_of(waiters, self.session.subscriber)
        if self._attempt.found is Form.REDISSON:
            channels.append(redisson_channel(self.keys.lock))
        elif self._attempt.found in (Form.MUTEX, Form.NOTHING):  # or we would be taken for one of its waiters
            wakeups.unlisten(redisson_channel(self.keys.lock))
        confirmed = [wakeups.listen(self._attempt.connection.address, channel) for channel in channels]
        return all(confirmed) and self.session.publishes and not self.behind_a_string

    def withdraw(self, reply_by: float) -> Future[Confirmation] | None:
        attempt = self._attempt
        if attempt is None:
            return None
        attempt.future.cancel()
        if not self._tried and attempt.effect is Effect.NONE:
            return None
        # The way that the attempt went, so that it can't be overtaken where nodes redirect.
        address = None if attempt.connection is None or attempt.connection.closed else attempt.connection.address
        return self.release(reply_by, self._scripts.release, (), address)

    def _turn_channel(self) -> bytes:
        return self.keys.queue + b":" + self.session.id.encode()

    # Keeping it

    def renew(self, ttl: float, count: int, reply_by: float) -> Future[Confirmation]:
        arguments = self.renewal_arguments(ttl, count)
        request = Renewal(self.session.router, self.name, self._scripts.renew, self.keys.to_renew, arguments, reply_by)
        request.replicated = ttl > 0  # else it only records the number of entries
        if request.replicated:
            request.patience = self._patience()
        return self.submit(request)

    def renew_with_others(self, ttl: float, count: int, renewer: Renewer) -> bool:
        script, keys = self._scripts.renew, self.keys.to_renew
        lane = None if self.options.replicas else self.session.router.open_lane(keys[0])
        if lane is None or lane.gates or script.sha not in lane.connection.known_scripts:
            return False
        if self._routine[1] != count or self._routine[2] != ttl:
            words = b"EVALSHA", script.sha, b"%d" % len(keys), *keys, *self.renewal_arguments(ttl, count)
            self._routine = pack_command(words), count, ttl, self._patience()
        command, _, _, patience = self._routine
        if patience < lane.connection.patience:
            lane.connection.patience = patience
        lane.connection.attachment(Renewals).add(lane, keys[0], command, ttl, renewer, self.options.replicas is None)
        return True

    def renewal_arguments(self, ttl: float, count: int) -> Words:
        usual = _milliseconds(self.options.lease, self.min_hold_ms)
        return self.subject[0], _milliseconds(ttl, 0), b"%d" % count, usual

    def _patience(self) -> float:
        """Leave time to try a new connection, should this one have died silently. But a slow link isn't a dead one."""
        quarter, round_trip = self.options.lease / 4, self._attempt.round_trip if self._attempt else 0
        least = LEAST_PATIENCE + bool(self.options.replicas) * replicas.WAIT_MS / 1000
        return max(least, quarter, 2 * min(round_trip, quarter))

    def watch(self, ask: Callable[[], None]) -> None:
        if self._listener is None:
            self._listener = HolderListener(self.session.listeners, self.keys, self.subject[0], ask)

    def linger(self, deadline: float, fence: int) -> None:
        assert self._listener is not None
        self._tried = True  # a Redlock's holder is recorded even on a server that its attempt never reached
        self._listener.linger(self.name, deadline, fence, self.options.replicas)

    def unwatch(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None

    # Giving it up

    def release(
        self, reply_by: float, script: Script | None = None, arguments: Words = (), address: Address | None = None
    ) -> Future[Confirmation]:
        """Give up the grant, or end something else by `script`. It goes on whatever becomes of its caller."""
        if self.session.router.closed and not self.session.runtime.ended:  # a lost hold keeps no session open
            self.session = session_for(self.session.runtime, self.session.client)
        router, attempt, lease, waiters = self.session.router, self._attempt, self.options.lease, None
        if script is None:
            script = self._scripts.release
            if self.min_hold_ms:
                arguments = (b"%d" % self.min_hold_ms,)
            elif attempt and attempt.successor and self.mode is not READ:
                waiters = self.session.runtime.waiters.get(self.key)
        future: Future[Confirmation] = Uninterruptible(loop=router.loop)
        request = Release(router, self.name, script, self.keys.all, self.subject + arguments, reply_by, future)
        request.replicas = self.options.replicas
        if attempt is None or attempt.effect is not _REJECTED or self._tried:  # else Redis has nothing of ours
            expiry = request.submitted + (lease if lease < LONGEST_INSISTENCE else LONGEST_INSISTENCE)
            request.insist_until = expiry if expiry > reply_by else reply_by
        if router.topology.follows_late:
            router.topology.repeat_after_switch(partial(self._release_again, request, script, arguments))
        if waiters is not None:
            request.urgency = Urgency.WITH_OTHERS
        router.submit(request, address)
        if waiters is not None and attempt and attempt.successor:
            waiters.wake(attempt.successor)  # its attempt goes in the same write, which saves waiting for the message
        return future

    def _release_again(self, earlier: Release, script: Script, arguments: Words) -> None:
        earlier.effect = Effect.REPEATED  # if it is still under way, this copy may leave it nothing to find
        self.release(clock.now() + REPLY_TIME, script, arguments)
