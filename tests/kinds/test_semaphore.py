"""AsyncRedisSemaphore: leased permits, in arrival order."""

import asyncio
import random
import time

import pytest

from aiolock import AsyncRedisSemaphore, LockConflictError, LockLostError

from ..support.processes import program, says
from ..support.sites import keys, leave_lost, owners, queue_up, server_time, soon, take
from ..support.waiting import LONG, cancel, use

NAME = "pool"


def semaphore(client, limit=2, lease=LONG, **options):
    return AsyncRedisSemaphore(client, NAME, limit, lease=lease, **options)


@pytest.mark.parametrize(
    ("limit", "error"),
    [(0, ValueError), (-1, ValueError), (2**63, ValueError), (1.5, TypeError), ("2", TypeError), (True, TypeError)],
)
async def test_a_bad_limit_is_refused(client, limit, error):
    with pytest.raises(error, match="limit"):
        semaphore(client, limit)


@pytest.mark.parametrize("limit", [1, 3, 200])
async def test_exactly_limit_permits_are_given(site, limit):
    locks = [semaphore(site.client, limit), semaphore(site.rival, limit)]
    answers = await asyncio.gather(*(locks[number % 2].try_acquire() for number in range(limit + 5)))
    holds = [hold for hold in answers if hold]
    assert len(holds) == len({hold.fence for hold in holds}) == limit
    await asyncio.gather(*(hold.release() for hold in holds))
    assert site.keys() == []


@pytest.mark.parametrize("reentry", ["nested", "task"])
async def test_it_never_reenters(site, reentry):
    lock = semaphore(site.client, reentry=reentry)
    async with lock as outer:
        async with lock as inner:
            assert inner.fence > outer.fence
            assert await owners(lock) == [outer.owner, inner.owner]
            assert await lock.try_acquire() is None
        assert await owners(lock) == [outer.owner]


async def test_each_release_admits_the_next_in_arrival_order(site, spawn, no_timer):
    locks = [semaphore(site.client), semaphore(site.rival)]
    inside = [await take(lock) for lock in locks]
    waiters = [await queue_up(spawn, locks[number % 2]) for number in range(5)]
    for waiter in waiters:
        await inside.pop(0).release()
        assert await locks[0].try_acquire() is None
        inside.append(await soon(waiter))
        assert await owners(locks[0]) == [hold.owner for hold in inside]


async def test_releases_at_one_instant_admit_as_many(site, spawn, no_timer):
    holds = [await take(semaphore(site.client, 3)) for _ in range(3)]
    *admitted, last = [await queue_up(spawn, semaphore(site.rival, 3)) for _ in range(4)]
    await asyncio.gather(*(hold.release() for hold in holds))
    entered = await soon(asyncio.gather(*admitted))
    assert set(await owners(semaphore(site.client, 3))) == {hold.owner for hold in entered}
    assert not last.done()


async def test_a_seeded_crowd_with_cancellations_keeps_the_limit(site, no_timer):
    inside, sizes = set(), set()

    async def visit(lock, stay):
        async with lock as hold:
            inside.add(hold)
            sizes.add(len(inside))
            try:
                await asyncio.sleep(stay)
            finally:
                inside.remove(hold)

    async def work(seed):
        chance, lock = random.Random(seed), semaphore([site.client, site.rival][seed % 2], 3)
        for _ in range(15):
            task = asyncio.create_task(visit(lock, chance.random() * 0.01))
            await asyncio.wait([task], timeout=chance.choice([0.001, 0.01, None]))
            await (task if task.done() else cancel(task))

    await soon(asyncio.gather(*map(work, range(10))))
    assert max(sizes) == 3
    assert site.keys() == []


async def test_a_waiter_cancelled_as_its_turn_comes_passes_the_permit_on(site, spawn, no_timer):
    async with semaphore(site.client):
        leaving = await take(semaphore(site.client))
        first, second = [await queue_up(spawn, semaphore(site.rival)) for _ in range(2)]
        await asyncio.gather(leaving.release(), cancel(first))
        await (await soon(second)).release()
    assert site.keys() == []


async def test_a_killed_holders_permits_come_back_while_another_stays(server, client, spawn, no_timer):
    lines = [f"await AsyncRedisSemaphore(client, {NAME!r}, 3, lease={lease}).acquire()" for lease in (1, 1.3)]
    lock = semaphore(client, 3)
    async with lock as living:
        async with program(server.url, *lines, "print('in')", "await asyncio.sleep(600)") as process:
            await says(process, "in")
            waiters = [await queue_up(spawn, lock) for _ in range(2)]
        holds = await soon(asyncio.gather(*waiters))
        assert set(await owners(lock)) == {hold.owner for hold in (living, *holds)}
        for hold in holds:
            await hold.release()
    assert keys(server) == []


async def test_permits_run_on_the_servers_clock(site, monkeypatch, no_timer):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 10 * LONG)
    async with semaphore(site.client) as staying:
        before = server_time(site.admin(NAME))
        await take(semaphore(site.client, lease=0.5, renew=False))
        monkeypatch.setattr(time, "time", lambda: real() - 10 * LONG)
        await soon(use(semaphore(site.rival)))
        assert server_time(site.admin(NAME)) >= before + 0.499
        assert await owners(semaphore(site.rival)) == [staying.owner]


@pytest.mark.parametrize("other", [1, 3, 20])
async def test_another_limit_conflicts_only_while_the_name_is_in_use(site, other):
    async with semaphore(site.client) as hold:
        for client in site.client, site.rival:
            with pytest.raises(LockConflictError, match="limit 2"):
                await soon(semaphore(client, other).acquire())
        assert await owners(semaphore(site.client)) == [hold.owner]
    await soon(use(semaphore(site.rival, other)))
    assert site.keys() == []


async def test_info_owned_and_force_release_go_by_permit(site, spawn, no_timer):
    lock, other = semaphore(site.client, label="mine"), semaphore(site.rival)
    mine = await lock.acquire()
    assert await lock.owned() and not await other.owned()
    theirs = await take(other)
    waiter = await queue_up(spawn, other)
    info = await other.info()
    assert [(each.fence, each.count, each.label) for each in info.holders] == [
        (mine.fence, 1, "mine"),
        (theirs.fence, 1, None),
    ]

    assert await other.force_release(owner=mine.owner)
    assert not await other.force_release(owner=mine.owner)
    assert not await lock.owned()
    third = await soon(waiter)
    with pytest.raises(LockLostError):
        await mine.release()
    assert await owners(lock) == [theirs.owner, third.owner]
    assert await lock.force_release()
    await leave_lost(site, theirs, third)


async def test_callers_with_another_limit_do_not_keep_a_dead_waiter_alive(server, client):
    queue = "pool{pool}:aiolock:queue"
    server.admin.zadd(queue, {"gone:1 semaphore:1 P": 1})
    server.admin.pexpire(queue, 9000)
    with pytest.raises(LockConflictError):
        await semaphore(client).acquire()
    assert server.admin.pttl(queue) <= 9000
