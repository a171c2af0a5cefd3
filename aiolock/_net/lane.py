"""A command connection, with the guards that depend on what INFO says of its server.

INFO is asked before the connection's first acquire. After that it goes just ahead of a write that finds the last answer
old, and so costs no round trip. A write that is answered when the last INFO is old all the same waits for a new one.
"""

import asyncio
from collections.abc import Callable
from math import inf

from .._base import clock
from .connection import Connection
from .refusals import remedy_for
from .replica_health import ReplicaHealth
from .replication import RETRY_REFUSED, Replication, WaitSupport, Witness
from .restarts import Gate, Runs
from .routed import Routed
from .server_info import Inquiry, ServerInfo

ASK_EVERY = 1.0
ASK_EVERY_IN_FLUX = 0.05  # while a replica is joining, or is left out
ROUND_TRIP = 0.25  # for how much longer an answer will do, for the writes that are under way

INFO_REFUSED = (
    "Redis refuses INFO (%s), so locks neither wait for replicas nor notice a server that has just started: "
    "a failover or a restart can let a second holder in"
)


class ServerMemory:
    """What is known of the server at one address, from one connection to the next."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self.runs = Runs()
        self.health = ReplicaHealth()
        self.wait = WaitSupport(warn)
        self.warn = warn


class Lane:
    """Starts requests on one connection, and keeps its knowledge of the server fresh for them."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        connection: Connection,
        memory: ServerMemory,
        witness: Witness | None,
        is_cluster: bool,
    ) -> None:
        self.connection = connection
        self.info_due = -inf
        self._memory = memory
        self._witness = witness
        self._inquiry = Inquiry(is_cluster, self._informed)
        self.gates: list[Callable[[Routed], bool]] = []  # each may keep a request, to start it later
        self._gate = Gate(loop, connection, self.gates)
        self.replication = Replication(loop, connection, witness, memory.wait, self.ask_info)
        connection.attach(self.replication)
        connection.attach(self)

    def start(self, request: Routed) -> None:
        if request.submitted >= self.info_due and (
            (request.replicated and request.replicas is None) or (request.acquires and not self._gate.open)
        ):
            self.ask_info(request.key)
        if not any(keeps(request) for keeps in self.gates):
            request.start(self.connection)

    def ask_info(self, key: bytes) -> None:
        self._inquiry.ask(self.connection, key)

    def ended(self, error: Exception) -> None:
        self._memory.runs.interrupted_at = clock.now()
        for write in self.replication.take_all():
            write.fail(self.connection, error)
        for request in self._gate.take_all():
            request.fail(self.connection, error)

    def _informed(self, info: ServerInfo | Exception, asked: float) -> None:
        if isinstance(info, Exception):
            self._script_refused(info)
            return
        memory, now = self._memory, clock.now()
        if memory.runs.observe(info):
            memory.health = ReplicaHealth()
        memory.health.observe(info, now)
        if self._witness is not None:
            self._witness.replicas = max(self._witness.replicas, len(info.replicas))
        usable = info.run_id is not None and now >= memory.wait.off_until
        if info.run_id is None:
            self.info_due = asked + RETRY_REFUSED
        elif usable and (info.is_replica or memory.health.may_grow(info)):
            self.info_due = asked + ASK_EVERY_IN_FLUX
        else:
            self.info_due = asked + ASK_EVERY
        good_until = self.info_due + ROUND_TRIP + min(now - asked, ASK_EVERY)  # or a slow link would ask for each write
        self.replication.informed(info, memory.health if usable else None, asked, good_until)
        if not self.connection.closed:
            self._gate.open_at(memory.runs.ready_at)
        if info.refusal is not None:  # last, since the application's log handlers may raise
            memory.warn(INFO_REFUSED, info.refusal)

    def _script_refused(self, error: Exception) -> None:
        """Redis didn't run the script at all, which says nothing of INFO."""
        self.info_due = -inf
        for write in self.replication.take_all():
            write.repeat(error)
        for request in self._gate.take_all():
            if remedy_for(error).passes:
                request.refused(self.connection, error)
            elif request.key == self._inquiry.last_key:  # it will get the refusal that is its own
                request.start(self.connection)
            else:
                self.start(request)
