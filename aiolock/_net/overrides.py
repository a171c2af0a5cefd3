"""Refuses a client whose own code our connections would bypass.

We take a client's settings, and never call it to send a command. So a method of the library may be replaced only if
it is listed here: either it has no say in where a command goes or what it says, or we call it too.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from .libraries import is_cluster, is_sentinel_pool, is_sync_client, library_of, library_of_class

_LIBRARIES = ("redis", "valkey", "fakeredis", "aiolock")  # a tracer that patches their own classes isn't seen
_MOCKS = ("unittest.mock", "mock.mock")

_ANY = "aclose close disconnect from_url get_retry set_retry"
_CLIENT = f"""{_ANY} client disconnect_connection_pools from_pool info keyspace_notifications load_external_module lock
monitor ping pubsub set_response_callback"""
_POOL = f"{_ANY} can_get_connection get_connection_count owns_connection release reset rotate_replicas rotate_slaves"
_SYNC_MANAGER = f"""{_ANY} discover_replicas discover_slaves filter_replicas filter_slaves master_for replica_for
slave_for"""
_MANAGER = f"{_SYNC_MANAGER} check_master_state discover_master"
_CONNECTION = f"""{_ANY} _close _connect _connect_retry _connection_arguments _error_message _host_error can_read
can_read_destructive check_health connect connect_check_health connect_to on_connect on_connect_check_health
repr_pieces"""

MOCK_ADVICE = "a lock opens connections of its own, so test with fakeredis, which aiolock supports"


class _Survey(NamedTuple):
    """What one class does with the methods that must stay the library's."""

    guarded: frozenset[str]
    overridden: str | None


def refuse_overrides(client: Any, sync: bool) -> None:
    """Raises TypeError."""
    own, below = _override_in(client, _CLIENT), _below(client, sync)
    if override := own or below:
        raise _refusal(client, override, pool_is_plain=not below and not is_cluster(client))


def is_mock(thing: object) -> bool:
    return any(each.__module__ in _MOCKS for each in type(thing).__mro__)


@lru_cache(maxsize=256)
def guarded_names(client: type, pool: type, connection: object, sync: bool) -> frozenset[str] | None:
    """If these classes override nothing and reach no further clients: the names that must not be assigned either."""
    library = library_of_class(pool)
    if client is pool and not sync and issubclass(client, library.cluster):
        own = _survey(client, _CLIENT)
        return None if own.overridden or _override_of(connection, _CONNECTION) else own.guarded
    sentinels = library.sync.SentinelConnectionPool, library.asyncio.SentinelConnectionPool
    if not issubclass(client, library.sync_server if sync else library.server) or issubclass(pool, sentinels):
        return None
    if not issubclass(pool, (library.sync.ConnectionPool, library.asyncio.ConnectionPool)):
        return None
    own, pools = _survey(client, _CLIENT), _survey(pool, _POOL)
    overridden = own.overridden or pools.overridden or _override_of(connection, _CONNECTION)
    return None if overridden else own.guarded | pools.guarded


def _below(client: Any, sync: bool) -> str | None:
    """The first override in what the client connects through. SyncSettings checks a synchronous connection's class."""
    if is_cluster(client):
        if sync:
            return _override_of(getattr(client.nodes_manager, "connection_pool_class", None), _POOL)
        return _override_of(client.connection_kwargs.get("connection_class"), _CONNECTION)
    pool = client.connection_pool
    override = _override_in(pool, _POOL) or (None if sync else _override_of(pool.connection_class, _CONNECTION))
    if override or not hasattr(pool, "sentinel_manager"):
        return override
    override = _override_in(pool.sentinel_manager, _SYNC_MANAGER if sync else _MANAGER)
    for sentinel in pool.sentinel_manager.sentinels:
        override = override or _override_in(sentinel, _CLIENT) or _below(sentinel, sync)
    return override


def _override_of(kind: object, safe: str) -> str | None:
    if isinstance(kind, type):
        return _survey(kind, safe).overridden
    stock = kind is None or getattr(kind, "__module__", "").partition(".")[0] in _LIBRARIES
    return None if stock else f"what the {type(kind).__name__} given as a connection_class or a pool's class adds"


def _override_in(thing: Any, safe: str) -> str | None:
    kind = thing.__class__
    if kind is not type(thing):
        if is_mock(thing):
            raise TypeError(f"the client's {kind.__name__} is a mock: {MOCK_ADVICE}")
        thing = getattr(getattr(thing, "get_encoder", None), "__self__", thing)  # what a lazy proxy stands for
    guarded, overridden = _survey(kind, safe)
    attributes = getattr(thing, "__dict__", ())
    if overridden or guarded.isdisjoint(attributes):
        return overridden
    for name in sorted(guarded.intersection(attributes)):
        method = getattr(thing, name)  # undoing a patch may leave the object's own method there
        if getattr(method, "__self__", None) is not thing or getattr(method, "__func__", 0) is not getattr(kind, name):
            return f"the {name}() that was assigned to this {kind.__name__}"
    return None


@lru_cache(maxsize=256)
def _survey(kind: type, safe: str) -> _Survey:
    if any(each.__module__ in _MOCKS for each in kind.__mro__):
        raise TypeError(f"a part of the client is a mock: {MOCK_ADVICE}")
    stock = [each for each in kind.__mro__ if each.__module__.partition(".")[0] in _LIBRARIES]
    methods = {name for each in stock for name, value in vars(each).items() if callable(value)}
    guarded = frozenset(name for name in methods if not name.startswith("__")).difference(safe.split())
    # execute_command first, since it is the likeliest to explain the others.
    for name in ("execute_command", "__getattribute__", *sorted(guarded)):
        owner = next((each for each in kind.__mro__[:-1] if name in vars(each)), None)
        if owner is not None and owner not in stock and (name in guarded or name == "__getattribute__"):
            return _Survey(guarded, f"{owner.__name__}.{name}()")
    return _Survey(guarded, None)


def _refusal(client: Any, override: str, pool_is_plain: bool) -> TypeError:
    library = library_of(client)
    module, title = library.name if is_sync_client(client) else f"{library.name}.asyncio", library.name.title()
    if pool_is_plain:
        plain = f"{title}(connection_pool=client.connection_pool)"
    elif is_cluster(client):
        plain = f"{title}Cluster(host=..., port=...)"
    elif is_sentinel_pool(client.connection_pool):
        plain = "Sentinel([...]).master_for(...)"
    else:
        plain = f"{title}(host=..., port=...)"
    return TypeError(
        f"{override} would be bypassed, since a lock opens connections of its own. Give the lock a plain client, "
        f"{module}.{plain}, with any TLS or login as its settings, and put any prefix in the names and keys yourself"
    )
