"""What the short cuts for crowds must not break: deadlines, time bounds and wake-ups."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, LockError
from aiolock._base import clock

from ..support.waiting import use
from ..verification.simulator import Process, Proxy, simulated


@simulated
async def test_a_batched_renewal_confirms_the_ttl_that_it_sent(world, server, proxy, client, flaky):
    async with AsyncRedisLock(flaky, "warm") as warm:
        await warm.extend()
    proxy.reply_delay = 0.6  # a's renewal leaves at 1 s, b is granted at 1.2 s, and the renewal is answered at 1.6 s
    world.after(1.1, setattr, proxy, "request_delay", 1000)
    hold = await AsyncRedisMultiLock(flaky, ["a", "b"], lease=30, max_hold=3).acquire(wait=0)
    assert hold._state.grants[0].lease.remaining(clock.now()) <= server.admin.pttl("a") / 1000


@pytest.mark.parametrize("wait", [None, 60])
@simulated
async def test_giving_back_holds_a_cancellation_up_for_2_s_at_most(world, proxy, client, flaky, wait):
    await AsyncRedisLock(client, "b").acquire()
    await use(AsyncRedisLock(flaky, "warm"))
    proxy.latency = 0.01
    taking = asyncio.create_task(AsyncRedisMultiLock(flaky, ["a", "b", "c"]).acquire(wait=wait))
    await asyncio.sleep(0.035)  # c is granted, and is about to be given back
    proxy.latency = 1000
    await asyncio.sleep(0.1)
    taking.cancel()
    started = world.now
    await asyncio.wait([taking])
    assert world.now - started <= 2


@simulated
async def test_a_multilock_on_a_stalling_server_fails_within_wait_and_2_s(world, proxy, flaky):
    names, latency = "abc", 0.01
    await use(AsyncRedisLock(flaky, "warm"))
    proxy.latency, started = latency, world.now
    world.after(1.8 * latency, setattr, proxy, "latency", 1000)
    with pytest.raises(LockError):
        await AsyncRedisMultiLock(flaky, list(names)).acquire(wait=0)
    assert world.now - started <= 2


@simulated
async def test_a_writer_enters_when_the_last_reader_leaves_over_500_expired(world, server, client, rival):
    lock = AsyncRedisReadWriteLock(client, "n")
    holds = [await lock.read.acquire() for _ in range(30)]
    for hold in holds[1:]:
        await hold.release()
    writer = asyncio.create_task(use(AsyncRedisReadWriteLock(rival, "n").write))
    await asyncio.sleep(0.1)
    dead = {f"00000000-0000-8000-0000-000000000000:{n}": 1 for n in range(600)}  # expired since the last script
    server.admin.hset("n", mapping=dict.fromkeys(dead, "1 read 1 1 1 []"))
    server.admin.zadd("n{n}:aiolock:index", dead)
    await holds[0].release()
    await asyncio.wait_for(writer, 1)


@simulated
async def test_a_holder_and_waiters_that_freeze_together_cost_8_s(world, server, client):
    async def hold_for_ever():
        async with AsyncRedisLock(server.client(), "n", lease=0.5):
            await asyncio.sleep(600)

    frozen = [Process(world) for _ in range(4)]
    async with AsyncRedisLock(client, "n"):
        for process in frozen:
            process.spawn(hold_for_ever())
            await asyncio.sleep(0.02)
        waiter = asyncio.create_task(use(AsyncRedisLock(Proxy(server).client(), "n")))
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.02)
    for process in frozen:
        process.pause(100)
    ends = world.now + 0.5
    await waiter
    assert world.now - ends <= 8
