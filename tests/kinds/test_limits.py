"""resizable, permits and max_waiters."""

import asyncio
import random

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, AsyncRedlock, LockConflictError, LockTimeoutError

from ..support.waiting import cancel, use
from ..verification.simulator import Process, simulated


async def queue_up(*locks):
    tasks = []
    for lock in locks:
        tasks.append(asyncio.create_task(lock.acquire()))
        await asyncio.sleep(0.05)
    return tasks


def done(tasks):
    return [task.done() for task in tasks]


@simulated
async def test_each_enters_under_its_own_limit_and_nobody_passes_the_head(server, client):
    small, large = (AsyncRedisSemaphore(client, "n", limit, resizable=True) for limit in (2, 4))
    fixed = await AsyncRedisSemaphore(client, "n", 2).acquire()
    tasks = await queue_up(small, large, small, large)
    assert done(tasks) == [True, True, False, False]
    with pytest.raises(LockConflictError):
        await AsyncRedisSemaphore(client, "n", 4).try_acquire()
    await fixed.release()
    await asyncio.sleep(0.1)
    assert done(tasks) == [True, True, False, False]
    await tasks[1].result().release()
    await asyncio.sleep(0.1)
    assert all(done(tasks)) and server.admin.hget("n", "aiolock:kind") == "semaphore:2"
    assert await large.force_release()


@simulated
async def test_permits_are_taken_all_or_none_in_order(client):
    def job(permits):
        return AsyncRedisSemaphore(client, "n", 2_000_000_000, permits=permits * 200_000_000)

    tasks = await queue_up(job(6), job(3), job(5), job(1))
    assert done(tasks) == [True, True, False, False]
    assert [each.permits for each in (await job(1).info()).holders] == [1_200_000_000, 600_000_000]
    with pytest.raises(LockConflictError, match="weighted semaphore with limit 2000000000"):
        await AsyncRedisSemaphore(client, "n", 2_000_000_000, resizable=True).acquire()
    await tasks[0].result().release()
    await asyncio.sleep(0.1)
    assert all(done(tasks))


@simulated
async def test_many_weighted_holders_never_pass_the_limit_and_their_permits_come_back(server, client):
    chance, inside, most = random.Random(1), [], []

    async def work():
        for _ in range(3):
            permits = chance.randint(1, 5)
            lock = AsyncRedisSemaphore(client, "n", 150, permits=permits, lease=1, renew=False)
            hold = await lock.acquire()
            inside.append((hold, permits))
            most.append(sum(permits for hold, permits in inside if hold.remaining))
            await asyncio.sleep(chance.uniform(0.1, 0.5))
            if chance.random() < 0.8:  # else it expires
                await hold.release()

    await asyncio.gather(*(work() for _ in range(80)))
    assert 145 < max(most) <= 150
    await use(AsyncRedisSemaphore(client, "n", 150, permits=150, wait=1.1))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"permits": 4}, ValueError),
        ({"permits": 0}, ValueError),
        ({"permits": 1.0}, TypeError),
        ({"resizable": 1}, TypeError),
        ({"max_waiters": -1}, ValueError),
        ({"warn_after": "1"}, TypeError),
        ({"group": 1}, TypeError),
    ],
)
async def test_a_bad_option_is_refused_by_name(client, options, error):
    with pytest.raises(error, match=next(iter(options))):
        AsyncRedisSemaphore(client, "n", 3, **options)
    with pytest.raises(TypeError, match="max_waiters"):
        AsyncRedlock([client], "n", max_waiters=1)


@pytest.mark.parametrize("make", [AsyncRedisLock, lambda *given, **options: AsyncRedisSemaphore(*given, 1, **options)])
@simulated
async def test_max_waiters_turns_away_only_newcomers(world, server, client, rival, make):
    lock = make(rival, "n", max_waiters=2)
    async with make(client, "n", max_waiters=0) as hold:
        tasks = await queue_up(lock, lock)
        asked = world.now
        with pytest.raises(LockTimeoutError, match="max_waiters") as refused:
            await lock.acquire()
        assert world.now - asked < 0.01 and refused.value.holder.owner == hold.owner
        await asyncio.sleep(20)
        assert done(tasks) == [False, False] and (await lock.info()).waiting == 2
        await cancel(*tasks)


@simulated
async def test_the_dead_do_not_count_against_max_waiters(world, server, client, rival):
    async def wait():
        await asyncio.gather(*(use(AsyncRedisLock(server.client(), "n")) for _ in range(3)))

    async with AsyncRedisLock(client, "n"):
        (dead := Process(world)).spawn(wait())
        await asyncio.sleep(0.1)
        dead.kill()
        await asyncio.sleep(0.1)
        [task] = await queue_up(AsyncRedisLock(rival, "n", max_waiters=2))
    assert await task
