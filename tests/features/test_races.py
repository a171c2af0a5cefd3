"""Hand-overs, threads and watchers, when something else happens at the same time."""

import asyncio
import subprocess
import sys
import threading

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisSemaphore, LockLostError, LockUnavailableError

from ..support.servers import HOST
from ..support.waiting import until, use
from ..verification.simulator import simulated
from .test_handover import read, write

CLOSES_ITS_LOOP = """
import asyncio, sys, redis.asyncio, aiolock

lock = aiolock.AsyncRedisLock(redis.asyncio.Redis(host=sys.argv[1], port=int(sys.argv[2])), "n")
loop = asyncio.new_event_loop()
waiting = loop.create_task(lock.wait_released())
loop.run_until_complete(asyncio.sleep(0.3))
loop.close()
"""


def test_a_loop_can_be_closed_while_a_task_waits_for_a_release(server):
    server.admin.set("n", "theirs", ex=60)
    subprocess.run([sys.executable, "-c", CLOSES_ITS_LOOP, HOST, str(server.port)], timeout=8, check=True)


@simulated
async def test_wait_released_works_after_every_other_task_is_cancelled(client, rival):
    lock = AsyncRedisLock(rival, "n")
    await AsyncRedisLock(client, "n", lease=3, renew=False).acquire()
    earlier = asyncio.create_task(lock.wait_released())
    await asyncio.sleep(0.5)
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
    async with asyncio.timeout(20):
        assert await lock.wait_released(5)
    assert earlier.cancelled()


@simulated
async def test_wait_released_keeps_to_its_wait_when_redis_is_stalled(world, server, client):
    lock = AsyncRedisLock(client, "n")
    with server.paused():
        earlier = asyncio.create_task(lock.wait_released())
        await asyncio.sleep(0.1)
        with pytest.raises(LockUnavailableError):
            await lock.wait_released(0.1)
        assert world.now < 2.2
        with pytest.raises(LockUnavailableError):
            await earlier


@simulated
async def test_wait_released_does_not_take_a_newcomer_for_an_adopter(proxy, flaky):
    proxy.latency = 0.00001  # so that both grants fall in one millisecond
    lock = AsyncRedisSemaphore(flaky, "n", 2)
    first = await lock.acquire()
    waiting = asyncio.create_task(lock.wait_released(5))
    await asyncio.sleep(0.0002)
    async with lock:
        await first.release()
        assert await waiting


@pytest.mark.parametrize("renew", [True, False])
@simulated
async def test_a_force_release_is_pushed_after_a_short_outage(proxy, client, flaky, renew):
    hold = await AsyncRedisLock(flaky, "n", lease=90, renew=renew).acquire()
    await asyncio.sleep(2)
    proxy.refusing = True
    proxy.cut()
    await asyncio.sleep(0.3)
    proxy.refusing = False
    await asyncio.sleep(5)
    await AsyncRedisLock(client, "n").force_release()
    await asyncio.sleep(0.25)
    assert hold.lost


@simulated
async def test_a_hold_detached_with_its_downgrade_unfinished_is_a_read(proxy, client, flaky, rival):
    hold = await write(flaky).acquire()
    proxy.refusing = True
    proxy.cut()
    with pytest.raises(LockUnavailableError):
        await hold.downgrade()
    await asyncio.sleep(1)
    proxy.refusing = False
    async with await read(client).adopt(await hold.detach()):
        await use(read(rival, wait=5))


@pytest.mark.parametrize("cancelled_in", ["the block", "its exit"])
async def test_a_thread_hears_of_a_cancellation_that_waits_in_another_task(client, cancelled_in):
    started, give_up, running = threading.Event(), threading.Event(), []

    def work(hold):
        started.set()
        while not give_up.wait(0.005):
            hold.check()

    async def handler():
        async with AsyncRedisLock(client, "n") as hold:
            running.append(asyncio.create_task(hold.run_in_thread(work, hold)))
            await asyncio.sleep(60 if cancelled_in == "the block" else 0)

    task = asyncio.create_task(handler())
    await until(started.is_set)
    await asyncio.sleep(0.05)
    task.cancel()
    await asyncio.wait([task], timeout=2)
    give_up.set()
    await asyncio.wait([task])
    with pytest.raises(LockLostError):
        await running[0]
    assert task.cancelled()


async def test_a_multilock_that_lost_one_name_keeps_the_others_for_its_thread(server, client):
    started, may_end = threading.Event(), threading.Event()

    async def handler():
        async with AsyncRedisMultiLock(client, ["a", "b"], lease=1) as hold:
            await hold.run_in_thread(lambda: (started.set(), may_end.wait(10)))

    task = asyncio.create_task(handler())
    await until(started.is_set)
    server.admin.delete("a")
    await asyncio.sleep(2.5)
    kept = server.admin.exists("b")
    may_end.set()
    with pytest.raises(LockLostError):
        await task
    assert kept
