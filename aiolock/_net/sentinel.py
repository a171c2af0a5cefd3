"""Sentinel: follows the master that the best-informed Sentinel names.

After a manual failover the old master accepts writes for ten more seconds, so waiting for an error won't do.
Every Sentinel's announcement is heard, since the one that leads a failover is the last to tell.
"""

import asyncio
import copy
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

from redis.asyncio.connection import AbstractConnection
from redis.asyncio.sentinel import SentinelConnectionPool, SentinelManagedConnection

from .._base.background import Background
from .._base.errors import without_echo
from .connection import PATIENCE, Command, Connection
from .link import ClosedByUs, Reply
from .pacing import within
from .topology import Address, SingleServer
from .witness import Naming, SentinelWitness, naming_in

STRAGGLERS = 0.2  # how long the other Sentinels have, once there is an address to go on with
PING_AFTER_SWEEPS = 5
ANNOUNCED_WITHIN_SWEEPS = 3

SUBSCRIBE_REFUSED = (
    "Sentinel refuses a subscription to +switch-master (%s), so locks ask it each second, and follow a failover "
    "that much later: allow its user +subscribe and &+switch-master"
)


class _Opinion(NamedTuple):
    """What one Sentinel says. The greatest is the best informed."""

    epoch: int
    settled: bool  # the leader of a failover gives the new epoch with the old address until it has finished
    master: tuple[str, int]
    named: tuple[str, int]  # as the Sentinel has it, before the client's settings changed it
    replicas: int


class _Question(Command):
    """A command whose reply goes to a callback."""

    def __init__(self, on_reply: Callable[[Connection, Reply], None], *words: bytes) -> None:
        super().__init__(*words)
        self._on_reply = on_reply

    def answer(self, connection: Connection, reply: Reply) -> None:
        self._on_reply(connection, reply)


class SentinelMaster(SingleServer):
    """Asks and listens to every Sentinel, and calls `on_switch` when the master changes."""

    follows_late = True

    def __init__(
        self,
        background: Background,
        pool: SentinelConnectionPool,
        on_switch: Callable[[], None],
        warn: Callable[[str, str], None],
    ) -> None:
        super().__init__(background, pool)
        self._warn = warn
        self._background = background
        self._service: str = pool.service_name
        self._manager = pool.sentinel_manager
        self._sentinels = [SingleServer(background, each.connection_pool) for each in self._manager.sentinels]
        self.witness = SentinelWitness(background, self._sentinels, self._service, self._ask_soon)
        self._on_switch = on_switch
        self._known: _Opinion | None = None
        self._unreachable = False
        # These go by the Sentinel's index.
        self._listeners: dict[Address, Connection] = {}
        self._hearing: set[Address] = set()
        self._polled: dict[Address, object] = {}  # those that refuse a subscription, with what each last said
        self._to_ask: set[int] = set()
        self._asking: dict[int, asyncio.Task[None]] = {}
        self._answers: dict[int, _Opinion | Exception] = {}
        self._sweeps = 0
        self._releases: deque[tuple[int, Callable[[], object]]] = deque()  # each with the sweep count when it was sent

    async def connect(self, connection: AbstractConnection, address: Address) -> None:
        self._listen()
        pending = {self._ask_soon(index) for index in range(len(self._sentinels))}
        while pending and self._known is None:
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        if pending:
            await asyncio.wait(pending, timeout=STRAGGLERS)
        if self._known is None:
            trouble = next(iter(self._answers.values()), "no answer")
            not_found = self.library.asyncio.sentinel.MasterNotFoundError
            raise not_found(f"no Sentinel names a master for {self._service!r}: {trouble}")
        master = self._known.master
        await self._dial(master[0], partial(cast(SentinelManagedConnection, connection).connect_to, master))
        self._unreachable = False

    def failed(self, address: Address) -> None:
        self._unreachable = True

    def repeat_after_switch(self, release: Callable[[], object]) -> None:
        self._releases.append((self._sweeps, release))

    def sweep(self) -> None:
        self._sweeps += 1
        self.witness.sweep()
        while self._releases and self._releases[0][0] + ANNOUNCED_WITHIN_SWEEPS < self._sweeps:
            self._releases.popleft()
        self._listen()
        for index in range(len(self._sentinels)):
            in_touch = index in self._hearing or index in self._polled
            if not in_touch or not isinstance(self._answers.get(index), _Opinion):
                self._ask_soon(index)
            elif index in self._polled:
                self._listeners[index].send(_Question(self._compare, b"SENTINEL", b"MASTERS"))
        if self._sweeps % PING_AFTER_SWEEPS == 0:
            for listener in self._listeners.values():
                listener.send(Command(b"ping"))

    def close(self) -> None:
        super().close()
        self.witness.close()
        for sentinel in self._sentinels:
            sentinel.close()
        self._to_ask.clear()
        for task in self._asking.values():
            task.cancel()
        for listener in list(self._listeners.values()):
            listener.close(ClosedByUs("shutting down"))

    def _listen(self) -> None:
        for index, sentinel in enumerate(self._sentinels):
            if index not in self._listeners:
                listener = Connection(self._background, sentinel, index, self._listener_closed, self._heard)
                self._listeners[index] = listener
                listener.send(_Question(self._subscribed, b"subscribe", b"+switch-master"))

    def _subscribed(self, listener: Connection, reply: Reply) -> None:
        if isinstance(reply, Exception):
            self._polled[listener.address] = None
            self._warn(SUBSCRIBE_REFUSED, without_echo(reply))

    def _compare(self, listener: Connection, masters: Reply) -> None:
        """Asking in full takes a new connection, so that waits for news."""
        said = naming_in(masters, self._service)
        if said is None or said != self._polled[listener.address] or self._unreachable:
            self._polled[listener.address] = said
            self._ask_soon(cast(int, listener.address))

    def _listener_closed(self, listener: Connection, error: Exception) -> None:
        del self._listeners[listener.address]
        self._hearing.discard(listener.address)
        self._polled.pop(listener.address, None)

    def _heard(self, listener: Connection, reply: Reply) -> bool:
        if not isinstance(reply, list) or reply[:1] not in ([b"subscribe"], [b"message"]):
            return False
        self._hearing.add(listener.address)
        self._ask_soon(cast(int, listener.address))  # after subscribing too: an announcement may have been missed
        return bool(reply[0] == b"message")

    def _ask_soon(self, index: int) -> asyncio.Task[None]:
        """Each Sentinel has its own task, so that a slow one holds up no other."""
        self._to_ask.add(index)
        if index not in self._asking or self._asking[index].done():
            self._asking[index] = self._background.spawn(self._keep_asking(index), "sentinel")
        return self._asking[index]

    async def _keep_asking(self, index: int) -> None:
        while index in self._to_ask:
            self._to_ask.remove(index)
            self._answers[index] = await self._ask(self._sentinels[index])
            if opinions := [each for each in self._answers.values() if isinstance(each, _Opinion)]:
                self._adopt(max(opinions), by_majority=len(opinions) > len(self._sentinels) / 2)

    async def _ask(self, sentinel: SingleServer) -> _Opinion | Exception:
        connection: Any = sentinel.connection(sentinel.only_address, subscriber=True)  # for RESP2
        place = {key: getattr(connection, key, None) for key in ("host", "port")}  # errors show this: no password
        client = self.library.server(connection_pool=self.library.asyncio.ConnectionPool(protocol=2, **place))

        async def execute(*words: str, **options: object) -> Reply:  # a tracer may have patched the client's own
            await connection.send_command(*words)
            return await client.parse_response(connection, words[0], **options)

        client.execute_command = execute
        # redis-py's own discovery, so that the user's settings for it apply, but through this Sentinel alone.
        manager = copy.copy(self._manager)
        manager.sentinels = [client]

        async def ask() -> _Opinion:
            states: Reply = await client.sentinel_masters()
            master = await manager.discover_master(self._service)
            state = states[self._service]
            epoch = int(state.get("config-epoch", 0))  # Redis Enterprise's discovery service gives none
            settled, named = "failover_in_progress" not in state["flags"], (state["ip"], int(state["port"]))
            return _Opinion(epoch, settled, master, named, int(state.get("num-slaves", 0)))

        try:
            return await within(PATIENCE, sentinel.lookups.dial(place["host"], ask))
        except Exception as error:  # a reply of the wrong shape can raise anything
            return error
        finally:
            del client.execute_command  # a cycle
            await connection.disconnect(nowait=True)

    def _adopt(self, opinion: _Opinion, by_majority: bool) -> None:
        known = self._known
        # Epochs only fall when the Sentinels were set up anew.
        if known is None or opinion[:2] >= known[:2] or (self._unreachable and by_majority):
            self._known = opinion
            self.witness.master = Naming(opinion.epoch, opinion.settled, opinion.named)
            self.witness.replicas = max(self.witness.replicas, opinion.replicas)
            if known is not None and opinion.master != known.master:
                self._unreachable = False
                self._on_switch()
                releases, self._releases = self._releases, deque()
                for _, release in releases:
                    release()
