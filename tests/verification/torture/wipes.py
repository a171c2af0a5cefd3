"""How keys are taken from under their holders while the servers stay up. Each fault blocks, and records a `Wipe`."""

import asyncio
import contextlib
import itertools
from time import monotonic

import aiolock

from .plan import PERMITS
from .records import Wipe
from .worker import connect


def flush(stage, rng):
    servers, names = stage.servers_to_strike(rng)
    with wiping(stage, "flush", names):
        for server in servers:
            server.admin.flushall()


def deletion(stage, rng):
    for name in _some_names(stage, rng):
        _delete(stage, "deletion", name)


def eviction(stage, rng):
    """Lower `maxmemory` until the server has evicted keys of its own choice."""
    servers, names = stage.servers_to_strike(rng)
    policy, share = rng.choice(("volatile-lru", "volatile-ttl", "allkeys-random")), rng.uniform(0.2, 0.8)
    with wiping(stage, "eviction", names):
        for server in servers:
            _evict(server.admin, policy, share)


def force_release(stage, rng):
    names = _some_names(stage, rng)
    if stage.plan.lock == "aiolock":
        asyncio.run(_force_release(stage, names))
    else:
        for name in names:  # redis-py has no other way
            _delete(stage, "force release", name)


WIPES = flush, deletion, eviction, force_release


@contextlib.contextmanager
def wiping(stage, cause, names):
    ports = tuple({server.port for name in names for server in stage.servers_of(name)})
    began = monotonic()
    try:
        yield
    finally:
        stage.history.wipes.append(Wipe(cause, frozenset(names), ports, began, monotonic()))


def _some_names(stage, rng):
    return rng.sample(stage.plan.names, len(stage.plan.names) // 2)


def _delete(stage, cause, name):
    servers = stage.servers_of(name)
    with wiping(stage, cause, [name]):
        for server in servers:
            server.admin.delete(name)


def _evict(admin, policy, share):
    keys, before = admin.dbsize(), admin.info("stats")["evicted_keys"]
    admin.config_set("maxmemory-policy", policy)
    try:
        for step in itertools.count():
            state = admin.info()
            if state["evicted_keys"] - before >= keys * share or "db0" not in state or step > 30:
                return
            admin.config_set("maxmemory", max(1, state["used_memory"] - state["mem_not_counted_for_evict"] - 2**step))
    finally:
        admin.config_set("maxmemory", 0)


async def _force_release(stage, names):
    def direct(servers):
        return [(server.port, server.port) for server in servers]

    def lock_of(name):
        if name in stage.plan.redlock_names:
            return aiolock.AsyncRedlock(voters, name)
        if "semaphore" in name:
            return aiolock.AsyncRedisSemaphore(client, name, PERMITS)
        if "rwlock" in name:
            return aiolock.AsyncRedisReadWriteLock(client, name).write
        return aiolock.AsyncRedisLock(client, name)

    sentinels = [sentinel.port for sentinel in stage.sentinels]
    client = connect(stage.plan.topology, direct(stage.nodes), sentinels) if stage.nodes else None
    voters = [connect("single", [route]) for route in direct(stage.redlock_servers)]
    async with contextlib.AsyncExitStack() as stack:
        for each in filter(None, (client, *voters)):
            stack.push_async_callback(each.aclose)
        for name in names:
            with wiping(stage, "force release", [name]):
                await lock_of(name).force_release()
