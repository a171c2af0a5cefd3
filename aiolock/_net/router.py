"""Gets each request to its server, and bounds the wait for its reply."""

from collections.abc import Callable

from .._base import clock
from .._base.background import Background
from .connection import Command, Connection, State
from .lane import Lane, ServerMemory
from .link import ClosedByUs
from .pacing import Ticker, backoff
from .replication import Witness
from .routed import LONGEST_PAUSE, Routed
from .topology import Address, Topology


class Router:
    """Keeps the command connections of one topology, and the requests that are still open on them."""

    def __init__(
        self,
        background: Background,
        topology: Topology,
        witness: Witness | None,
        on_broken: Callable[[Address], None],
        warn: Callable[[str, str], None],
    ) -> None:
        self.loop = background.loop
        self.topology = topology
        self.open: dict[Routed, None] = {}
        self.used = True  # since the last sweep
        self._background = background
        # By address and `replicas`: a long WAIT blocks its connection, so only locks that need the same one share that.
        self._lanes: dict[tuple[Address, int], Lane] = {}
        self._memories: dict[Address, ServerMemory] = {}
        self._witness = witness
        self._warn = warn
        self._failures: dict[Address, tuple[int, float]] = {}  # connections in a row that served nothing; the last
        self._on_broken = on_broken
        # One coarse timer serves every request: a timer for each request costs more than sending it.
        self._ticker = Ticker(self.loop, self._tick)
        self.closed = False

    def submit(self, request: Routed, address: Address | None = None) -> None:
        if self.closed:
            request.abort(ClosedByUs("the connection is closed"))
            return
        way = address or self.topology.only_address or self.topology.locate(request.key), request.replicas or 0
        lane = self._lanes.get(way) or self._connect(way)
        connection = lane.connection
        if request.patience < connection.patience:
            connection.patience = request.patience
        if lane.gates or request.takes_turns or request.submitted >= lane.info_due:
            lane.start(request)
        else:
            connection.send(request)
        self.used = True  # after the write, so that Redis works meanwhile
        self.open[request] = None
        if not self._ticker.running:
            self._ticker.start()

    def route(self, request: Routed, address: Address | None = None) -> None:
        """Submit it again, if it is still wanted."""
        if request.wanted():
            self.submit(request, address)

    def open_lane(self, key: bytes) -> Lane | None:
        """The one that a request for `key` without a number of replicas would go to, if it is open."""
        self.used = True
        lane = self._lanes.get((self.topology.locate(key), 0))
        return lane if lane is not None and lane.connection.state is State.OPEN else None

    def send_to_all(self, *words: bytes) -> None:
        for lane in self._lanes.values():
            lane.connection.send(Command(*words))

    def run_id(self, key: bytes) -> str | None:
        """That of the key's server, once an acquire has been sent there, unless it won't tell."""
        memory = self._memories.get(self.topology.locate(key))
        return None if memory is None else memory.runs.run_id

    def disconnect(self, why: str) -> None:
        """Close every connection. Unanswered requests are sent again, on new ones."""
        for lane in list(self._lanes.values()):
            lane.connection.close(ClosedByUs(why))

    def close(self) -> None:
        self.closed = True
        self._ticker.stop()
        self.disconnect("shutting down")
        for request in list(self.open):
            self.route(request)

    def _connect(self, way: tuple[Address, int]) -> Lane:
        """However many requests fail and come back, they wait in one connection, which backs off for all."""
        address = way[0]
        failures, failed_at = self._failures.get(address, (0, 0))
        delay = max(0, failed_at + backoff(failures - 2, LONGEST_PAUSE) - clock.now()) if failures > 2 else 0
        connection = Connection(self._background, self.topology, address, self._ended, delay=delay)
        memory = self._memories.setdefault(address, ServerMemory(self._warn))
        self._lanes[way] = Lane(self.loop, connection, memory, self._witness, self.topology.is_cluster)
        return self._lanes[way]

    def _ended(self, connection: Connection, error: Exception) -> None:
        address = connection.address
        lane = self._lanes.pop(next(way for way, each in self._lanes.items() if each.connection is connection))
        if connection.served or isinstance(error, ClosedByUs):
            self._failures.pop(address, None)
        else:
            self._failures[address] = self._failures.get(address, (0, 0))[0] + 1, clock.now()
        if not isinstance(error, ClosedByUs):
            self.topology.failed(address)
            if connection.state is State.CLOSED:
                self._on_broken(address)
        lane.ended(error)

    def _tick(self, heard: float, missed: float) -> bool:
        now = clock.now()
        crowded = any(lane.connection.catching_up for lane in self._lanes.values())
        for request in list(self.open):
            if crowded and not request.sent:
                request.reply_by += heard
            if missed:  # time in which we weren't listening is not held against Redis
                request.reply_by += min(missed, now - request.submitted)
            if request.reply_by <= now:
                request.time_out()
            if not request.wanted():
                self.open.pop(request, None)
        return bool(self.open)
