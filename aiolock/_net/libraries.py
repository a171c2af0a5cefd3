"""The one place that tells redis-py from its fork valkey-py, which has the same classes in modules of its own."""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any, Protocol, TypeAlias

import redis
import redis.asyncio


class _AsyncioFork(Protocol):
    """valkey-py's asyncio clients, by shape: where it isn't installed, their names would let anything pass."""

    def __aenter__(self) -> Any: ...

    def get_encoder(self) -> Any: ...


class _SyncFork(Protocol):
    """valkey-py's synchronous clients, likewise."""

    def __enter__(self) -> Any: ...

    def get_encoder(self) -> Any: ...


Client: TypeAlias = redis.asyncio.Redis | redis.asyncio.RedisCluster | _AsyncioFork
SyncClient: TypeAlias = redis.Redis | redis.RedisCluster | _SyncFork


class Library:
    """One client library's modules and classes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sync: Any = import_module(name)
        self.asyncio: Any = import_module(f"{name}.asyncio")
        self.errors: Any = import_module(f"{name}.exceptions")
        self.commands: type = import_module(f"{name}.commands").AsyncCoreCommands
        self.connect_hook = f"{name}_connect_func"
        title = name.title()
        self.error: type[Exception] = getattr(self.errors, f"{title}Error")
        self.cluster_error: type[Exception] = getattr(self.errors, f"{title}ClusterException")
        self.server, self.cluster = getattr(self.asyncio, title), getattr(self.asyncio, f"{title}Cluster")
        self.sync_server, self.sync_cluster = getattr(self.sync, title), getattr(self.sync, f"{title}Cluster")


def library_of(thing: object) -> Library:
    """The library of a client, a pool or a connection. It is redis-py for anything that isn't valkey-py's."""
    kind: type = thing.__class__  # not type(): a lazy proxy passes for what it wraps
    return library_of_class(kind)


def is_asyncio_client(thing: object) -> bool:
    library = library_of(thing)
    return isinstance(thing, (library.server, library.cluster))


def is_sync_client(thing: object) -> bool:
    library = library_of(thing)
    return isinstance(thing, (library.sync_server, library.sync_cluster))


def is_cluster(client: object) -> bool:
    kind: type = client.__class__
    return _is_cluster_class(kind)


def is_sentinel_pool(pool: object) -> bool:
    library = library_of(pool)
    return isinstance(pool, (library.asyncio.SentinelConnectionPool, library.sync.SentinelConnectionPool))


@lru_cache(maxsize=256)
def library_of_class(kind: type) -> Library:
    forked = any(each.__module__.startswith("valkey.") for each in kind.__mro__)
    return _library("valkey" if forked else "redis")


@lru_cache(maxsize=256)  # a failing isinstance() is slow on these classes, and each new lock may ask
def _is_cluster_class(kind: type) -> bool:
    library = library_of_class(kind)
    return issubclass(kind, (library.cluster, library.sync_cluster))


_library = cache(Library)
