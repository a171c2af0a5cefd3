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
from .._net.twins import twin_of
from .._store.keys import is_reserved

__all__ = ["Client", "SyncClient", "asyncio_twin", "check_client", "check_key_on", "check_name_on", "errors_of"]


def check_client(client: Client, blocking_name: str = "RedisLock", sync: bool = False) -> Client:
    """`blocking_name` is the caller's, or its twin's, in aiolock.blocking."""
    # Each new lock asks, so for a plain client most is worked out once a class.
    pool = getattr(client, "connection_pool", client)
    if pool is client and isinstance(settings := getattr(client, "connection_kwargs", None), dict):  # as on Cluster
        connection = settings.get("connection_class")
    else:
        connection = getattr(pool, "connection_class", None)
    guarded = guarded_names(type(client), type(pool), connection, sync)  # type: ignore[arg-type]
    if guarded is not None and guarded.isdisjoint(client.__dict__) and guarded.isdisjoint(pool.__dict__):
        return client
    if not (is_sync_client if sync else is_asyncio_client)(client):
        raise _wrong_kind(client, blocking_name, sync)
    refuse_overrides(client, sync)
    if not getattr(pool, "is_master", True) and is_sentinel_pool(pool):
        raise ValueError("client must come from master_for(), not slave_for(): a replica can't hold a lock")
    return client


def asyncio_twin(client: SyncClient, blocking_name: str = "RedisLock") -> Client:
    """An asyncio client with the settings of `client`, for the locks alone. It needs no loop, I/O or closing.

    Raises TypeError for a setting that can't be carried over.
    """
    check_client(cast(Client, client), blocking_name, sync=True)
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


def _wrong_kind(client: object, blocking_name: str, sync: bool) -> TypeError:
    hint = ""
    if is_mock(client):
        hint = f"; {MOCK_ADVICE}"
    elif isinstance(client, str):
        hint = f"; make one with redis.{'' if sync else 'asyncio.'}from_url()"
    elif is_sync_client(client):
        hint = f"; for a synchronous client, use aiolock.blocking.{blocking_name}"
    elif is_asyncio_client(client):
        prefix = "Async" if blocking_name[0].isupper() else ""  # a function has the same name in both
        hint = f"; for an asyncio client, use aiolock.{prefix}{blocking_name}"
    # Only the type is shown: a URL may hold a password.
    kind = f"{type(client).__module__}.{type(client).__qualname__}".removeprefix("builtins.")
    return TypeError(f"client must be a {'synchronous redis' if sync else 'redis.asyncio'} client, not {kind}{hint}")
