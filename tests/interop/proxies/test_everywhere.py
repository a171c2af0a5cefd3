"""What works on every one of the programs."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore

from ...support.processes import program as process
from ...support.processes import says
from ...support.waiting import use

KINDS = {
    "mutex": lambda client: AsyncRedisLock(client, "job"),
    "tagged": lambda client: AsyncRedisLock(client, "{shop}:job"),
    "semaphore": lambda client: AsyncRedisSemaphore(client, "job", 1),
    "writer": lambda client: AsyncRedisReadWriteLock(client, "job").write,
    "multilock": lambda client: AsyncRedisMultiLock(client, ["a", "b", "c"]),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_holders_take_turns_and_fences_rise(program, closing, kind):
    inside, fences = [], []

    async def work(lock):
        for _ in range(5):
            async with lock as hold:
                inside.append(hold)
                await asyncio.sleep(0.005)
                assert inside == [hold]
                fences.append(hold.fence)
                inside.clear()

    await asyncio.gather(*(work(KINDS[kind](closing(program.client()))) for _ in range(4)))
    assert fences == sorted(set(fences)) and len(fences) == 20


async def test_a_hold_outlives_its_lease(program, closing):
    async with AsyncRedisLock(closing(program.client()), "job", lease=2):
        await asyncio.sleep(3)
        assert await AsyncRedisLock(closing(program.client()), "job").try_acquire() is None


async def test_a_killed_holders_lease_ends(program, closing):
    connect = "client = redis.asyncio.from_url(sys.argv[1], protocol=2, driver_info=None)"
    hold = "async with AsyncRedisLock(client, 'job', lease=2): print('held'); await asyncio.sleep(600)"
    lock = AsyncRedisLock(closing(program.client()), "job", wait=10)
    async with process(program.url, connect, hold) as holder:
        await says(holder, "held")
        assert await lock.try_acquire() is None
    await use(lock)
