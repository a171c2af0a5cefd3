"""Sentinels and Cluster nodes that have no plain port, and want a client certificate and a login."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support import encrypted
from ..support.observing import channels, has_sharded_pubsub, holds, until_extended, until_listening
from ..support.topologies import ClusterGroup, SentinelGroup, role, wait_for_replicas
from ..support.waiting import until, use

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")]
tls, unfinished_goodbyes = encrypted.tls, encrypted.unfinished_goodbyes

USER = "user app on >open-sesame ~* &* +@all"
LOGIN = {"username": "app", "password": "open-sesame"}
ADMIN_PASSWORD, SENTINEL_PASSWORD = "root-of-all", "swordfish"
NEVER_DOWN = 600_000  # a busy machine must not start a failover of its own
PUSHED_WITHIN = 20  # with `no_timer`, only a message wakes a waiter before the lease ends

REFUSALS = pytest.mark.parametrize(
    "wrong",
    [{"ssl_certfile": None, "ssl_keyfile": None}, {"ssl_ca_certs": None}, {"password": "wrong"}],
    ids=["no client certificate", "unknown authority", "wrong password"],
)


def sentinel_group(tls):
    passwords = {"password": ADMIN_PASSWORD, "sentinel_password": SENTINEL_PASSWORD}
    return SentinelGroup(down_after_ms=NEVER_DOWN, config=[USER], tls=tls, **passwords)


@pytest.fixture(scope="module")
def sentinels(tls):
    with sentinel_group(tls) as group:
        yield group


@pytest.fixture
def own_sentinels(tls):
    with sentinel_group(tls) as group:
        yield group


@pytest.fixture(scope="module")
def shards(tls):
    with ClusterGroup(password=ADMIN_PASSWORD, config=[USER], tls=tls) as group:
        yield group


@pytest.fixture
def replicated_shards(tls):
    with ClusterGroup(replicas=True, password=ADMIN_PASSWORD, config=[USER], tls=tls) as group:
        yield group


@pytest.fixture
def connect(tls, closing):
    def connect(group, **changes):
        settings = tls.client_settings() | LOGIN | changes
        if isinstance(group, SentinelGroup):
            settings["sentinel_kwargs"] = tls.client_settings() | {"password": SENTINEL_PASSWORD}
        return closing(group.client(**settings))

    return connect


async def until_heard(server, name):
    clustered = server.admin.info("cluster")["cluster_enabled"]
    await until_listening(server, name, sharded=clustered and has_sharded_pubsub(server))


async def contend(connect, group, server, name):
    """A hold, and another client's task that has subscribed on `server` to wait for it."""
    hold = await AsyncRedisLock(connect(group), name, lease=60, renew=False).acquire()
    assert holds(server, hold)
    waiter = asyncio.create_task(use(AsyncRedisLock(connect(group), name, wait=None)))
    await until_heard(server, name)
    return hold, waiter


async def hand_over(hold, waiter):
    assert not waiter.done()
    await hold.release()
    async with asyncio.timeout(PUSHED_WITHIN):
        assert (await waiter).fence > hold.fence


async def test_a_hand_off_is_pushed_on_sentinel(sentinels, connect, no_timer):
    await hand_over(*await contend(connect, sentinels, sentinels.master, "job"))


async def test_a_hand_off_is_pushed_on_every_shard(shards, connect, no_timer):
    for master in shards.masters:
        await hand_over(*await contend(connect, shards, master, shards.name_on(master)))


async def test_a_sentinels_announcement_is_followed(own_sentinels, connect, no_timer):
    old = own_sentinels.master
    hold, waiter = await contend(connect, own_sentinels, old, "job")
    await asyncio.to_thread(wait_for_replicas, old, 1)
    new = await asyncio.to_thread(own_sentinels.fail_over)
    await until_heard(new, "job")
    await until(lambda: not channels(old, "job"))
    assert role(old) == "master"  # so no error sent the client away
    await until_extended(new, hold)
    await hand_over(hold, waiter)


async def test_a_moved_slot_is_followed(shards, connect, no_timer):
    source, target, _ = shards.masters
    name = shards.name_on(source, "moving")
    hold, waiter = await contend(connect, shards, source, name)
    await asyncio.to_thread(list, shards.migration(name, target))
    await until_extended(target, hold)
    if has_sharded_pubsub(target):  # an ordinary subscription has no need to move
        await until_heard(target, name)
    await hand_over(hold, waiter)


async def test_a_clusters_failover_is_followed(replicated_shards, connect, no_timer):
    old = replicated_shards.masters[0]
    name = replicated_shards.name_on(old)
    hold, waiter = await contend(connect, replicated_shards, old, name)
    new = await asyncio.to_thread(replicated_shards.fail_over, old)
    old.kill()
    await until_heard(new, name)
    await until_extended(new, hold)
    await hand_over(hold, waiter)


@REFUSALS
async def test_a_master_that_cannot_be_trusted_or_entered_is_unavailable(sentinels, connect, wrong):
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(connect(sentinels, **wrong), "refused", wait=2).acquire()


@REFUSALS
async def test_a_cluster_that_cannot_be_trusted_or_entered_is_unavailable(shards, connect, wrong):
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(connect(shards, **wrong), "refused", wait=2).acquire()
