"""What the replies of a claim's scripts mean. Each script's header gives its arguments and replies."""

from math import inf

from .._base import clock
from .._core.claim import GONE, Answer, Busy, Confirmed, Gone, Granted
from .._net.connection import Connection, Urgency
from .._net.link import Reply
from .._net.refusals import code_of
from .._net.request import Effect, Request
from .content import Content, Form
from .holders import holder_from, holder_in_words
from .session import Session

# How often a last try is repeated, by how sure a "busy" is. Clearing a queue of the dead can take many.
_REPEATS = {b"sure": 0, b"asked": 1, b"undecided": 100}
_HELD = {b"held": True, b"gone": False}
_RELEASED = Confirmed(-inf)  # no lease counts from it


class Attempt(Request[Answer]):
    """A script that replies as lua/answers.lua says."""

    acquires = replicated = True
    session: Session
    ticket = 0  # the waiter's place in the queue, as last heard
    found = Form.NOTHING  # what the key held, if the name was busy
    round_trip = 0.0
    successor: str | None = None  # after a grant: the next waiter, if it is one of ours

    def needs_replicas(self, reply: Reply) -> bool:
        return bool(reply[0] == b"granted")

    def read(self, reply: Reply) -> Answer:
        answer: Granted | Busy
        tag = reply[0]
        if tag == b"granted" and type(reply[1]) is int:
            self.round_trip = clock.now() - self.sent
            self.successor = reply[3].decode() if len(reply) > 3 else None
            answer = Granted(reply[1], self.sent, reply[2] == 1)
        elif tag == b"busy":
            answer = self._busy(*reply[1:])
        elif tag == b"conflict":
            return Content.read(reply[1]).conflict(self.name)
        else:
            raise ValueError(f"it is {reply!r:.100}")
        if answer.skipped:  # our turn came and we didn't hear of it
            self.session.subscriber.ping()
        return answer

    def _busy(self, *facts: Reply) -> Busy:
        word, expires_in, ticket, skipped, owner, description, how_sure, refused, publishes = facts
        self.ticket, self.found = ticket, Content.read(word).form
        if publishes >= 0:
            self.session.note_publishing(bool(publishes))
        if expires_in == -1:
            warning = "lock %r is held by a string with no TTL, which may never go away"
            self.session.runtime.warn_once(warning, self.name)
        look_in, holder = inf if expires_in < 0 else (expires_in + 2) / 1000, holder_from(owner, description)
        held_by = holder_in_words(self.found, holder)
        return Busy(self.name, look_in, ticket, bool(skipped), held_by, holder, bool(refused), _REPEATS[how_sure])


class Update(Request[Confirmed | Gone]):
    """A script that replies 'held' or 'gone'."""

    def read(self, reply: Reply) -> Confirmed | Gone:
        return Confirmed(self.sent) if _HELD[reply] else GONE


class Renewal(Update):
    """A run of lua/renew.lua."""

    urgency = Urgency.AHEAD

    def refused(self, connection: Connection, error: Exception) -> None:
        if code_of(error) == "TRYAGAIN" and self.drop_keys():  # a script with one key runs while its slot migrates
            self.router.route(self)
        else:
            super().refused(connection, error)


class Release(Update):
    """A script that ends a hold."""

    urgency = Urgency.AHEAD

    def read(self, reply: Reply) -> Confirmed | Gone:
        # A second copy finds nothing if the first one worked.
        return _RELEASED if _HELD[reply] or self.effect is Effect.REPEATED else GONE
