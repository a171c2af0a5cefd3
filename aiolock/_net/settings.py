"""From a client to the settings of our own connections, and whether two clients can share those."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from .libraries import Client, Library, SyncClient, is_cluster, is_sentinel_pool, library_of

Settings = Mapping[str, Any]  # the keyword arguments of a redis-py connection

# Timeouts and retries are ours. With socket_timeout set, redis-py can swallow a cancellation on Python 3.11.
_OURS: Settings = {
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "retry": None,
    "retry_on_error": (),
    "retry_on_timeout": False,
    "health_check_interval": 0,
    "decode_responses": False,
}
# These say nothing of where a connection leads or as whom. Any setting that we don't know keeps two clients apart.
_INCIDENTAL = {
    *_OURS,
    *("connection_pool", "driver_info", "encoding_errors", "event_dispatcher", "himport_registry", "legacy_responses"),
    *("lib_name", "lib_version", "max_connections", "response_callbacks", "socket_keepalive", "socket_read_size"),
    "socket_keepalive_options",
}


def pool_of(client: Client | SyncClient) -> Any:
    """What has the client's `connection_kwargs`. Some programs wrap one pool in a new client for each request."""
    return getattr(client, "connection_pool", client)


def private_settings(library: Library, settings: Settings, resp2: bool) -> dict[str, Any]:
    """The client's address, credentials and TLS, for a connection that its pool doesn't know of."""
    ours = {key: value for key, value in settings.items() if not is_for_the_pool(key)} | dict(_OURS)
    if resp2:  # where messages are plain replies, in every version of redis-py
        ours["protocol"] = 2
    # For the handshake. The usual one, hiredis's, makes room for whatever size a reply claims.
    parsers = library.asyncio.connection
    return ours | {"parser_class": getattr(parsers, "_AsyncRESP2Parser", parsers.DefaultParser)}


def essentials(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _INCIDENTAL and not is_for_the_pool(key)}


def destination(pool: Any, settings: Settings) -> object:
    """Equal for two pools whose connections would be alike, however each was written."""
    kind = settings.get("connection_class") or pool.connection_class
    defaults = defaults_of(kind)
    if is_cluster(pool):
        settings = without_own_hook(pool, settings)
    return kind, {key: value for key, value in essentials(settings).items() if value != defaults.get(key, ...)}


class SharedSettings:
    """The settings of connections that serve several pools, any of which may change its own.

    The connections follow a change that all of the pools have made. Until then they stay as they were, except that
    after a refused login they try another pool's password for the same user.
    """

    def __init__(self, pool: Any) -> None:
        self._first = pool  # kept alive, since Sentinel's connections refer to it weakly
        self.pools: WeakKeyDictionary[Any, None] = WeakKeyDictionary({pool: None})
        self._adopt(pool)

    def current(self) -> Settings:
        if not any(destination(pool, pool.connection_kwargs) == self.destination for pool in self.pools):
            theirs = destination(self._first, self._first.connection_kwargs)
            if all(destination(pool, pool.connection_kwargs) == theirs for pool in self.pools):
                self._adopt(self._first)
        return self._settings

    def refused(self) -> None:
        place = destination(self._first, {**self._settings, "password": None})
        for pool in list(self.pools):
            settings = pool.connection_kwargs
            differs = destination(pool, settings) != self.destination
            if differs and destination(pool, {**settings, "password": None}) == place:
                self.pools[pool] = self.pools.pop(pool)  # to the back, so that each gets its turn
                self._adopt(pool)
                return

    def _adopt(self, pool: Any) -> None:
        first = dict(self._first.connection_kwargs)
        incidental = {key: first[key] for key in first if key in _INCIDENTAL}
        self._settings = incidental | essentials(pool.connection_kwargs)
        self.destination = destination(pool, self._settings)


def without_own_hook(cluster: Any, settings: Settings) -> dict[str, Any]:
    """A Cluster client's own connect hook is for reading from replicas, which our connections don't do."""
    hook = library_of(cluster).connect_hook
    return {key: value for key, value in settings.items() if key != hook or not inspect.ismethod(value)}


def discovery(client: Client) -> object:
    """Equal for two clients that find their servers in the same way."""
    pool = pool_of(client)
    if is_cluster(client):
        return frozenset(pool.nodes_manager.startup_nodes), pool.nodes_manager.address_remap
    if not is_sentinel_pool(pool):
        return None
    manager = pool.sentinel_manager
    sentinels = [
        destination(each.connection_pool, each.connection_pool.connection_kwargs) for each in manager.sentinels
    ]
    rest = {key: value for key, value in vars(manager).items() if not key.endswith(("sentinels", "_kwargs"))}
    return pool.service_name, _Unordered(sentinels), type(manager), manager.min_other_sentinels, rest


class _Unordered(list[object]):
    """A list of Sentinels, which redis-py reorders as it asks them."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list) and all(each in other for each in self) and all(each in self for each in other)


def is_for_the_pool(key: str) -> bool:
    # Maintenance notifications act on the application's pool, and would bring socket timeouts back.
    # A client-side cache would have the server track our keys.
    return "maint" in key or "cache" in key or key.startswith("orig_")


@cache
def defaults_of(kind: type) -> dict[str, object]:
    constructors = [vars(each)["__init__"] for each in reversed(kind.__mro__[:-1]) if "__init__" in vars(each)]
    return {name: each.default for init in constructors for name, each in inspect.signature(init).parameters.items()}
