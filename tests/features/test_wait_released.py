"""wait_released."""

import asyncio
import subprocess
import sys

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockUnavailableError,
)

from ..support.servers import HOST
from ..support.waiting import use
from ..verification.simulator import Server, simulated


@simulated
async def test_a_stampede_wakes_together_on_a_few_scripts(world, server, client, rival):
    lock, callers = AsyncRedisLock(rival, "n"), []
    assert await lock.wait_released(0)
    async with AsyncRedisLock(client, "n"):
        before = server.scripts_run()
        for _ in range(400):
            callers.append(asyncio.create_task(lock.wait_released()))
            await asyncio.sleep(0.001)
        assert not await lock.wait_released(0.5)
        assert (await lock.info()).waiting == 0 and not any(each.done() for each in callers)
    released = world.now
    assert all(await asyncio.gather(*callers))
    assert world.now - released < 0.01 and server.scripts_run() - before < 20
    await asyncio.sleep(0.01)
    assert not server.admin.pubsub_channels()


@simulated
async def test_it_waits_for_those_who_held_at_the_call_and_nobody_else(client):
    lock = AsyncRedisSemaphore(client, "n", 3)
    holds = [await lock.acquire() for _ in range(2)]
    waiting = asyncio.create_task(lock.wait_released())
    await asyncio.sleep(0.1)
    later = await lock.acquire()
    await holds[0].release()
    adopted = await lock.adopt(await holds[1].detach())
    await asyncio.sleep(3)
    assert not waiting.done()
    await adopted.release()
    assert await asyncio.wait_for(waiting, 0.01) and not later.lost


@pytest.mark.parametrize("end", ["min_hold", "lease", "string"])
@simulated
async def test_an_end_that_nothing_announces_is_seen_within_a_second(world, server, client, end):
    if end == "string":
        server.admin.set("b", "theirs", px=3000)
    elif end == "lease":
        await AsyncRedisLock(client, "b", lease=3, renew=False).acquire()
    else:
        await use(AsyncRedisLock(client, "b", min_hold=3))
    assert await AsyncRedisMultiLock(client, ["a", "b"]).wait_released()
    assert 3 <= world.now < 4


@pytest.mark.parametrize(
    ("first", "then", "has_left"),
    [
        ("aaa", "bbb", True),
        ("aa-", "-bb", True),
        ("xaa", "xbb", True),  # a minority's string is no holder
        ("aaa", "abb", True),
        ("aa?", "bb?", True),
        ("abc", "def", True),
        ("xaa", "yaa", False),
        ("aaa", "a-?", False),  # the silent one may make a majority
        ("aaa", "ba?", False),
        ("abc", "-bc", False),
    ],
)
@simulated
async def test_a_redlock_tells_one_string_lock_from_the_next(world, first, then, has_left):
    """A letter is the string on one server. `-` has none, and `?` is silent."""
    servers = [Server(world) for _ in first]

    def store(values):
        for server, value in zip(servers, values, strict=True):
            if value == "?":
                server.pause()
            elif value == "-":
                server.admin.delete("n")
            else:
                server.admin.set("n", value, ex=600)

    store(first)
    waiting = asyncio.create_task(AsyncRedlock([each.client() for each in servers], "n").wait_released(2.1))
    await asyncio.sleep(1.1)
    assert not waiting.done()
    store(then)
    assert await waiting is has_left


@simulated
async def test_it_rides_out_an_outage_but_does_not_call_one_a_release(server, proxy, client, flaky):
    lock = AsyncRedisLock(flaky, "n")
    async with AsyncRedisLock(client, "n"):
        patient, hurried = (asyncio.create_task(lock.wait_released(wait)) for wait in (None, 3))
        await asyncio.sleep(0.1)
        proxy.refusing = True
        proxy.cut()
        for call in lock.wait_released(), hurried:
            with pytest.raises(LockUnavailableError):
                await call
        proxy.refusing = False
    assert await patient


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
