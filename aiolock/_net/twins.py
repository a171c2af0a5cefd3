"""Asyncio clients that stand for synchronous ones. A twin only carries settings: it never opens a connection."""

import contextlib
import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from .libraries import Client, Library, SyncClient, is_cluster, is_sentinel_pool, library_of
from .selection import check_sync_selection
from .settings import Settings, defaults_of, pool_of
from .sync_settings import SyncClusterSettings, SyncSettings, refusal

# A twin is kept on its original. In a table of ours, a provider or a callback that refers to its client would keep
# that alive for good. And setdefault() needs no lock, which a fork could leave taken.
_TWIN = "_aiolock_twin"


def twin_of(client: SyncClient) -> Any:
    original: Any = client
    if is_cluster(client):
        twin = _kept(client, _cluster_twin)
        twin.connection_kwargs.refresh()
        return twin
    pool = _kept(original.connection_pool, _pool_twin)
    pool.connection_kwargs.refresh()
    twin = _kept(client, lambda _: library_of(client).server(connection_pool=pool))
    twin.connection_pool, twin.response_callbacks = pool, original.response_callbacks  # either may have been replaced
    twin.single_connection_client = original.connection is not None
    if twin.single_connection_client:
        check_sync_selection(original)
    return twin


def original_nodes(client: Client) -> list[Any]:
    """The nodes that a Cluster twin's original knows by now."""
    settings = pool_of(client).connection_kwargs
    manager = settings.source() if isinstance(settings, SyncSettings) else None
    return [] if manager is None else list(manager.nodes_cache.values())


@contextlib.asynccontextmanager
async def for_commands(client: Client) -> AsyncIterator[Any]:
    """`client` itself or, since nobody closes a twin, a copy of it that is closed afterwards."""
    pool, library = pool_of(client), library_of(client)
    if not isinstance(pool.connection_kwargs, SyncSettings):
        yield client
        return
    async with contextlib.AsyncExitStack() as stack:

        def copy_of(pool: Any) -> Any:
            settings = {"connection_class": pool.connection_class, **pool.connection_kwargs}
            if is_sentinel_pool(pool):
                sentinels = [copy_of(each.connection_pool) for each in pool.sentinel_manager.sentinels]
                del settings["connection_pool"]
                manager = _manager_like(pool.sentinel_manager, sentinels)
                fresh = library.asyncio.SentinelConnectionPool(pool.service_name, manager, **settings)
            else:
                fresh = library.asyncio.ConnectionPool(**settings)
            stack.push_async_callback(fresh.disconnect)
            return _untraced(library.server(connection_pool=fresh))

        if is_cluster(client):
            nodes = [*original_nodes(client), *pool.nodes_manager.startup_nodes.values()]
            cluster = _cluster(library, nodes, pool.nodes_manager.address_remap, dict(pool.connection_kwargs))
            stack.push_async_callback(cluster.aclose)
            yield _untraced(cluster)
        else:
            yield copy_of(pool)


def _untraced(client: Any) -> Any:
    """A tracer that has wrapped the class's method would run its exporter where blocking holds are renewed."""
    client.execute_command = inspect.unwrap(type(client).execute_command).__get__(client)
    return client


def _kept(original: Any, make: Callable[[Any], Any]) -> Any:
    attributes = vars(original)
    owner, twin = attributes.get(_TWIN) or attributes.setdefault(_TWIN, (id(attributes), make(original)))
    if owner != id(attributes):  # it came along with copy.copy()
        attributes[_TWIN] = id(attributes), (twin := make(original))
    return twin


def _pool_twin(pool: Any) -> Any:
    library, settings = library_of(pool), SyncSettings(pool, pool.connection_class)
    if is_sentinel_pool(pool):
        manager = _kept(pool.sentinel_manager, _manager_twin)
        twin = library.asyncio.SentinelConnectionPool(pool.service_name, manager, is_master=pool.is_master)
        settings.add(connection_pool=weakref.proxy(twin))
    else:
        twin = library.asyncio.ConnectionPool()
    twin.connection_class, twin.connection_kwargs = settings.connection_class, settings
    return twin


def _manager_twin(manager: Any) -> Any:
    return _manager_like(manager, [twin_of(each) for each in list(manager.sentinels)])


def _manager_like(manager: Any, sentinels: list[Any]) -> Any:
    like = library_of(manager).asyncio.Sentinel([])
    options = [key for key in vars(like) if not key.endswith("_kwargs") and key in vars(manager)]
    vars(like).update({key: vars(manager)[key] for key in options}, sentinels=sentinels)
    return like


def _cluster_twin(client: Any) -> Any:
    library, manager = library_of(client), client.nodes_manager
    if client.user_on_connect_func is not None:
        raise refusal(library.connect_hook)
    twin = _cluster(library, list(manager.startup_nodes.values()), manager.address_remap, SyncClusterSettings(manager))
    twin.response_callbacks = _ClusterCallbacks(twin.response_callbacks, client.cluster_response_callbacks)
    return twin


def _cluster(library: Library, nodes: Iterable[Any], address_remap: object, settings: Settings) -> Any:
    node_class = library.asyncio.cluster.ClusterNode
    seeds = [node_class(node.host, node.port) for node in nodes]
    shaping = ("encoding", "encoding_errors", "decode_responses", "protocol", "legacy_responses")
    options = {key: settings[key] for key in shaping if key in settings}
    if "driver_info" in defaults_of(library.cluster):  # or it would read its version from disk
        options["driver_info"] = None
    client = library.cluster(startup_nodes=seeds, address_remap=address_remap, require_full_coverage=False, **options)
    # The constructor takes fewer settings than a connection does.
    client.connection_kwargs = settings
    client.nodes_manager.connection_kwargs = of_nodes = {**settings, "response_callbacks": client.response_callbacks}
    client.nodes_manager.startup_nodes = {seed.name: node_class(seed.host, seed.port, **of_nodes) for seed in seeds}
    return client


class _ClusterCallbacks:
    """A synchronous Cluster client gives a reply to its node's callback, and the result to its own."""

    def __init__(self, *tables: Any) -> None:
        self._tables = tables

    def get(self, command: str) -> Callable[..., Any]:
        def convert(reply: Any, **options: Any) -> Any:
            for table in self._tables:
                if command in table:
                    reply = table[command](reply, **options)
            return reply

        return convert
