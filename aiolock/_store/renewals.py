"""The routine renewals of many holds, in one write and behind one WAIT."""

from math import inf

from .._base import clock
from .._core.claim import Renewable
from .._net.connection import Connection, Urgency
from .._net.lane import Lane
from .._net.link import Reply
from .._net.replication import Replication


class _Renewed:
    """Renewals of one TTL that the master has made, and that count once its healthy replicas have them."""

    def __init__(self, key: bytes, sent: float, ttl: float) -> None:
        self.key = key
        self.sent = sent
        self.lease = ttl
        self.limit = inf
        self.holds: list[Renewable] = []

    def settle(self, reply: Reply) -> None:
        now = clock.now()
        for hold in self.holds:
            hold.renewed(self.sent, self.lease, now)

    def repeat(self, cause: Exception) -> None:
        for hold in self.holds:
            hold.renew_alone()

    def fail(self, connection: Connection, error: Exception) -> None:
        self.repeat(error)


class Renewals:
    """A short cut that knows only success. Any other outcome is left to a request of the hold's own."""

    urgency = Urgency.AHEAD

    def __init__(self) -> None:
        self.key: bytes | None = None
        self.replies = 0
        self._commands: list[bytes] = []
        self._holds: list[tuple[Renewable, float, bool]] = []
        self._sent: float | None = None

    def add(self, lane: Lane, key: bytes, command: bytes, ttl: float, hold: Renewable, replicated: bool) -> None:
        self._commands.append(command)
        self._holds.append((hold, ttl, replicated))
        if self.key is None:
            if replicated and clock.now() >= lane.info_due:
                lane.ask_info(key)
            self.key = key
            lane.connection.send_soon(self)

    def pack(self, connection: Connection) -> bytes:
        connection.detach(Renewals)  # later ones go in the next
        self.replies, self._sent = len(self._holds), clock.now()
        return b"".join(self._commands)

    def answer(self, connection: Connection, reply: Reply) -> None:
        assert self._sent is not None and self.key is not None
        now = clock.now()
        by_ttl: dict[float, _Renewed] = {}
        for (hold, ttl, replicated), its_reply in zip(self._holds, reply if self.replies > 1 else [reply], strict=True):
            if its_reply != 1:
                hold.renew_alone()
            elif not replicated:
                hold.renewed(self._sent, ttl, now)
            else:
                if ttl not in by_ttl:
                    by_ttl[ttl] = _Renewed(self.key, self._sent, ttl)
                by_ttl[ttl].holds.append(hold)
        for renewed in by_ttl.values():
            connection.attachment(Replication).add(renewed, 1)

    def fail(self, connection: Connection, error: Exception) -> None:
        for hold, _, _ in self._holds:
            hold.renew_alone()
