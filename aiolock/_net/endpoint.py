"""All of the I/O for the clients of one event loop that have the same settings."""

from collections.abc import Callable, Sequence
from typing import Any

from .._base.background import Background
from .cluster import Cluster
from .libraries import Client, is_cluster, is_sentinel_pool
from .logins import TokenWatch
from .router import Router
from .sentinel import SentinelMaster
from .settings import destination, discovery, pool_of
from .subscriber import Subscriber
from .topology import SingleServer, Topology


class Endpoint:
    """Chooses a client's topology, and keeps the router and the subscriber that reach it."""

    def __init__(self, background: Background, client: Client, warn_once: Callable[[str, str], None]) -> None:
        self.topology: Topology
        witness = None
        pool = pool_of(client)
        if is_cluster(client):
            self.topology = Cluster(background, pool)
        elif is_sentinel_pool(pool):
            self.topology = SentinelMaster(background, pool, self.follow_master, warn_once)
            witness = self.topology.witness
        else:
            self.topology = SingleServer(background, pool)
        self.subscriber = Subscriber(background, self.topology)
        self.router = Router(background, self.topology, witness, self.subscriber.distrust, warn_once)
        self.client = client
        self._discovery = discovery(client)
        self._destination = self.topology.shared.destination
        self._idle_sweeps = 0
        self._tokens = TokenWatch(background, self._log_in_again)
        self._tokens.look(self._provider())

    def admit(self, client: Client) -> bool:
        """Serve `client` too, if its connections would be just like ours."""
        pool, shared = pool_of(client), self.topology.shared
        shared.current()
        if destination(pool, pool.connection_kwargs) != shared.destination:
            return False
        if pool in shared.pools:
            return True
        # The settings may have changed since our connections were made.
        if self._discovery != discovery(client) or self._destination != shared.destination:
            return False
        shared.pools[pool] = None
        return True

    def follow_master(self) -> None:
        self.subscriber.disconnect("the master has changed")
        self.router.disconnect("the master has changed")

    def sweep(self) -> int:
        """Do the periodic chores. Returns for how many sweeps there has been no request."""
        self.topology.sweep()
        self.subscriber.sweep()
        self._tokens.look(self._provider())
        self._idle_sweeps = 0 if self.router.used or self.router.open else self._idle_sweeps + 1
        self.router.used = False
        return self._idle_sweeps

    def awaited(self) -> bool:
        return any(request.awaited() for request in self.router.open)

    def close(self) -> None:
        self.subscriber.closed = True
        self.subscriber.disconnect("shutting down")
        self.router.close()
        self.topology.close()
        self._tokens.close()

    def _provider(self) -> object:
        return self.topology.settings.get("credential_provider")

    def _log_in_again(self, credentials: Sequence[Any]) -> None:
        """Before the server hangs up on the old token, which could be in the middle of a transaction."""
        self.router.send_to_all(
            b"AUTH", *(each if isinstance(each, bytes) else f"{each}".encode() for each in credentials)
        )
        self.subscriber.disconnect("there is a new token")  # a subscribed connection takes no AUTH
