"""min_hold: the name stays taken for a while after its grant, however soon it is released."""

import asyncio
import itertools
import math
from datetime import timedelta

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore, LockLostError

from ..support.processes import program, says
from ..support.queues import until_listening
from ..support.servers import HOST
from ..support.sites import fill, keys, queue_up, server_time, soon
from ..support.waiting import LONG, cancel, until, use

NAME = "cron"


def lock(client, min_hold=None, lease=LONG, **options):
    return AsyncRedisLock(client, NAME, min_hold=min_hold, lease=lease, **options)


async def granted_at(client):
    return (await lock(client).info()).holders[0].acquired_at


@pytest.mark.parametrize(
    ("min_hold", "error"),
    [(-1, ValueError), (math.nan, ValueError), (math.inf, ValueError), ("1", TypeError), (True, TypeError)],
)
async def test_a_bad_min_hold_is_refused(client, min_hold, error):
    with pytest.raises(error, match="min_hold"):
        lock(client, min_hold)


async def test_only_the_mutex_takes_it(client):
    for kind, *rest in (AsyncRedisMultiLock, ["a"]), (AsyncRedisReadWriteLock, "a"), (AsyncRedisSemaphore, "a", 2):
        with pytest.raises(TypeError, match="min_hold"):
            kind(client, *rest, min_hold=1)


async def test_release_returns_at_once_and_the_name_stays_taken(site):
    mine = lock(site.client, timedelta(seconds=60))
    hold = await mine.acquire()
    await asyncio.wait_for(hold.release(), 10)
    assert not hold.lost and not await mine.owned() and await mine.locked()
    assert await mine.try_acquire() is None and await lock(site.rival).try_acquire() is None
    (holder,) = (await mine.info()).holders
    assert (holder.owner, holder.count, holder.fence) == (hold.owner, 0, hold.fence)
    assert 40 < holder.remaining <= 60
    with pytest.raises(LockLostError, match="released"):
        hold.check()


async def test_waiters_enter_when_it_ends_not_when_the_lease_would(site, spawn, no_timer):
    async with lock(site.client, 0.7):
        first_at = await granted_at(site.client)
        early = await queue_up(spawn, lock(site.rival, 0.3))
        late = await queue_up(spawn, lock(site.client))
        await until_listening(site.admin(NAME), NAME, 2)
    async with await soon(early):
        second_at = await granted_at(site.client)
    async with await soon(late):
        third_at = await granted_at(site.client)
    assert second_at - first_at >= timedelta(seconds=0.7)
    assert third_at - second_at >= timedelta(seconds=0.3)
    assert site.keys() == []


@pytest.mark.parametrize("min_hold", [0, 0.05])
async def test_a_hold_that_lasted_long_enough_frees_the_name_at_once(site, min_hold):
    async with lock(site.client, min_hold):
        await asyncio.sleep(0.06)
    assert site.keys() == []


async def test_it_counts_from_the_grant_whatever_was_renewed_since(site):
    mine = lock(site.client, 60)
    async with mine as hold:
        await asyncio.sleep(0.2)
        async with mine:
            await hold.extend(2 * LONG)
        assert (await mine.info()).holders[0].count == 1
    assert 40_000 < site.admin(NAME).pttl(NAME) <= 59_810


async def test_a_late_renewal_or_release_does_not_stretch_it(server, proxy, flaky, no_holder_listener):
    async with lock(flaky, 60) as hold:
        proxy.recording = []
        await hold.extend(2 * LONG)
    late, proxy.recording = proxy.recording, None
    left, scripts = server.admin.pttl(NAME), server.scripts_run()
    _, writer = await asyncio.open_connection(HOST, server.port)
    writer.writelines([*late, *reversed(late)])
    await until(lambda: server.scripts_run() == scripts + 4)
    writer.close()
    assert 40_000 < server.admin.pttl(NAME) <= left + 1
    assert server.admin.hget(NAME, hold.owner) == "0"


async def test_it_may_exceed_the_lease(site):
    async with lock(site.client, 60, lease=1) as hold:
        await hold.extend()
        assert hold.remaining <= 1 and site.admin(NAME).ttl(NAME) > 40
    assert 40 < site.admin(NAME).ttl(NAME) <= 60


@pytest.mark.parametrize("limit", [{"lease": 0.3, "renew": False}, {"max_hold": 0.3}], ids=["fixed", "max_hold"])
async def test_it_outlasts_a_hold_that_ran_out(client, rival, limit):
    with pytest.raises(LockLostError):
        async with lock(client, 60, **limit):
            await asyncio.sleep(10)
    await asyncio.sleep(0.05)
    assert await lock(rival).try_acquire() is None


async def test_it_outlasts_a_body_that_raised(client, rival):
    with pytest.raises(ZeroDivisionError):
        await use(lock(client, 60), lambda: 1 / 0)
    assert await lock(rival).try_acquire() is None


async def test_a_killed_holders_name_stays_taken_that_long(server, client, no_timer):
    lines = f"await AsyncRedisLock(client, {NAME!r}, lease=0.3, min_hold=1.5).acquire()", "print('in')"
    async with program(server.url, *lines, "await asyncio.sleep(600)") as process:
        await says(process, "in")
        first_at = await granted_at(client)
    await soon(use(lock(client)))
    assert server_time(server.admin) >= first_at.timestamp() + 1.5


async def test_force_release_ends_it(site, spawn, no_timer):
    await use(lock(site.client, LONG))
    waiter = await queue_up(spawn, lock(site.rival))
    assert await lock(site.client, LONG).force_release()
    await (await soon(waiter)).release()
    assert site.keys() == []


async def test_an_acquire_cancelled_at_each_tick_leaves_none(server, client):
    await use(lock(client))
    undone = 0
    for ticks in itertools.count(1):
        task = asyncio.create_task(lock(client, LONG).acquire())
        for _ in range(ticks):
            server.admin.ping()  # keeps Redis in step with the loop
            await asyncio.sleep(0)
        if task.done():
            break
        undone += server.admin.exists(NAME)
        await cancel(task)
        assert keys(server) == [], ticks
    assert undone and not task.result().lost


async def test_lost_replies_neither_end_it_nor_look_like_a_loss(server, proxy, flaky):
    proxy.lose_reply_to = NAME.encode()
    async with await lock(flaky, 60).try_acquire() as hold:
        proxy.lose_reply_to = NAME.encode()
    assert proxy.replies_lost == 2
    assert server.admin.hget(NAME, hold.owner) == "0" and 40 < server.admin.ttl(NAME) <= 60


async def test_it_works_on_a_full_server(server, client, warnings_logged):
    async with lock(client, 60) as hold:
        fill(server)
    assert server.admin.hget(NAME, hold.owner) == "0" and 40 < server.admin.ttl(NAME) <= 60
    assert warnings_logged() == []


async def test_a_short_job_runs_once_on_replicas_whose_clocks_differ(site):
    runs = {None: 0, 60: 0}

    async def replica(client, min_hold, clock_is_behind_by):
        await asyncio.sleep(clock_is_behind_by)
        if hold := await AsyncRedisLock(client, f"job:{min_hold}", lease=1, min_hold=min_hold).try_acquire():
            async with hold:
                runs[min_hold] += 1
                await asyncio.sleep(0.05)

    replicas = [(site.client, 0), (site.rival, 0), (site.client, 0.5), (site.rival, 2)]
    await asyncio.gather(*(replica(client, min_hold, skew) for client, skew in replicas for min_hold in runs))
    assert runs[60] == 1 < runs[None]
