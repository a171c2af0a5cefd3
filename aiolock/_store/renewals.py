"""The routine renewals of many holds, in one write and behind one WAIT."""

from math import inf

from .._base import clock
from .._core.claim import Renewer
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
        self.reply_by = inf
        self.renewers: list[Renewer] = []

    def settle(self, reply: Reply) -> None:
        for renewer in self.renewers:
            renewer.renewed_with_others(self.lease, self.sent)

    def repeat(self, cause: Exception) -> None:
        for renewer in self.renewers:
            renewer.renewed_with_others(self.lease, None)

    def fail(self, connection: Connection, error: Exception) -> None:
        self.repeat(error)


class Renewals:
    """A short cut that knows only success. Any other outcome is left to a request of the hold's own.

    It makes no object for a renewal. Thousands in flight would set the garbage collector off, which stalls the loop.
    """

    urgency = Urgency.WITH_OTHERS

    def __init__(self) -> None:
        self.key: bytes | None = None
        self.replies = 0
        self._commands: list[bytes] = []
        self._renewers: list[Renewer] = []
        self._ttls: list[float] = []
        self._replicated: list[bool] = []
        self._sent: float | None = None

    def add(self, lane: Lane, key: bytes, command: bytes, ttl: float, renewer: Renewer, replicated: bool) -> None:
        self._commands.append(command)
        self._renewers.append(renewer)
        self._ttls.append(ttl)
        self._replicated.append(replicated)
        if self.key is None:
            if replicated and clock.now() >= lane.info_due:
                lane.ask_info(key)
            self.key = key
            lane.connection.send(self)

    def pack(self, connection: Connection) -> bytes:
        connection.detach(Renewals)  # later ones go in the next
        self.replies, self._sent = len(self._commands), clock.now()
        return b"".join(self._commands)

    def answer(self, connection: Connection, reply: Reply) -> None:
        assert self._sent is not None and self.key is not None
        by_ttl: dict[float, _Renewed] = {}
        replies = reply if self.replies > 1 else [reply]
        for renewer, ttl, replicated, its_reply in zip(
            self._renewers, self._ttls, self._replicated, replies, strict=True
        ):
            if its_reply != b"held":
                renewer.renewed_with_others(ttl, None)
            elif not replicated:
                renewer.renewed_with_others(ttl, self._sent)
            else:
                if ttl not in by_ttl:
                    by_ttl[ttl] = _Renewed(self.key, self._sent, ttl)
                by_ttl[ttl].renewers.append(renewer)
        for renewed in by_ttl.values():
            connection.attachment(Replication).add(renewed, b"held")

    def fail(self, connection: Connection, error: Exception) -> None:
        for renewer, ttl in zip(self._renewers, self._ttls, strict=True):
            renewer.renewed_with_others(ttl, None)
