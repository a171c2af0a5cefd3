"""The lock on a majority of independent servers."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from itertools import islice
from typing import TypeVar, Unpack

from .._base.info import LockInfo
from .._base.keywords import check_keywords
from .._base.modes import MUTEX
from .._base.options import CommonOptions, Options, check_options
from .._core.acquisition import take
from .._core.claim import Busy
from .._core.hold import HoldState
from .._core.runtime import Runtime, current_runtime
from .._features.redlock.claim import RedlockClaim
from .._features.redlock.inspect import majority_force_release, majority_info
from .._net.libraries import Client, is_cluster, is_sentinel_pool
from .._net.settings import pool_of
from .base import AsyncBaseLock
from .clients import check_client, check_name_on
from .driver import Driver

C = TypeVar("C")

MOST_SERVERS = 1000


class AsyncRedlock(AsyncBaseLock):
    """A lock that a majority of `clients`, each on an independent server, must grant.

    It takes AsyncRedisLock's options, but for `replicas`, `min_hold` and `max_waiters`.
    It has no queue, so waiters enter in no set order, and `info().waiting` is 0.

    A hold that began on a bare majority spreads as it is renewed. `info()`, `locked()`, `owned()` and `force_release()`
    wait for slower servers only if the first to answer name different holders. A holder's `count` and `remaining` come
    from one server, which may have missed a re-entry or a renewal.

    The same server twice raises ValueError: here if the addresses match, and otherwise on acquiring.
    """

    def __init__(self, clients: Iterable[Client], name: str, **options: Unpack[CommonOptions]) -> None:
        check_keywords(self, options, CommonOptions.__optional_keys__)
        self._driver = RedlockDriver(
            clients, partial(check_client, blocking_name="Redlock"), name, check_options(**options)
        )


class RedlockDriver(Driver):
    """`check` gives the asyncio client for each of `given`."""

    def __init__(self, given: Iterable[C], check: Callable[[C], Client], name: str, options: Options) -> None:
        if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
            raise TypeError(f"clients must be a list of clients, not {type(given).__name__}")
        if not (clients := list(map(check, islice(given, MOST_SERVERS + 1)))):  # `given` may never end
            raise ValueError("clients must not be empty")
        if len(clients) > MOST_SERVERS:
            raise ValueError(f"clients must be at most {MOST_SERVERS} servers")
        if len(set(map(_server_of, clients))) < len(clients):
            raise ValueError("clients must be independent servers, but two of them reach the same one")
        for client in clients:
            check_name_on(client, name)
        pools = frozenset(map(pool_of, clients))
        super().__init__(clients[0], (name,), MUTEX, options)
        self.client, self._clients = None, clients
        if len(pools) > 1:
            self.reentry_key = pools

    def take(self, hold: HoldState, runtime: Runtime, until: float) -> Awaitable[Busy | None]:
        sessions = self.sessions(runtime)
        who = sessions[0].describe(hold.owner.name, self.options.label)
        return take(hold, RedlockClaim(sessions, self.names[0], self.options, who), self.options, until)

    async def inspect(self, name: str) -> LockInfo | None:
        return await majority_info(self.sessions(current_runtime()), name)

    async def evict(self, name: str, owner_id: str | None) -> bool:
        return await majority_force_release(self.sessions(current_runtime()), name, owner_id)


def _server_of(client: Client) -> object:
    """Tells servers apart without I/O. The first acquire also compares their run ids."""
    if is_cluster(client):
        return id(client)
    pool = pool_of(client)
    if is_sentinel_pool(pool):
        return id(pool.sentinel_manager), pool.service_name
    settings = pool.connection_kwargs
    return settings.get("path") or (settings.get("host", "localhost"), int(settings.get("port", 6379)))
