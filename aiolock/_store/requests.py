"""What the replies of a claim's scripts mean. Each script's header gives its arguments and replies."""

from math import inf

from .._base import clock
from .._base.errors import LockError
from .._core.claim import Busy, Granted
from .._net.connection import Connection, Urgency
from .._net.link import Reply
from .._net.refusals import code_of
from .._net.request import Effect, Request
from .commit import Turns
from .content import Content, Form
from .holders import holder_from, holder_in_words
from .session import Session

Answer = Granted | Busy | LockError  # to an attempt
SWEEPS = 100  # how often a last try is repeated while Redis clears the queue of the dead


class Attempt(Request[Answer]):
    """A run of lua/acquire.lua."""

    acquires = replicated = True
    session: Session
    ticket = 0  # the waiter's place in the queue, as last heard
    found = Form.NOTHING  # what the key held, if the name was busy
    round_trip = 0.0
    successor: str | None = None  # after a grant: the next waiter, if it is one of ours

    def needs_replicas(self, reply: Reply) -> bool:
        return isinstance(reply, int) or len(reply) == 2

    def read(self, reply: Reply) -> Answer:
        answer: Granted | Busy
        if not isinstance(reply, int) and len(reply) == 2:
            reply, self.successor = reply[0], reply[1].decode()
        if isinstance(reply, int):
            self.round_trip = clock.now() - self.sent
            answer = Granted(fence_from(abs(reply)), self.sent, skipped=reply < 0)
        elif len(reply) == 1:
            return Content.read(reply[0]).conflict(self.name)
        else:
            answer = self._busy(reply)
        if answer.skipped:  # our turn came and we didn't hear of it
            self.session.subscriber.ping()
        return answer

    def _busy(self, reply: Reply) -> Busy:
        word, expires_in, ticket, skipped, owner, description, undecided, refused, announced = reply
        if announced >= 0:
            self.session.note_publishing(bool(announced))
        self.ticket, self.found = ticket, Content.read(word).form
        if expires_in == -1:
            self.session.runtime.warn_once(
                "lock %r is held by a string with no TTL, which may never go away", self.name
            )
        look_in = inf if expires_in < 0 else (expires_in + 2) / 1000
        holder, repeats = holder_from(owner, description), (0, SWEEPS, 1)[undecided]
        held_by = holder_in_words(self.found, holder)
        return Busy(self.name, look_in, ticket, bool(skipped), held_by, holder, bool(refused), repeats)


class Update(Request[float | None]):
    """A script that replies 1 if the hold is still there, and 0 if it is gone."""

    def read(self, reply: Reply) -> float | None:
        return self.sent if _flag(reply) else None


class Renewal(Update):
    """A run of lua/mutex_renew.lua or lua/shared_renew.lua."""

    urgency = Urgency.AHEAD
    replicated = True
    extends = True  # else it only records the number of entries

    def needs_replicas(self, reply: Reply) -> bool:
        return self.extends and bool(reply)

    def start(self, connection: Connection) -> None:
        if not connection.attachment(Turns).hold_back(self):
            connection.send(self)

    def refused(self, connection: Connection, error: Exception) -> None:
        if code_of(error) == "TRYAGAIN" and self.drop_keys():  # a script with one key runs while its slot migrates
            self.router.route(self)
        else:
            super().refused(connection, error)


class Release(Request[float | None]):
    """A run of lua/release.lua."""

    urgency = Urgency.AHEAD
    followed = False  # by the next waiter's attempt, which should be in the same write

    def start(self, connection: Connection) -> None:
        (connection.send_soon if self.followed else connection.send)(self)

    def read(self, reply: Reply) -> float | None:
        # A second copy finds nothing if the first one worked.
        return self.sent if _flag(reply) or self.effect is Effect.REPEATED else None


class Identification(Request[None]):
    """A run of lua/identify.lua."""

    session: Session

    def read(self, reply: Reply) -> None:
        self.session.server_id = reply


def fence_from(reply: Reply) -> int:
    if not isinstance(reply, int) or reply < 1_000_000:  # a fence is a time in microseconds
        raise ValueError(f"it is {reply!r:.100}, which is no fence")
    return reply


def _flag(reply: Reply) -> bool:
    if reply not in (0, 1):  # such as QUEUED, which confirms nothing
        raise ValueError(f"it is {reply!r:.100}")
    return bool(reply)
