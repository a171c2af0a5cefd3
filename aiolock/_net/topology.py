"""Where a key's commands go."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from .._base.background import Background
from .libraries import library_of
from .lookups import Lookups
from .refusals import Remedy, remedy_for
from .settings import Settings, SharedSettings, private_settings

Address = Hashable


class Topology(ABC):
    """Finds the server of a key, and has redis-py connect to it."""

    is_cluster = False
    only_address: Address = "server"  # None where that depends on the key
    follows_late = False  # a master may take writes for a moment after it was replaced
    moves = 0  # how often a key has turned out to have a new server
    tries = 3  # connections that a request may see fail before it fails too

    def __init__(self, background: Background, pool: Any) -> None:
        self.library = library_of(pool)
        self.shared = SharedSettings(pool)
        self.lookups = Lookups(background)

    @property
    def settings(self) -> Settings:
        return self.shared.current()

    def locate(self, key: bytes) -> Address:
        return self.only_address

    @abstractmethod
    def connection(self, address: Address, subscriber: bool) -> AbstractConnection: ...

    async def connect(self, connection: AbstractConnection, address: Address) -> None:
        await self._dial(getattr(connection, "host", None), connection.connect)

    async def _dial(self, host: str | None, connect: Callable[[], Awaitable[None]]) -> None:
        try:
            await self.lookups.dial(host, connect)
        except self.library.error as error:
            if remedy_for(error) is Remedy.LOG_IN:
                self.shared.refused()
            raise

    def redirected(self, error: Exception, source: Address) -> Address | None:
        """Learn from a MOVED or an ASK. Returns the address that it points to, if that can be followed."""
        return None

    def failed(self, address: Address) -> None:  # noqa: B027
        """A connection to `address` broke, or could not be made."""

    def repeat_after_switch(self, release: Callable[[], object]) -> None:  # noqa: B027
        """Where `follows_late`: call `release` again if its master turns out to have been replaced."""

    def sweep(self) -> None:  # noqa: B027
        """Do the periodic chores."""

    def close(self) -> None:
        """End whatever runs in the background."""
        self.lookups.close()


class SingleServer(Topology):
    """Whatever the address of a connection pool leads to."""

    def __init__(self, background: Background, pool: ConnectionPool) -> None:
        super().__init__(background, pool)
        self.connection_class = pool.connection_class

    def connection(self, address: Address, subscriber: bool) -> AbstractConnection:
        return self.connection_class(**private_settings(self.library, self.settings, subscriber))
