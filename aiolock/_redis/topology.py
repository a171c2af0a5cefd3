"""Where a key's commands go. This base is the single server."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

Address = Hashable

# Timeouts and retries are ours. With socket_timeout set, redis-py can swallow a cancellation on Python 3.11.
_OUR_SETTINGS: dict[str, Any] = {
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "retry": None,
    "retry_on_error": (),
    "retry_on_timeout": False,
    "health_check_interval": 0,
    "decode_responses": False,
}


def private_connection(
    connection_class: Callable[..., AbstractConnection], settings: Mapping[str, Any], subscriber: bool
) -> AbstractConnection:
    """A connection with the client's address, credentials and TLS, which no pool knows of."""
    # Maintenance notifications act on the application's pool, and would bring socket timeouts back.
    ours = {key: value for key, value in settings.items() if "maint" not in key and not key.startswith("orig_")}
    ours |= _OUR_SETTINGS
    if subscriber:
        ours["protocol"] = 2  # where messages are plain replies, in every version of redis-py
        ours.pop("parser_class", None)
    return connection_class(**ours)


class Topology:
    is_cluster = False

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool

    def locate(self, key: bytes) -> Address:
        return "server"

    def connection(self, address: Address, subscriber: bool) -> AbstractConnection:
        return private_connection(self._pool.connection_class, self._pool.connection_kwargs, subscriber)

    async def connect(self, connection: AbstractConnection, address: Address) -> None:
        await connection.connect()  # type: ignore[no-untyped-call]
