"""The routine renewals of many holds, in one write and behind one WAIT."""

from collections.abc import Callable
from math import inf

from .._base import clock
from .._net.connection import Connection, Urgency
from .._net.lane import Lane
from .._net.link import Reply
from .._net.replication import Replication

Then = Callable[[float, float | None], None]  # gets the TTL, and when the renewal was sent or None if it didn't work


class _Renewed:
    """Renewals of one TTL that the master has made, and that count once its healthy replicas have them."""

    def __init__(self, key: bytes, sent: float, ttl: float) -> None:
        self.key = key
        self.sent = sent
        self.lease = ttl
        self.reply_by = inf
        self.thens: list[Then] = []

    def settle(self, reply: Reply) -> None:
        for then in self.thens:
            then(self.lease, self.sent)

    def repeat(self, cause: Exception) -> None:
        for then in self.thens:
            then(self.lease, None)

    def fail(self, connection: Connection, error: Exception) -> None:
        self.repeat(error)


class Renewals:
    """A short cut that knows only success. Any other outcome is left to a request of the hold's own."""

    urgency = Urgency.WITH_OTHERS

    def __init__(self) -> None:
        self.key: bytes | None = None
        self.replies = 0
        self._commands: list[bytes] = []
        self._holds: list[tuple[Then, float, bool]] = []
        self._sent: float | None = None

    def add(self, lane: Lane, key: bytes, command: bytes, ttl: float, then: Then, replicated: bool) -> None:
        self._commands.append(command)
        self._holds.append((then, ttl, replicated))
        if self.key is None:
            if replicated and clock.now() >= lane.info_due:
                lane.ask_info(key)
            self.key = key
            lane.connection.send(self)

    def pack(self, connection: Connection) -> bytes:
        connection.detach(Renewals)  # later ones go in the next
        self.replies, self._sent = len(self._holds), clock.now()
        return b"".join(self._commands)

    def answer(self, connection: Connection, reply: Reply) -> None:
        assert self._sent is not None and self.key is not None
        by_ttl: dict[float, _Renewed] = {}
        for (then, ttl, replicated), its_reply in zip(self._holds, reply if self.replies > 1 else [reply], strict=True):
            if its_reply != b"held":
                then(ttl, None)
            elif not replicated:
                then(ttl, self._sent)
            else:
                if ttl not in by_ttl:
                    by_ttl[ttl] = _Renewed(self.key, self._sent, ttl)
                by_ttl[ttl].thens.append(then)
        for renewed in by_ttl.values():
            connection.attachment(Replication).add(renewed, b"held")

    def fail(self, connection: Connection, error: Exception) -> None:
        for then, ttl, _ in self._holds:
            then(ttl, None)
