"""Refuses clients and names that no lock could work with, and gives a synchronous client its asyncio twin."""

from types import ModuleType
from typing import cast

from .._base.options import LONGEST_TEXT, check_name
from .._net.libraries import (
    Client,
    SyncClient,
    is_asyncio_client,
    is_cluster,
    is_sentinel_pool,
    is_sync_client,
    library_of,
)
from .._net.overrides import MOCK_ADVICE, guarded_names, is_mock, refuse_overrides
from .._net.settings import pool_of
from .._net.twins import twin_of
from .._store.keys import is_reserved

__all__ = ["Client", "SyncClient", "asyncio_twin", "check_client", "check_key_on", "check_name_on", "errors_of"]


def check_client(client: Client, blocking_name: str = "RedisLock") -> Client:
    """`blocking_name` is the caller's twin in aiolock.blocking."""
    if _is_plain(client, sync=False):
        return client
    if not is_asyncio_client(client):
        hint = "; make one with redis.asyncio.from_url()" if isinstance(client, str) else ""
        if is_sync_client(client):
            hint = f"; for a synchronous client, use aiolock.blocking.{blocking_name}"
        raise _wrong_kind("a redis.asyncio client", client, hint)
    refuse_overrides(client, sync=False)
    _refuse_replicas(client)
    return client


def asyncio_twin(client: SyncClient, blocking_name: str = "RedisLock") -> Client:
    """An asyncio client with the settings of `client`, for the locks alone. It needs no loop, I/O or closing.

    Raises TypeError for a setting that can't be carried over. `blocking_name` is the caller's, in aiolock.blocking.
    """
    if _is_plain(client, sync=True):
        return cast(Client, twin_of(client))
    if not is_sync_client(client):
        hint = "; make one with redis.from_url()" if isinstance(client, str) else ""
        if is_asyncio_client(client):
            prefix = "Async" if blocking_name[0].isupper() else ""  # a function has the same name in both
            hint = f"; for an asyncio client, use aiolock.{prefix}{blocking_name}"
        raise _wrong_kind("a synchronous redis client", client, hint)
    refuse_overrides(client, sync=True)
    _refuse_replicas(client)
    return cast(Client, twin_of(client))


def errors_of(client: Client | SyncClient) -> ModuleType:
    """The `exceptions` module of the client's own library."""
    return cast(ModuleType, library_of(client).errors)


def check_name_on(client: Client, name: str) -> str:
    if not (type(name) is str and name.isascii() and 0 < len(name) <= LONGEST_TEXT):
        check_name(name)
    return check_key_on(client, name) if "{" in name or "}" in name else name


def check_key_on(client: Client, name: str) -> str:
    """Refuses a name that can't have keys of its own beside it."""
    if is_reserved(name):
        raise ValueError(f"name {name!r} could be a key of another lock: change its ':aiolock:'")
    if not name and is_cluster(client):
        raise ValueError("name must not be empty on Cluster")
    if ("{" in name or "}" in name) and is_cluster(client):
        # A name's other keys must share its slot, which stray braces make impossible.
        tag, closed, _ = name.partition("{")[2].partition("}")
        if not (tag and closed):
            raise ValueError(f"name {name!r} has braces but no hash tag such as '{{x}}', which Cluster needs")
    return name


def _is_plain(client: object, sync: bool) -> bool:
    """Whether it is for one server, and overrides nothing. Each new lock asks, so most is worked out once a class."""
    pool = getattr(client, "connection_pool", None)
    kinds: tuple[type, type] = type(client), type(pool)
    guarded = guarded_names(*kinds, getattr(pool, "connection_class", None), sync)
    return guarded is not None and guarded.isdisjoint(client.__dict__) and guarded.isdisjoint(pool.__dict__)


def _refuse_replicas(client: Client | SyncClient) -> None:
    pool = pool_of(client)
    if not getattr(pool, "is_master", True) and is_sentinel_pool(pool):
        raise ValueError("client must come from master_for(), not slave_for(): a replica can't hold a lock")


def _wrong_kind(wanted: str, client: object, hint: str) -> TypeError:
    # Only the type is shown: a URL may hold a password.
    kind = f"{type(client).__module__}.{type(client).__qualname__}".removeprefix("builtins.")
    return TypeError(f"client must be {wanted}, not {kind}{f'; {MOCK_ADVICE}' if is_mock(client) else hint}")
