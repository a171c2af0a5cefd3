"""The locks that are compared, each with its best settings.

Libraries are imported late, so that a process holds only the one that it measures.
"""

import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from redis.asyncio import Redis, RedisCluster

from . import floor
from .address import Address, NewLock

LEASE = 30  # aiolock's default, given to every peer
POOL = 1000  # more connections than any workload can use


@dataclass(frozen=True)
class Contender:
    key: str  # for --only
    label: str
    connect: Callable[[Address], Any]  # an async context manager of a NewLock; for threads, a maker of locks itself
    module: str = "redis"  # what must be installed
    peer: bool = True  # whether it can be the best peer
    poll: float = 0.0  # the longest sleep between two tries


def default_client(address: Address, **settings: Any) -> Any:
    return (RedisCluster if address.cluster else Redis)(host=address.host, port=address.port, **settings)


def tuned_settings() -> dict[str, Any]:
    """No timer round each command, and no handshake, which redis-lock-py would repeat for each wait."""
    settings: dict[str, Any] = {"socket_timeout": None, "socket_connect_timeout": None, "protocol": 2}
    if "driver_info" in inspect.signature(Redis.__init__).parameters:
        settings["driver_info"] = None
    else:
        settings |= {"lib_name": None, "lib_version": None}
    return settings | {"max_connections": POOL}


def tuned_client(address: Address, **settings: Any) -> Any:
    return default_client(address, **tuned_settings(), **settings)


@asynccontextmanager
async def _aiolock(address: Address) -> AsyncIterator[NewLock]:
    from aiolock import AsyncRedisLock

    async with default_client(address) as client:
        yield partial(AsyncRedisLock, client)


def _aiolock_without_telemetry(address: Address) -> AbstractAsyncContextManager[NewLock]:
    if "aiolock" in sys.modules:
        raise RuntimeError("aiolock is imported already: too late to hide OpenTelemetry from it")
    sys.modules["opentelemetry"] = None  # type: ignore[assignment]  # makes importing it fail
    return _aiolock(address)


@asynccontextmanager
async def _redis_py(
    address: Address, sleep: float = 0.1, new_client: Callable[[Address], Any] = tuned_client
) -> AsyncIterator[NewLock]:
    async with new_client(address) as client:
        yield partial(client.lock, timeout=LEASE, sleep=sleep, thread_local=False)


@asynccontextmanager
async def _redis_lock_py(address: Address) -> AsyncIterator[NewLock]:
    from redis_lock.asyncio import RedisLock  # type: ignore[import-untyped]

    async with tuned_client(address) as client:
        yield partial(RedisLock, client, expire_timeout=LEASE)


@asynccontextmanager
async def _coredis(address: Address, sleep: float = 0.1) -> AsyncIterator[NewLock]:
    os.environ["COREDIS_OPTIMIZED"] = "true"  # skips its checks of arguments
    import coredis
    from coredis.patterns.lock import Lock

    kind: Any = coredis.RedisCluster if address.cluster else coredis.Redis
    async with kind(address.host, address.port, max_connections=POOL) as client:
        yield partial(Lock, client, timeout=LEASE, sleep=sleep)


@asynccontextmanager
async def _pottery(address: Address) -> AsyncIterator[NewLock]:
    from pottery import AIORedlock

    async with tuned_client(address) as client:
        masters = frozenset([client])
        yield lambda name: AIORedlock(key=name, masters=masters, auto_release_time=LEASE)


@asynccontextmanager
async def _no_lock(address: Address) -> AsyncIterator[NewLock]:
    yield nullcontext


AIOLOCK = Contender("aiolock", "aiolock", _aiolock, peer=False)
WITHOUT_TELEMETRY = Contender(
    "aiolock-no-otel", "aiolock, OpenTelemetry absent", _aiolock_without_telemetry, "opentelemetry", peer=False
)
REDIS_PY = Contender("redis-py", "redis-py", _redis_py, poll=0.1)
REDIS_PY_1MS = Contender("redis-py-1ms", "redis-py, 1 ms polling", partial(_redis_py, sleep=0.001), poll=0.001)
REDIS_PY_DEFAULTS = Contender(
    "redis-py-defaults", "redis-py, default client and socket_timeout", partial(_redis_py, new_client=default_client)
)
REDIS_PY_NO_POOL = Contender(
    "redis-py-no-pool",
    "redis-py, single_connection_client",
    partial(_redis_py, new_client=partial(tuned_client, single_connection_client=True)),
)
REDIS_LOCK_PY = Contender("redis-lock-py", "redis-lock-py", _redis_lock_py, "redis_lock")
COREDIS = Contender("coredis", "coredis", _coredis, "coredis", poll=0.1)
COREDIS_1MS = Contender("coredis-1ms", "coredis, 1 ms polling", partial(_coredis, sleep=0.001), "coredis", poll=0.001)
POTTERY = Contender("pottery", "pottery", _pottery, "pottery", poll=0.2)  # its delay has no public setting
FLOOR = Contender("floor", "floor (aiolock's scripts)", floor.with_our_scripts, peer=False)
PLAIN_FLOOR = Contender("floor-plain", "floor (SET NX, compare-and-delete)", floor.with_plain_commands, peer=False)
NO_LOCK = Contender("no-lock", "no lock", _no_lock, peer=False)  # shows that the exclusion check can fail

CONTENDERS = {value.key: value for value in list(globals().values()) if isinstance(value, Contender)}
