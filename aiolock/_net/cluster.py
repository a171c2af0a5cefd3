"""Redis Cluster: redis-py's slot map to begin with, corrected by the redirects that we get."""

from functools import lru_cache
from typing import cast
from weakref import WeakKeyDictionary

from redis.asyncio import RedisCluster
from redis.asyncio.connection import AbstractConnection
from redis.crc import key_slot

from .._base.background import Background
from .refusals import code_of
from .settings import private_settings, without_own_hook
from .topology import Address, Topology
from .twins import original_nodes

Node = tuple[str, int]

_slot_of = lru_cache(maxsize=512)(key_slot)  # every request asks, and most for a key that another just had

# Outlives sessions: else a client that locks now and then would begin at the same silent node each time.
_failed_nodes: WeakKeyDictionary[RedisCluster, set[Address]] = WeakKeyDictionary()


class Cluster(Topology):
    """Sends each key to the master of its slot."""

    is_cluster = True
    only_address = None

    def __init__(self, background: Background, client: RedisCluster) -> None:
        super().__init__(background, client)
        self._client = client
        self._slots: dict[int, Address] = {}
        self._nodes: dict[Address, None] = {}  # every node heard of; the last to fail comes last
        self._failed = _failed_nodes.setdefault(client, set())
        self._mapped = False
        self._learn_nodes()

    def locate(self, key: bytes) -> Address:
        slot = _slot_of(key)
        if slot not in self._slots:
            try:
                node = self._client.get_node_from_key(cast(str, key))
            except self.library.errors.SlotNotCoveredError:
                node = None
            if node is None or not node.host or (node.host, int(node.port)) in self._failed:
                return min(self._nodes, key=self._failed.__contains__)  # any node knows the way
            self._slots[slot] = node.host, int(node.port)
        return self._slots[slot]

    def connection(self, address: Address, subscriber: bool) -> AbstractConnection:
        settings = private_settings(self.library, without_own_hook(self._client, self.settings), subscriber)
        for not_ours in ("max_connections", "response_callbacks"):
            settings.pop(not_ours, None)
        settings["host"], settings["port"] = cast(Node, address)
        return cast(AbstractConnection, settings.pop("connection_class")(**settings))

    async def connect(self, connection: AbstractConnection, address: Address) -> None:
        await super().connect(connection, address)
        self._failed.discard(address)
        if not self._mapped and not self._client.get_nodes():
            await self._read_map(connection, address)
        self._mapped = True
        self._learn_nodes()

    def redirected(self, error: Exception, source: Address) -> Address:
        *_, slot, target = str(error).split()
        host, _, port = target.rpartition(":")
        address = self._node(host, port, source)
        self._nodes.setdefault(address)
        if code_of(error) == "MOVED":
            self._slots[int(slot)] = address
            self.moves += 1
        return address

    def failed(self, address: Address) -> None:
        self._failed.add(address)
        self._slots = {slot: owner for slot, owner in self._slots.items() if owner != address}
        self._learn_nodes()
        self._nodes[address] = self._nodes.pop(address, None)

    async def _read_map(self, connection: AbstractConnection, source: Address) -> None:
        # For a client that has run no command yet. Its initialize() could race with the application's aclose().
        await connection.send_command("CLUSTER", "SLOTS")
        for first, last, *shard in await connection.read_response():
            nodes = [self._node((host or b"").decode(), port, source) for host, port, *_ in shard]
            self._nodes.update(dict.fromkeys(nodes))
            self._slots.update(dict.fromkeys(range(first, last + 1), nodes[0]))

    def _node(self, host: str, port: str | int, source: Address) -> Node:
        """A node that can't know how clients reach the others names no host: they are on its own."""
        known = host not in ("", "?")
        return self._client.nodes_manager.remap_host_port(host if known else cast(Node, source)[0], int(port))

    def _learn_nodes(self) -> None:
        client = self._client
        known = *client.get_primaries(), *client.get_nodes(), *original_nodes(client)
        for node in (*known, *client.nodes_manager.startup_nodes.values()):
            if node.host:
                self._nodes.setdefault((node.host, int(node.port)))
        self.tries = Topology.tries + len(self._nodes)
