"""What waiting for vanished holders covers and costs, beyond what tests/contract checks for every kind."""

import asyncio
import contextlib

import pytest
import redis
from fakeredis import FakeAsyncRedis, FakeServer

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, AsyncRedlock, LockLostError
from aiolock.compat import AsyncLock

from ..support.clocks import timed
from ..support.topologies import ClusterGroup
from ..support.waiting import now, until, until_waiting, use
from ..verification.simulator import Process, Replica, Server, simulated

HELD = "job{job}:aiolock:queue:held:0"


def audible(server, channel=HELD):
    return until(lambda: channel in server.admin.pubsub_channels())


def holding_elsewhere(world, server, **options):
    """A process that holds the name, and leaves when it is told of a loss."""

    async def work():
        with contextlib.suppress(LockLostError):
            async with AsyncRedisLock(server.client(), "job", **options):
                await asyncio.Event().wait()

    process = Process(world, "holder")
    process.spawn(work())
    return process


@pytest.mark.parametrize("kind", [AsyncRedisLock, lambda client, name: AsyncRedlock([client], name)])
@simulated
async def test_a_young_holder_is_found_through_its_waiters(server, client, rival, kind):
    events = []

    async def work(name, seconds):
        with contextlib.suppress(LockLostError):
            async with kind(client, "job"):
                events.append(f"{name} in")
                try:
                    await asyncio.sleep(seconds)
                finally:
                    events.append(f"{name} out")

    first = await kind(rival, "job").acquire()
    tasks = [asyncio.create_task(work(name, 0.15)) for name in "ab"]
    await asyncio.sleep(0.05)
    await first.release()
    await until(lambda: events)
    server.admin.flushall()
    await asyncio.gather(work("newcomer", 0), *tasks)
    assert [each.split()[1] for each in events] == ["in", "out"] * 3


@simulated
async def test_a_flush_between_tests_costs_nothing_or_a_moment_after_contention(server, client, rival):
    await use(AsyncRedisLock(client, "job"))
    server.admin.flushall()
    assert (await timed(use(AsyncRedisLock(client, "job", wait=0))))[0] < 0.002
    await asyncio.gather(*(use(AsyncRedisLock(client, "job")) for _ in range(9)), asyncio.sleep(0.01))
    server.admin.flushall()
    took, hold = await timed(use(AsyncRedisLock(client, "job", wait=0)))
    assert took < 0.06 and not hold.lost


@pytest.mark.parametrize("min_hold", [None, 0.5])
@simulated
async def test_a_frozen_holder_delays_its_successors_once(world, server, client, min_hold):
    holder = holding_elsewhere(world, server, lease=1)
    await audible(server)
    expiry = now() + server.admin.pttl("job") / 1000
    with holder.paused():
        await use(AsyncRedisLock(client, "job"))
        assert now() - expiry == pytest.approx(0.75, abs=0.02)
        for _ in range(3):
            await asyncio.sleep(1)
            assert (await timed(use(AsyncRedisLock(client, "job", min_hold=min_hold))))[0] < 0.005


@simulated
async def test_a_new_holder_is_not_taken_for_a_frozen_one_that_has_died(world, server, client, rival):
    frozen = holding_elsewhere(world, server, lease=1)
    await audible(server)
    frozen.pause(60)
    hold = await AsyncRedisLock(client, "job").acquire()
    await asyncio.sleep(0.5)
    frozen.kill()
    await asyncio.sleep(0.1)
    server.admin.delete("job")
    assert await AsyncRedisLock(rival, "job").try_acquire() is None
    assert hold.lost


@simulated
async def test_a_frozen_holder_that_is_force_released_is_waited_for_only_once(world, server, client):
    holder = holding_elsewhere(world, server)
    await audible(server)
    with holder.paused():
        assert await AsyncRedisLock(client, "job").force_release()
        took, hold = await timed(AsyncRedisLock(client, "job").try_acquire())
    assert hold is not None and took == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("older", [False, True], ids=["empty", "snapshot"])
@simulated
async def test_holders_are_back_after_a_long_outage_before_anybody_enters(server, client, rival, older, real_hold_back):
    kept = await AsyncRedisSemaphore(client, "job", 2).acquire()
    data = server.snapshot() if older else None
    missing = await AsyncRedisSemaphore(client, "job", 2).acquire()
    await asyncio.sleep(1)
    server.kill()
    await asyncio.sleep(8)
    server.start(data)
    assert await AsyncRedisSemaphore(rival, "job", 2).try_acquire() is None
    assert missing.lost and kept.lost != older
    assert await AsyncRedisSemaphore(rival, "job", 2).try_acquire() is not None


@simulated
async def test_most_of_a_redlocks_servers_restart(world, real_hold_back):
    servers = [Server(world) for _ in range(3)]
    hold = await AsyncRedlock([each.client() for each in servers], "job").acquire()
    await asyncio.sleep(1)
    for server in servers[:2]:
        server.kill()
        server.start()
    rival = AsyncRedlock([each.client() for each in servers], "job")
    assert isinstance((await timed(rival.acquire(wait=3)))[1], TimeoutError)
    assert hold.lost
    await rival.acquire(wait=1)


@simulated
async def test_a_suspended_host_knows_at_once_and_its_body_is_interrupted_soon(client, process):
    with pytest.raises(LockLostError):
        async with AsyncRedisLock(client, "job") as hold:
            await asyncio.sleep(1)
            process.suspend(60)
            await asyncio.sleep(0)
            woke = now()
            assert hold.lost
            await asyncio.sleep(20)
    assert now() - woke < 1.1


async def test_neither_another_db_nor_a_pattern_is_waited_for(server, client, closing):
    async with AsyncRedisLock(closing(server.client(db=1)), "job"):
        await audible(server, HELD.replace(":0", ":1"))
        with server.admin.pubsub() as monitor:
            monitor.psubscribe("*")
            assert monitor.get_message(timeout=30)["type"] == "psubscribe"
            before = server.scripts_run()
            async with AsyncRedisLock(client, "job"):
                assert server.admin.keys("*vanished") == []
                assert server.scripts_run() - before <= 4  # and perhaps two for the other hold and the server's state


async def test_a_hold_left_behind_on_fakeredis_is_not_heard_by_the_next_loop():
    fake = FakeServer()

    async def leak():
        client = FakeAsyncRedis(server=fake)
        hold = await AsyncRedisLock(client, "job").acquire()
        await until(lambda: client.pubsub_channels(HELD))
        return hold

    hold = await asyncio.to_thread(asyncio.run, leak())
    async with FakeAsyncRedis(server=fake) as client:
        await client.flushall()
        assert await client.publish(HELD, "") == 0 and hold.remaining


@simulated
async def test_a_compat_hold_is_waited_for_until_it_is_released(server, client, rival):
    lock = AsyncLock(client, "job")
    await lock.acquire()
    await audible(server)
    server.admin.flushall()
    assert not await AsyncLock(rival, "job").acquire(blocking_timeout=2)
    with pytest.raises(Exception, match="no longer owned"):
        await lock.release()
    assert await AsyncLock(rival, "job").acquire(blocking=False)


@pytest.mark.parametrize("age", [0, 1])
@simulated
async def test_nobody_waits_for_a_compat_hold_that_its_token_released(server, client, rival, caplog, age):
    lock = AsyncLock(client, "job")
    await lock.acquire(token="t")
    await asyncio.sleep(age)
    await AsyncLock(rival, "job").do_release("t")
    for _ in range(2):
        assert (await timed(use(AsyncRedisLock(rival, "job"))))[0] < 0.01
        await asyncio.sleep(1)
    assert server.admin.keys("*vanished") == caplog.messages == []


@pytest.mark.parametrize("end", ["fixed", "max_hold", "detached"])
@simulated
async def test_nobody_waits_for_a_hold_whose_time_is_over(client, rival, end):
    options = {"max_hold": 1} if end == "max_hold" else {"lease": 1, "renew": False}
    hold = await AsyncRedisLock(client, "job", **options).acquire()
    waiter = asyncio.create_task(timed(use(AsyncRedisLock(rival, "job"))))
    await until_waiting(AsyncRedisLock(rival, "job"), 1)
    await asyncio.sleep(0.3)
    if end == "detached":
        await hold.detach(0.5)
    assert (await waiter)[0] < 1.01


@simulated
async def test_an_evicted_holder_has_its_moment_even_if_its_reservation_vanishes(server, client, rival):
    hold = await AsyncRedisLock(client, "job").acquire()
    await audible(server)
    forced = now()
    await AsyncRedisLock(rival, "job").force_release()
    await asyncio.sleep(0.1)
    server.admin.flushall()
    await use(AsyncRedisLock(rival, "job"))
    assert now() - forced == pytest.approx(0.78, abs=0.04) and hold.lost


@simulated
async def test_holders_that_came_after_a_force_release_get_their_own_time_to_answer(server, client, rival):
    await AsyncRedisSemaphore(client, "job", 2).acquire()
    await AsyncRedisSemaphore(rival, "job", 2).force_release()
    hold = await AsyncRedisSemaphore(client, "job", 2).acquire()
    await asyncio.sleep(1)
    server.admin.delete("job")
    assert await AsyncRedisSemaphore(rival, "job", 2).try_acquire() is None
    assert hold.lost


@simulated
async def test_a_record_never_overtakes_the_release_of_a_lock_with_its_own_connection(server, proxy, flaky, rival):
    Replica(server)
    await asyncio.sleep(2)
    proxy.jitter = 0.0002
    for _ in range(20):
        async with asyncio.TaskGroup() as tasks:
            with pytest.raises(LockLostError):
                async with AsyncRedisLock(flaky, "job", replicas=1):
                    await asyncio.sleep(0.5)
                    server.admin.delete("job")
                    successor = tasks.create_task(timed(use(AsyncRedisLock(rival, "job"))))
                    await asyncio.sleep(100)
        assert successor.result()[0] < 0.1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@simulated
async def test_a_holder_is_soon_back_behind_a_proxy_that_hangs_up_while_redis_is_down(server, proxy, real_hold_back):
    no_handshake = {"lib_name": None, "lib_version": None, "protocol": 2}
    hold = await AsyncRedisLock(proxy.client(**no_handshake), "job").acquire()
    await asyncio.sleep(1)
    proxy.refusing = True
    proxy.cut()
    await asyncio.sleep(5)
    server.kill()
    server.start()
    proxy.refusing = False
    assert await AsyncRedisLock(server.client(), "job").try_acquire() is None
    assert hold.lost


@simulated
async def test_inside_a_lost_permits_block_asking_for_another_is_an_error_and_lets_nobody_in(server, client, rival):
    semaphore = AsyncRedisSemaphore(client, "job", 1, cancel_on_loss=False)
    with pytest.raises(LockLostError):
        async with semaphore:
            waiter = asyncio.create_task(use(AsyncRedisSemaphore(rival, "job", 1)))
            await asyncio.sleep(0.5)
            server.admin.delete("job")
            took, error = await timed(semaphore.acquire())
            await asyncio.sleep(2)
            assert (took < 0.1, type(error), waiter.done()) == (True, LockLostError, False)
    await waiter


@pytest.mark.full
async def test_a_holder_listens_at_the_new_master_after_a_clusters_manual_failover():
    with ClusterGroup(replicas=True) as group:
        async with group.client() as client, group.client() as rival:
            name = group.name_on(old := group.masters[0])
            hold = await AsyncRedisLock(client, name, lease=6).acquire()
            await until(lambda: held_channels(old))
            new = await asyncio.to_thread(group.fail_over, old)
            await until(lambda: held_channels(new), 15)
            new.admin.delete(name)
            assert await AsyncRedisLock(rival, name).try_acquire() is None
            assert hold.lost


def held_channels(server):
    with contextlib.suppress(redis.ResponseError):  # Redis 6.2 has no sharded channels
        return server.admin.execute_command("PUBSUB", "SHARDCHANNELS", "*:held:*")
    return server.admin.pubsub_channels("*:held:*")
