"""Writes that count only once a given number of replicas have them. They have a connection of their own."""

from typing import Protocol

from .._base.errors import Unacknowledged
from .connection import Connection, Urgency, pack_command
from .link import Reply
from .refusals import remedy_for

WAIT_MS = 500


class StrictWrite(Protocol):
    """One that fails if it has too few replicas."""

    def settle(self, reply: Reply) -> None: ...

    def abort(self, cause: Exception) -> None: ...

    def fail(self, connection: Connection, error: Exception) -> None: ...


class Acknowledgements:
    """A connection's one WAIT in flight. Several would add up their timeouts, and each covers only its connection."""

    replies = 1
    key = None
    urgency = Urgency.AHEAD

    def __init__(self) -> None:
        self._covered: list[tuple[StrictWrite, Reply]] = []
        self._needed = 0

    def add(self, connection: Connection, write: StrictWrite, reply: Reply, needed: int) -> None:
        self._needed = needed
        # Replies come in order, so a WAIT that is still unanswered runs after this write.
        self._covered.append((write, reply))
        if len(self._covered) == 1:
            connection.send(self)

    def pack(self, connection: Connection) -> bytes:
        return pack_command((b"WAIT", b"%d" % self._needed, b"%d" % WAIT_MS))

    def answer(self, connection: Connection, reply: Reply) -> None:
        if isinstance(reply, Exception) and remedy_for(reply).ends_connection:
            connection.close(reply)
            self.fail(connection, reply)
            return
        covered, self._covered = self._covered, []
        for write, its_reply in covered:
            if not isinstance(reply, int):
                write.abort(Unacknowledged(f"replicas={self._needed} needs WAIT, which Redis refuses: {reply}"))
            elif reply < self._needed:
                write.abort(Unacknowledged(f"only {reply} of {self._needed} replicas acknowledged in {WAIT_MS} ms"))
            else:
                write.settle(its_reply)

    def fail(self, connection: Connection, error: Exception) -> None:
        for write, _ in self._covered:
            write.fail(connection, error)
