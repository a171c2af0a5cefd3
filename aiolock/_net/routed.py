"""What a router and its lanes know of a request."""

from abc import ABC, abstractmethod

from .connection import PATIENCE, Connection, Urgency
from .link import Reply

LONGEST_PAUSE = 0.25  # between tries that somebody waits for


class Routed(ABC):
    """Something to send to the server of `key`."""

    key: bytes
    replies: int
    submitted: float
    reply_by: float
    sent: float  # the time just before its latest copy was written, or 0
    acquires = False  # it may take a name that looks free, so a server that has just started must wait
    takes_turns = False  # its `start` may do more than send it
    replicated = False  # some of its replies count only once replicas have what it wrote
    replicas: int | None  # how many; None: the healthy ones
    insist_until = 0.0  # until then it goes on trying after its caller has left
    urgency = Urgency.BEHIND
    patience = PATIENCE

    @abstractmethod
    def wanted(self) -> bool: ...

    @abstractmethod
    def awaited(self) -> bool: ...

    @abstractmethod
    def start(self, connection: Connection) -> None: ...

    @abstractmethod
    def refused(self, connection: Connection, error: Exception) -> None: ...

    @abstractmethod
    def pack(self, connection: Connection) -> bytes | None: ...

    @abstractmethod
    def answer(self, connection: Connection, reply: Reply) -> None: ...

    @abstractmethod
    def fail(self, connection: Connection, error: Exception) -> None: ...

    @abstractmethod
    def abort(self, cause: Exception) -> None: ...

    @abstractmethod
    def time_out(self) -> None: ...
