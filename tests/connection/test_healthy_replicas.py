"""The default, `replicas=None`, without Sentinel."""

import asyncio
import contextlib

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    blocking,
    compat,
)
from aiolock._net import lane, replica_health, replication

from ..support import replicated
from ..support.observing import Load, connections, holds, until_renewed
from ..support.proxy import Proxy
from ..support.servers import HOST, Server
from ..support.topologies import ClusterGroup, Replicated, wait_for_replicas
from ..support.waiting import cancel, until, use

shared, group, server = replicated.shared, replicated.group, replicated.server


@pytest.fixture
def alone():
    with Server() as server:
        yield server


@pytest.fixture
def never_left_out(monkeypatch):
    """A write waits until the replicas answer, so that no test races the timeout."""
    monkeypatch.setattr(replication, "MISSED_AFTER", 600)
    monkeypatch.setattr(replication, "_out_of_time", lambda write, now: False)


@pytest.fixture
def left_out(monkeypatch):
    """The length of each absence that a replica was given."""
    lengths, leave_out = [], replica_health.ReplicaHealth.leave_out

    def record(health, name, missed, now):
        leave_out(health, name, missed, now)
        lengths.append(health._absences[name].length)

    monkeypatch.setattr(replica_health.ReplicaHealth, "leave_out", record)
    return lengths


def calls(server, command):
    return server.admin.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


async def after_some_waits(server, task=None):
    """Until three more WAITs have come, while `task` is still waiting."""
    before = calls(server, "wait")
    await until(lambda: (task and task.done()) or calls(server, "wait") >= before + 3, 5)
    assert not (task and task.done())


@contextlib.asynccontextmanager
async def held_up(master, replica, call):
    """Checks that `call()` doesn't end while `replica` is frozen. Yields its result."""
    with replica.paused():
        task = asyncio.ensure_future(call())
        await after_some_waits(master, task)
    yield await task


KINDS = {
    "mutex": lambda client: AsyncRedisLock(client, "lock"),
    "semaphore": lambda client: AsyncRedisSemaphore(client, "lock", 2),
    "reader": lambda client: AsyncRedisReadWriteLock(client, "lock").read,
    "multilock": lambda client: AsyncRedisMultiLock(client, ["lock", "other"]),
    "redlock": lambda client: AsyncRedlock([client], "lock"),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_a_grant_and_an_extension_wait_for_every_healthy_replica(group, client, never_left_out, kind):
    async with held_up(group.master, group.replicas[0], KINDS[kind](client).acquire) as hold:
        assert all(replica.admin.exists("lock") for replica in group.replicas)
    async with held_up(group.master, group.replicas[1], lambda: hold.extend(600)):
        assert all(replica.admin.pttl("lock") > 30_000 for replica in group.replicas)
    await hold.release()


async def test_so_do_a_detachment_and_an_adoption(group, client, never_left_out):
    lock = AsyncRedisLock(client, "lock")
    hold = await lock.acquire()
    async with (
        held_up(group.master, group.replicas[0], lambda: hold.detach(60)) as token,
        held_up(group.master, group.replicas[0], lambda: lock.adopt(token)) as adopted,
    ):
        assert all(holds(replica, adopted) for replica in group.replicas)
    await adopted.release()


async def test_so_does_a_blocking_lock(group, never_left_out):
    def enter():
        with blocking.RedisLock(group.master.admin, "lock") as hold:
            return all(holds(replica, hold) for replica in group.replicas)

    async with held_up(group.master, group.replicas[0], lambda: asyncio.to_thread(enter)) as replicated:
        assert replicated


async def test_so_does_compat(group, client, never_left_out):
    lock = compat.AsyncLock(client, "lock", timeout=30, thread_local=False)
    async with held_up(group.master, group.replicas[0], lock.acquire):
        assert all(replica.admin.exists("lock") for replica in group.replicas)
    await lock.release()


async def test_batched_renewals_move_no_deadline_until_the_replicas_have_them(group, client, never_left_out):
    held = await asyncio.gather(*(AsyncRedisLock(client, f"lock:{i}", lease=3).acquire() for i in range(20)))
    await asyncio.gather(*(hold.extend() for hold in held))  # a batch needs the script to be known
    with group.replicas[0].paused():
        await until_renewed(group.master, "lock:19")
        await after_some_waits(group.master)
        assert all(hold.remaining < 2.2 for hold in held)
    await until(lambda: all(hold.remaining > 2.2 for hold in held))
    await asyncio.gather(*(hold.release() for hold in held))


@pytest.mark.full
async def test_renewals_that_are_due_together_share_a_wait(group, client):
    held = await asyncio.gather(*(AsyncRedisLock(client, f"lock:{i}", lease=1.5).acquire() for i in range(100)))
    await asyncio.gather(*(hold.extend() for hold in held))
    before = calls(group.master, "wait")
    await until_renewed(group.master, "lock:99")
    await until(lambda: calls(group.master, "wait") > before)
    assert calls(group.master, "wait") - before < 25
    await asyncio.gather(*(hold.release() for hold in held))


async def test_zero_waits_for_none(group, client, never_left_out):
    with group.replicas[0].paused():
        async with AsyncRedisLock(client, "lock", replicas=0) as hold:
            await hold.extend()
    assert calls(group.master, "wait") == 0


async def test_default_locks_and_inspection_share_one_connection(server, closing):
    client = closing(server.client(client_name="ours"))
    lock = AsyncRedisLock(client, "lock")
    await use(lock)
    await use(AsyncRedisLock(client, "other", replicas=0))
    assert not await lock.locked() and not await lock.force_release()
    assert len([each for each in connections(server, "ours") if "P" not in each["flags"]]) == 1


async def test_a_frozen_replica_costs_one_stall_and_no_error(group, client, left_out):
    lock = AsyncRedisLock(client, "lock", wait=0)
    await use(lock)
    with group.replicas[0].paused():
        await use(lock)
        assert len(left_out) == 1
        before = calls(group.master, "wait")
        for _ in range(20):
            async with lock as hold:
                assert holds(group.replicas[1], hold)
        assert len(left_out) == 1 and calls(group.master, "wait") - before < 40


@pytest.mark.full
async def test_a_replica_that_keeps_missing_is_left_out_for_longer_and_comes_back(group, client, left_out, monkeypatch):
    monkeypatch.setattr(replication, "MISSED_AFTER", 0.15)
    monkeypatch.setattr(replica_health, "FIRST_ABSENCE", 0.1)
    monkeypatch.setattr(lane, "ASK_EVERY", 0.1)
    lock = AsyncRedisLock(client, "lock")
    await use(lock)
    for misses, absence in enumerate((0.1, 0.2, 0.4), 1):
        with group.replicas[0].paused():
            await use(lock)
        assert len(left_out) == misses and left_out[-1] == absence
        await asyncio.to_thread(wait_for_replicas, group.master, 2)
        await asyncio.sleep(absence + lane.ASK_EVERY_IN_FLUX)


async def test_short_leases_outlive_a_stall_on_their_connection(group, client, left_out):
    short = [await AsyncRedisLock(client, f"short:{i}", lease=0.3).acquire() for i in range(3)]
    with group.replicas[0].paused():
        await use(AsyncRedisLock(client, "long"))
        assert left_out
    for hold in short:
        await hold.release()  # which would raise after a loss


@pytest.mark.full
async def test_a_short_lease_alone_outlives_its_own_renewals_wait(group, client, left_out):
    async with AsyncRedisLock(client, "short", lease=0.3):
        with group.replicas[0].paused():
            await until(lambda: left_out)


async def test_cancelling_during_a_stall_leaves_nothing(group, client, never_left_out):
    with group.replicas[0].paused():
        attempt = asyncio.create_task(AsyncRedisLock(client, "lock").acquire())
        await after_some_waits(group.master, attempt)
        await cancel(attempt)
        assert not group.master.admin.exists("lock")


@pytest.mark.full
async def test_a_distant_replica_of_a_busy_master_is_waited_for_and_never_left_out(alone, closing, left_out):
    with Proxy(alone.port) as far, Server(f"replicaof {HOST} {far.port}") as replica:
        await asyncio.to_thread(wait_for_replicas, alone, 1)
        far.reply_delay = 0.08
        client = closing(alone.client())
        async with Load([AsyncRedisLock(client, "busy", replicas=0)]).running():
            for _ in range(3):
                async with AsyncRedisLock(client, "lock") as hold:
                    assert holds(replica, hold)
    assert left_out == []


@pytest.mark.full
async def test_replicas_are_added_and_die_under_load_without_an_error(alone, closing, left_out):
    async with Load([AsyncRedisLock(closing(alone.client()), "lock") for _ in range(2)]).running() as load:
        await load.progress()
        with Server(f"replicaof {HOST} {alone.port}"):
            await until(lambda: calls(alone, "wait"))
            await load.progress()
        await load.progress()
    assert left_out


@pytest.mark.full
async def test_a_replica_that_came_while_the_connection_was_idle_is_waited_for(alone, closing, never_left_out):
    lock = AsyncRedisLock(closing(alone.client()), "lock")
    await use(lock)
    with Server(f"replicaof {HOST} {alone.port}") as replica:
        await asyncio.gather(asyncio.to_thread(wait_for_replicas, alone, 1), asyncio.sleep(lane.ASK_EVERY))
        async with held_up(alone, replica, lock.acquire) as hold:
            await hold.release()


async def test_a_write_that_outlasts_the_last_info_waits_for_a_new_one(alone, closing, monkeypatch):
    monkeypatch.setattr(lane, "ASK_EVERY", 0.2)
    monkeypatch.setattr(lane, "ROUND_TRIP", 0)
    lock = AsyncRedisLock(closing(alone.client()), "lock")
    await use(lock)
    before = calls(alone, "info")
    with alone.paused():
        attempt = asyncio.create_task(use(lock))
        await asyncio.sleep(0.25)
    await attempt
    assert calls(alone, "info") - before >= 3  # the test's own, and the script's two


async def test_without_replicas_a_hold_is_two_commands_and_an_idle_connection_none(
    alone, closing, monkeypatch, no_holder_listener
):
    def scripts():
        """With those that ask for INFO, which `scripts_run` leaves out."""
        return calls(alone, "eval") + calls(alone, "evalsha")

    monkeypatch.setattr(lane, "ASK_EVERY", 600)
    lock = AsyncRedisLock(closing(alone.client()), "lock")
    for _ in range(10):
        await use(lock)
    assert (scripts(), calls(alone, "wait")) == (1 + 2 * 10, 0)

    monkeypatch.setattr(lane, "ASK_EVERY", 0.01)
    await use(AsyncRedisLock(closing(alone.client(client_name="another")), "lock"))
    before = scripts()
    await asyncio.sleep(0.1)
    assert scripts() == before


@pytest.mark.full
async def test_a_grant_whose_master_is_demoted_meanwhile_does_not_count(closing, never_left_out):
    with Replicated() as pair, Proxy(pair.master.port) as proxy:
        with pair.replicas[0].paused():
            attempt = asyncio.create_task(use(AsyncRedisLock(closing(proxy.client()), "lock")))
            await after_some_waits(pair.master, attempt)
            pair.master.admin.replicaof(HOST, pair.replicas[0].port)
            [error] = await asyncio.gather(attempt, return_exceptions=True)
        assert "unavailable" in str(error)


@pytest.mark.full
async def test_on_cluster_each_node_has_its_own_replicas_and_a_failover_keeps_the_hold(closing, left_out):
    with ClusterGroup(replicas=True, node_timeout_ms=1500) as shards:
        client, rival = closing(shards.client()), closing(shards.client())
        other, old, _ = shards.masters
        lock = AsyncRedisLock(client, shards.name_on(old), lease=600)
        with shards.replica_of(other).paused():
            await use(AsyncRedisLock(client, shards.name_on(other)))
        assert len(left_out) == 1
        async with held_up(old, shards.replica_of(old), lock.acquire) as hold:
            await asyncio.to_thread(shards.kill_master, old)
        assert await AsyncRedisLock(rival, hold.name).try_acquire() is None
        await hold.extend()
        await hold.release()
