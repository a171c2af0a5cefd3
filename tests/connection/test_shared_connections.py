"""Which clients share our connections, and what they still keep apart."""

import gc
import sys
import weakref

import pytest
from redis.asyncio import Redis

from aiolock import AsyncRedisLock
from aiolock._core.runtime import current_runtime

from ..support.topologies import ClusterGroup, SentinelGroup
from ..support.waiting import use
from ..verification.simulator import simulated


def connections_made(server):
    return server.admin.info("stats")["total_connections_received"]


async def test_a_new_client_for_each_request_costs_no_connection_and_is_not_kept(server):
    before, pools = connections_made(server), []
    for number in range(60):
        make = [server.client, lambda: Redis.from_url(server.url), lambda: server.client(decode_responses=True)]
        async with make[number % 3]() as client:
            pools.append(weakref.ref(client.connection_pool))
            await use(AsyncRedisLock(client, "job"))
    assert connections_made(server) - before == 1
    gc.collect()
    assert sum(pool() is not None for pool in pools) <= 2  # the first and the last


async def test_pools_may_be_collected_while_their_connections_close(client):
    class Pool:
        """Unlike some of redis-py's, it is freed as soon as it is dropped."""

    def drop_a_pool(*_):
        if pools and sys._getframe(1).f_globals["__name__"] == type(sessions).__module__:
            pools.pop()

    await use(AsyncRedisLock(client, "job"))
    sessions, pools, thresholds = current_runtime().connections, [Pool() for _ in range(100)], gc.get_threshold()
    for pool in pools:
        sessions.bind(client, pool, {})
    del pool
    pairs = [(each, each) for each in range(3000)]  # a pair that Python has in stock starts no collection
    gc.callbacks.append(drop_a_pool)
    gc.set_threshold(1)
    try:
        sessions.close()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(drop_a_pool)
        del pairs
    assert not sessions.bindings


@pytest.mark.full
@pytest.mark.parametrize(
    ("build", "settings"), [(SentinelGroup, {}), (ClusterGroup, {}), (ClusterGroup, {"read_from_replicas": True})]
)
@pytest.mark.filterwarnings("ignore:.*read_from_replicas:DeprecationWarning")
async def test_nor_does_one_for_sentinel_or_cluster(build, settings):
    with build() as group:
        owners = set()
        for _ in range(20):
            client = group.client(**settings)
            owners.add((await use(AsyncRedisLock(client, "job"))).owner.partition(":")[0])
            await client.aclose()
    assert len(owners) == 1


@pytest.mark.parametrize("other", [{"db": 1}, {"client_name": "shop"}, {"username": "default", "password": "any"}])
async def test_clients_that_differ_share_nothing(server, client, closing, other):
    before = connections_made(server)
    for each in client, closing(server.client(**other)):
        await use(AsyncRedisLock(each, "job"))
    assert connections_made(server) - before == 2


async def test_a_client_that_changes_its_settings_takes_no_other_along(server, client, rival):
    for each in client, rival:
        await use(AsyncRedisLock(each, "job"))
    client.connection_pool.connection_kwargs["db"] = 1
    server.admin.client_kill_filter(_type="normal", skipme=True)
    async with AsyncRedisLock(rival, "here"), AsyncRedisLock(client, "there"):
        assert (server.admin.exists("here"), server.admin.exists("there")) == (1, 0)


@simulated
async def test_clients_that_share_a_connection_are_still_not_one_owner(client, rival):
    async with AsyncRedisLock(client, "job"):
        assert await AsyncRedisLock(rival, "job").try_acquire() is None
        assert not await AsyncRedisLock(rival, "job").owned()


async def test_results_are_shaped_by_the_locks_own_client(client):
    other = Redis(connection_pool=client.connection_pool)
    other.set_response_callback("GET", lambda reply, **_: "shaped")
    results = []
    for each in client, other:
        async with AsyncRedisLock(each, "job") as hold, hold.transaction() as tx:
            tx.get("missing")
        results += tx.results
    assert results == [None, "shaped"]


async def test_a_client_is_not_given_the_connection_of_anothers_former_settings(server, client, closing):
    await use(AsyncRedisLock(client, "job"))
    client.connection_pool.connection_kwargs["db"] = 1
    async with AsyncRedisLock(closing(server.client(db=1)), "there"):
        assert not server.admin.exists("there")  # in db 0
