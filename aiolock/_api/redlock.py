"""The lock on a majority of independent servers."""

from collections.abc import Iterable
from typing import NoReturn, Unpack

from .._base.info import LockInfo
from .._base.keywords import check_keywords
from .._base.modes import MUTEX
from .._base.options import CommonOptions, check_options
from .._core.claim import Claim
from .._core.entry import Entry
from .._core.runtime import Runtime, current_runtime
from .._net.libraries import Client, is_cluster, is_sentinel_pool
from .._net.selection import with_one_connection
from .._net.settings import pool_of
from .._store.quorum import QuorumClaim
from .._store.quorum_inspect import majority_force_release, majority_info
from .._store.session import Session, session_for
from .base import AsyncBaseLock
from .clients import check_client, check_name_on


class AsyncRedlock(AsyncBaseLock):
    """A lock that a majority of `clients`, each on an independent server, must grant.

    It takes AsyncRedisLock's options, but for `replicas`, `min_hold` and `max_waiters`.
    It has no queue, so waiters enter in no set order.
    """

    def __init__(self, clients: Iterable[Client], name: str, **options: Unpack[CommonOptions]) -> None:
        if isinstance(clients, (str, bytes)) or not isinstance(clients, Iterable):
            raise TypeError(f"clients must be a list of redis.asyncio clients, not {type(clients).__name__}")
        self._clients = [check_client(client, "Redlock") for client in clients]
        self._selecting = [each for client in self._clients for each in with_one_connection(client)]
        if not self._clients:
            raise ValueError("clients must not be empty")
        if len({_server_of(client) for client in self._clients}) < len(self._clients):
            raise ValueError("clients must be independent servers, but two of them reach the same one")
        check_keywords(self, options, CommonOptions.__optional_keys__)
        for client in self._clients:
            check_name_on(client, name)
        pools = frozenset(map(pool_of, self._clients))
        super().__init__(pools if len(pools) > 1 else next(iter(pools)), name, MUTEX, check_options(**options))

    def _sessions(self, runtime: Runtime) -> tuple[Session, ...]:
        # In a fixed order, so that waiters share a line however their lists were written.
        return tuple(sorted((session_for(runtime, client) for client in self._clients), key=lambda each: each.id))

    def _claim(self, entry: Entry) -> Claim:
        sessions = self._sessions(entry.runtime)
        who = sessions[0].describe(entry.owner.name, self._options.label)
        return QuorumClaim(sessions, self._name, self._options, who)

    def _sole_claim(self, entry: Entry, purpose: str) -> NoReturn:
        raise TypeError(f"a Redlock {purpose}: no one server knows that it is held")

    def _adopting_claim(self, entry: Entry, token: str) -> NoReturn:
        self._sole_claim(entry, "can't adopt a hold")

    async def _inspect(self, name: str) -> LockInfo | None:
        return await majority_info(self._sessions(current_runtime()), name)

    async def _evict(self, name: str, owner: str | None) -> bool:
        return await majority_force_release(self._sessions(current_runtime()), name, owner)


def _server_of(client: Client) -> object:
    """Tells servers apart without I/O. The first acquire also compares their run ids."""
    if is_cluster(client):
        return id(client)
    pool = pool_of(client)
    if is_sentinel_pool(pool):
        return id(pool.sentinel_manager), pool.service_name
    settings = pool.connection_kwargs
    return settings.get("path") or (settings.get("host", "localhost"), int(settings.get("port", 6379)))
