import asyncio

import pytest

from aiolock import AsyncRedisLock, LockLostError, LockUnavailableError

from ..support import internals, replicated
from ..support.observing import Load, holds, until_listening, waiting_on
from ..support.servers import Server
from ..support.topologies import ClusterGroup, SentinelGroup, cut_off, role
from ..support.waiting import cancel, until, use

shared, group, server = replicated.shared, replicated.group, replicated.server


@pytest.fixture
def endless_wait(monkeypatch):
    """WAIT ends only when the replicas answer, so that no test races its timeout."""
    monkeypatch.setattr(internals.WAIT_MS, 600_000)


def waits(server):
    return server.admin.info("commandstats").get("cmdstat_wait", {"calls": 0})["calls"]


async def until_blocked(server):
    await until(lambda: server.admin.info("clients")["blocked_clients"])


async def test_replicas_have_a_grant_and_an_extension_before_they_count(group, client, endless_wait):
    lock = AsyncRedisLock(client, "lock", wait=30, replicas=2)
    with group.replicas[0].paused():
        attempt = asyncio.create_task(lock.acquire())
        await until_blocked(group.master)
        assert not attempt.done()
    hold = await attempt
    assert all(holds(replica, hold) for replica in group.replicas)
    await hold.extend(600)
    assert all(replica.admin.pttl("lock") > 30_000 for replica in group.replicas)
    await hold.release()


async def test_only_as_many_as_asked_for_must_acknowledge(group, client):
    with group.replicas[0].paused():
        async with AsyncRedisLock(client, "lock", replicas=1) as hold:
            assert holds(group.replicas[1], hold)


@pytest.mark.parametrize("method", ["acquire", "try_acquire"])
async def test_an_unacknowledged_grant_is_undone(group, client, rival, method):
    """Redisson 4706: the failed attempt left its hold behind."""
    with group.replicas[0].paused():
        with pytest.raises(LockUnavailableError, match="1 of 2 replicas"):
            await getattr(AsyncRedisLock(client, "lock", replicas=2), method)()
        assert not group.master.admin.exists("lock")
        await use(AsyncRedisLock(rival, "lock", wait=0))


async def test_a_waiter_whose_grant_is_unacknowledged_passes_its_turn_on(group, client, rival, no_timer):
    hold = await AsyncRedisLock(rival, "lock", lease=600).acquire()
    first = asyncio.create_task(use(AsyncRedisLock(client, "lock", lease=600, replicas=2)))
    await until_listening(group.master, "lock")
    second = asyncio.create_task(use(AsyncRedisLock(rival, "lock")))
    await until(lambda: waiting_on(group.master, "lock") == 2)
    with group.replicas[0].paused():
        await hold.release()
        with pytest.raises(LockUnavailableError, match="replicas"):
            await first
        await asyncio.wait_for(second, 10)


async def test_cancelling_while_replicas_are_awaited_leaves_nothing(group, client):
    with group.replicas[0].paused():
        attempt = asyncio.create_task(AsyncRedisLock(client, "lock", replicas=2).acquire())
        await until_blocked(group.master)
        await cancel(attempt)
        assert not group.master.admin.exists("lock")


async def test_a_hold_is_lost_when_its_renewals_are_unacknowledged(group, client):
    with pytest.raises(LockLostError, match="replicas"):
        async with AsyncRedisLock(client, "lock", lease=2, replicas=2):
            with group.replicas[0].paused():
                await asyncio.sleep(30)
    await until(lambda: not group.master.admin.exists("lock"))


async def test_an_unacknowledged_extension_fails_and_keeps_the_hold(group, client):
    async with AsyncRedisLock(client, "lock", replicas=2) as hold:
        with group.replicas[0].paused(), pytest.raises(LockUnavailableError, match="replicas"):
            await hold.extend(600)
        assert 0 < hold.remaining < 30
        await hold.extend(600)
        assert hold.remaining > 30


@pytest.mark.parametrize("replicas", [0, 1])
async def test_wait_does_not_delay_another_lock(group, client, replicas, endless_wait):
    """An extension takes a renewal's path. Behind the WAIT, it would get no answer."""
    async with AsyncRedisLock(client, "other", replicas=replicas) as other:
        with group.replicas[0].paused():
            attempt = asyncio.create_task(use(AsyncRedisLock(client, "lock", wait=30, replicas=2)))
            await until_blocked(group.master)
            await other.extend(600)
            assert not attempt.done()
        await attempt


async def test_the_timeouts_of_many_attempts_do_not_add_up(group, client):
    with group.replicas[0].paused():
        locks = [AsyncRedisLock(client, f"lock:{i}", replicas=2) for i in range(50)]
        errors = await asyncio.gather(*(lock.acquire() for lock in locks), return_exceptions=True)
    assert all("1 of 2 replicas" in str(error) for error in errors)
    assert waits(group.master) == 1
    assert not group.master.admin.exists(*(f"lock:{i}" for i in range(50)))


async def test_contended_grants_with_replicas(group, client, rival, no_timer):
    async with Load([AsyncRedisLock(each, "lock", replicas=2) for each in (client, rival) * 3]).running() as load:
        await load.progress(50)
    assert waits(group.master) >= len(load.fences)


@pytest.fixture
def restricted(closing):
    with Server('rename-command WAIT ""', 'rename-command INFO ""') as server:
        yield closing(server.client())


async def test_a_server_without_wait_and_info_serves_the_defaults(restricted):
    """Redisson 4082: every lock failed on hosted servers that refuse these commands."""
    lock = AsyncRedisLock(restricted, "lock")
    async with lock as hold:
        await hold.extend()
        assert await lock.owned()
    assert not await lock.locked()


async def test_a_server_without_wait_refuses_replicas_clearly(restricted):
    """Redisson 4082."""
    with pytest.raises(LockUnavailableError, match="replicas=1 needs WAIT"):
        await AsyncRedisLock(restricted, "lock", replicas=1).acquire()
    assert not await restricted.exists("lock")


@pytest.fixture
def sentinels():
    with SentinelGroup(replicas=2) as group:
        yield group


@pytest.mark.full
async def test_only_a_hold_that_all_replicas_have_is_sure_to_survive_a_failover(sentinels, closing):
    """The hazard of fewer than all: the replica that missed the grant may be the one that is promoted."""
    client, rival = closing(sentinels.client()), closing(sentinels.client())
    stale, current = sentinels.replicas
    safe = await AsyncRedisLock(client, "all", lease=600, replicas=2).acquire()
    cut_off(stale)
    exposed = [await AsyncRedisLock(client, f"only {n}", lease=600, replicas=n).acquire() for n in (0, 1)]
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, "refused", replicas=2).acquire()

    current.kill()
    assert await asyncio.to_thread(sentinels.kill_master) is stale
    for hold in exposed:
        await asyncio.wait_for(hold.wait_lost(), 30)
        with pytest.raises(LockLostError, match="failover"):
            await hold.release()
        assert (await use(AsyncRedisLock(rival, hold.name, wait=0))).fence > hold.fence
    assert await AsyncRedisLock(rival, "all").try_acquire() is None
    await safe.release()
    assert not stale.admin.exists("all")


@pytest.fixture
def switched():
    with SentinelGroup(replicas=1, down_after_ms=60_000) as group:
        yield group


async def test_with_all_replicas_a_replaced_master_grants_nothing(switched, closing):
    """The client is tied to the old master, like one that has yet to hear the announcement."""
    lock = AsyncRedisLock(closing(switched.master.client()), "lock", replicas=1)
    await use(lock)
    await asyncio.to_thread(switched.fail_over)
    with pytest.raises(LockUnavailableError, match="0 of 1 replicas"):
        await lock.acquire()
    assert role(switched.master) == "master"


@pytest.fixture
def shards():
    with ClusterGroup(replicas=True, node_timeout_ms=1500) as group:
        yield group


@pytest.mark.full
async def test_on_cluster_the_shards_own_replica_acknowledges_and_takes_over(shards, closing):
    client, rival = closing(shards.client()), closing(shards.client())
    healthy, old, _ = shards.masters
    safe, exposed, refused = (shards.name_on(old, prefix) for prefix in ("safe", "exposed", "refused"))
    kept = await AsyncRedisLock(client, safe, lease=600, replicas=1).acquire()
    cut_off(shards.replica_of(old))
    dropped = await AsyncRedisLock(client, exposed, lease=600).acquire()
    with pytest.raises(LockUnavailableError, match="0 of 1 replicas"):
        await AsyncRedisLock(client, refused, replicas=1).acquire()
    assert not old.admin.exists(refused)
    await use(AsyncRedisLock(client, shards.name_on(healthy), replicas=1))

    new = await asyncio.to_thread(shards.kill_master, old)
    assert await AsyncRedisLock(rival, safe).try_acquire() is None
    with pytest.raises(LockLostError, match="failover"):
        await dropped.extend()
    with pytest.raises(LockUnavailableError, match="0 of 1 replicas"):  # the cost: the new master has none yet
        await kept.extend()
    await kept.release()
    assert not new.admin.exists(safe)
