"""One private, pipelined connection. Callers never touch the socket, so cancelling one tears no command."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol, TypeVar, cast

import hiredis

from .._base.background import Background
from .link import ClosedByUs, Link, Reply, failure_of, take_over
from .pacing import TICK, Ticker
from .refusals import Remedy, remedy_for
from .topology import Address, Topology

T = TypeVar("T")
Words = tuple[bytes, ...]

BATCH = 50  # a longer burst goes out in parts, so that Redis works on one while we prepare the next
WINDOW = 512  # with so many replies owed, only urgent exchanges are written
PATIENCE = 3.0  # silence after which a connection that owes a reply is given up
DOUBT_AFTER = 1.05  # silence after which a second connection asks whether the server is silent too

# It must get only bytes: it crashes if a signal handler raises while it converts a number.
pack_command = cast(Callable[[Words], bytes], hiredis.pack_command)


class Urgency(Enum):
    """Where an exchange goes among those that are not yet written."""

    BEHIND = auto()  # it waits while many replies are owed, so that a crowd can't fill the way to the server
    AHEAD = auto()
    AT_ONCE = auto()  # ahead, and not kept for company
    WITH_OTHERS = auto()  # ahead, and kept for those that are about to join it


# Python 3.11 is slow to find an enum's members.
_BEHIND, _AT_ONCE, _WITH_OTHERS = Urgency.BEHIND, Urgency.AT_ONCE, Urgency.WITH_OTHERS


class Exchange(Protocol):
    """One or more commands that are written together."""

    replies: int
    urgency: Urgency

    @property
    def key(self) -> bytes | None:
        """What it works on, if Redis should answer it at once."""

    def pack(self, connection: Connection) -> bytes | None:
        """What to write, or None if it is no longer wanted."""

    def answer(self, connection: Connection, reply: Reply) -> None:
        """Take the reply, or the list of them. An error reply is an exception."""

    def fail(self, connection: Connection, error: Exception) -> None:
        """The connection ended first."""


class Command:
    """A command whose reply only shows that the connection lives."""

    replies = 1
    key = None
    urgency = Urgency.AHEAD

    def __init__(self, *words: bytes) -> None:
        self.words = words

    def pack(self, connection: Connection) -> bytes:
        return pack_command(self.words)

    def answer(self, connection: Connection, reply: Reply) -> None:
        pass

    def fail(self, connection: Connection, error: Exception) -> None:
        pass


class _Scouting(Command):
    """Does as little as a script can, by the same way and under the same pauses as the script that is unanswered."""

    def __init__(self, key: bytes, on_success: Callable[[], None]) -> None:
        super().__init__(b"EVAL", b"return 1", b"1", key)
        self._on_success = on_success

    def answer(self, connection: Connection, reply: Reply) -> None:
        if reply == 1:
            self._on_success()


class State(Enum):
    """A connection's life. It never goes back: its owner makes another."""

    CONNECTING = auto()
    OPEN = auto()
    CLOSED = auto()
    UNREACHED = auto()  # it ended before it was open


class Connection:
    """Writes exchanges in order, pairs them with their replies, and gives up on a server that stays silent.

    A subscriber's has `on_push`, which sees each reply first and returns whether it was a message.
    """

    def __init__(
        self,
        background: Background,
        topology: Topology,
        address: Address,
        on_close: Callable[[Connection, Exception], None],
        on_push: Callable[[Connection, Reply], bool] | None = None,
        delay: float = 0,  # before it connects
    ) -> None:
        self.address = address
        self.state = State.CONNECTING
        self.delay = delay
        self.remedy = Remedy.GIVE_UP  # for the error reply that ended it, if one did
        self.served = False  # the server has answered with something other than an error
        self.unreplicated_until = 0.0  # until then, its server is known to have no replica to wait for
        self.patience = PATIENCE
        self.known_scripts: set[bytes] = set()
        self.pending: deque[Exchange] = deque()  # written, and not yet answered
        self._outbox: deque[Exchange] = deque()
        self._backlog: deque[Exchange] = deque()  # the outbox of those that go behind
        self._parts: list[Reply] = []  # the replies so far of an exchange that has several
        self._attachments: dict[type, object] = {}
        self._background = background
        self._on_close = on_close
        self._on_push = on_push
        self._link: Link | None = None
        self._batch: asyncio.Handle | None = None
        self._topology = topology
        self._ticker = Ticker(background.loop, self._tick)
        self._silence = -delay
        self._scout: Connection | None = None
        self._connecting = background.spawn(self._connect(topology), "connection")
        self._connecting.add_done_callback(self._connected)

    @property
    def closed(self) -> bool:
        return self.state is State.CLOSED or self.state is State.UNREACHED

    def attachment(self, kind: type[T]) -> T:
        """This connection's one instance of `kind`, for exchanges that must share state on it."""
        if kind not in self._attachments:
            self._attachments[kind] = kind()
        return cast(T, self._attachments[kind])

    def attach(self, instance: object) -> None:
        self._attachments[type(instance)] = instance

    def detach(self, kind: type) -> None:
        self._attachments.pop(kind, None)

    @property
    def catching_up(self) -> bool:
        """Whether exchanges are held back by our own crowd, while the server answers."""
        return bool(self._backlog) and self.state is State.OPEN and self._silence < 2 * TICK

    def send(self, exchange: Exchange) -> None:
        """Write `exchange` at once if the connection is idle, else with others at the loop's next iteration."""
        urgency = exchange.urgency
        queue = self._backlog if urgency is _BEHIND else self._outbox
        queue.append(exchange)
        if urgency is _AT_ONCE or ((not self.pending or len(queue) >= BATCH) and urgency is not _WITH_OTHERS):
            self.flush()
        elif self._batch is None:
            self._flush_soon()
        if not self._ticker.running:
            self._ticker.start()

    def flush(self) -> None:
        link, outbox, backlog, pending = self._link, self._outbox, self._backlog, self.pending
        if link is None or not (outbox or (backlog and len(pending) < WINDOW)) or link.full or link.is_closing():
            return
        self._link = None  # packing may send more, which must not be written ahead of what is packed already
        packed = []
        try:
            while queue := outbox or (len(pending) < WINDOW and backlog):
                exchange = queue.popleft()
                if data := exchange.pack(self):
                    packed.append(data)
                    pending.append(exchange)
        finally:
            self._link = link
            link.write(b"".join(packed))  # whatever happened: replies are paired with what is pending

    def receive(self, reply: Reply) -> None:
        if self._link is None:
            return
        if not isinstance(reply, Exception):
            self.served = True
        elif (self._on_push is not None or not self.pending) and remedy_for(reply).ends_connection:
            self.close(reply)
            return
        if self._on_push is not None and self._on_push(self, reply):
            return
        if not (pending := self.pending):
            self.close(ConnectionResetError(f"Redis sent a reply that nothing asked for: {reply!r:.100}"))
            return
        self._silence = 0
        if self._scout is not None:
            self._recall_scout()
        if pending[0].replies > 1:
            self._parts.append(reply)
            if len(self._parts) < pending[0].replies:
                return
            reply, self._parts = self._parts, []
        exchange = pending.popleft()
        if self._backlog:
            self._flush_soon()
        elif not pending and not self._outbox:
            self.patience = PATIENCE
        exchange.answer(self, reply)

    def close(self, error: Exception) -> None:
        if self.closed:
            return
        self.state = State.CLOSED if self.state is State.OPEN else State.UNREACHED
        self.remedy = remedy_for(error)
        self._ticker.stop()
        self._recall_scout()
        self._connecting.cancel()
        link, self._link = self._link, None
        if link is not None:
            link.close()
        self._on_close(self, error)
        unanswered = [*self.pending, *self._outbox, *self._backlog]
        self.pending.clear()
        self._outbox.clear()
        self._backlog.clear()
        for exchange in unanswered:
            exchange.fail(self, error)

    async def _connect(self, topology: Topology) -> None:
        if self.delay:
            await asyncio.sleep(self.delay)
        theirs = topology.connection(self.address, subscriber=self._on_push is not None)
        try:
            await topology.connect(theirs, self.address)
            if not theirs.is_connected or self.closed:
                raise ConnectionResetError("the connection was closed")
        except BaseException:
            if theirs.is_connected:
                take_over(theirs, self, self._background).close()
            raise
        self._link = take_over(theirs, self, self._background)
        self.state = State.OPEN
        self._silence = 0
        self.flush()

    def _connected(self, task: asyncio.Task[None]) -> None:
        if (error := failure_of(task)) and self.state is State.CONNECTING:
            self.close(error)

    def _flush_soon(self) -> None:
        if self._batch is None:
            self._batch = self._background.loop.call_soon(self._flush_batch)

    def _flush_batch(self) -> None:
        self._batch = None
        self.flush()

    def _tick(self, heard: float, missed: float) -> bool:
        if not (self.pending or self._outbox or self._backlog):
            self._silence = 0
        elif self._silence >= self.patience:
            self.close(TimeoutError(f"no answer for {self.patience:.1f} s"))
        else:
            self._silence += heard
            doubted = self._silence >= DOUBT_AFTER and self._scout is None and self._link and not self._link.full
            if doubted and self.pending and (key := self.pending[0].key):  # a long upload is no silence
                self._scout = Connection(self._background, self._topology, self.address, lambda *_: None)
                self._scout.send(_Scouting(key, self._overtaken))
            return True
        return False

    def _overtaken(self) -> None:
        """The server answers, so this connection has died unnoticed, unless its reply is just behind."""
        self._background.loop.call_later(TICK / 2, self._give_up_if_silent, self._scout)

    def _give_up_if_silent(self, scout: Connection | None) -> None:
        if scout is not None and scout is self._scout:
            self.close(TimeoutError("no answer, though a new connection gets one"))

    def _recall_scout(self) -> None:
        scout, self._scout = self._scout, None
        if scout is not None:
            scout.close(ClosedByUs("no longer needed"))
