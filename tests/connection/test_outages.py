"""Nothing hangs, and an outage is never called "busy"."""

import asyncio
import contextlib

import pytest
import redis

from aiolock import AsyncRedisLock, LockTimeoutError, LockUnavailableError

from ..support.clocks import on_both_clocks
from ..support.queues import queue_of, until_listening, within
from ..support.waiting import LONG, cancel, now, until, use
from ..verification.simulator import simulated


@pytest.mark.parametrize("wait", [0, 60, None])
@pytest.mark.parametrize("method", ["acquire", "try_acquire"])
async def test_a_refused_connection_fails_at_once(server, client, method, wait):
    server.kill()
    with within(0), pytest.raises(LockUnavailableError, match="job") as raised:
        await getattr(AsyncRedisLock(client, "job"), method)(wait=wait)
    assert isinstance(raised.value.__cause__, redis.ConnectionError)


@on_both_clocks
async def test_a_server_that_died_under_an_open_connection_fails_promptly(server, client):
    lock = AsyncRedisLock(client, "job")
    await use(lock)
    server.kill()
    with within(2), pytest.raises(LockUnavailableError):
        await lock.acquire()


async def test_questions_to_a_dead_server_raise(server, client):
    lock = AsyncRedisLock(client, "job", lease=LONG)
    hold = await lock.acquire()
    server.kill()
    for method in (lock.locked, lock.owned, lock.info, lock.force_release, hold.extend):
        with within(0), pytest.raises(LockUnavailableError):
            await method()
    assert not hold.lost


@pytest.mark.parametrize("connected", [False, True])
@on_both_clocks
async def test_a_stalled_server_is_unavailable_near_the_deadline_and_keeps_no_hold(server, client, connected):
    """Redisson 2801: the wait was ignored while Redis stalled, and the late grant stayed."""
    lock = AsyncRedisLock(client, "job", lease=LONG)
    if connected:
        await use(lock)
    with server.paused(), within(0.2 + 2), pytest.raises(LockUnavailableError) as raised:
        await lock.try_acquire(wait=0.2)
    assert raised.value.__cause__ is not None
    assert await lock.info() is None  # asked behind whatever the attempt sent


@on_both_clocks
async def test_a_stalled_server_ends_even_a_wait_without_limit(server, client):
    lock = AsyncRedisLock(client, "job", lease=LONG)
    await use(lock)
    with server.paused(), within(5):
        calls = lock.acquire(), lock.info(), lock.locked(), lock.owned(), lock.force_release()
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [LockUnavailableError] * 5
    await use(AsyncRedisLock(client, "job", wait=30))


@on_both_clocks
async def test_a_short_stall_is_waited_out(server, client):
    lock = AsyncRedisLock(client, "job", wait=30)
    with server.paused():
        entry = asyncio.create_task(use(lock))
        await asyncio.sleep(0.5)
        assert not entry.done()
    assert not (await entry).lost


async def test_a_grant_that_arrives_after_its_lease_does_not_let_the_body_run(server, proxy, flaky):
    lock = AsyncRedisLock(flaky, "job", lease=0.1)
    await lock.locked()
    proxy.reply_delay = 0.2
    with pytest.raises(LockUnavailableError, match="lease"):
        await use(lock, lambda: pytest.fail("the body ran"))


def held(client):
    return AsyncRedisLock(client, "job", lease=LONG).acquire()


def break_link(proxy, how):
    if how == "silent":
        proxy.silent = True
    else:
        proxy.refusing = True
        proxy.cut()


@pytest.mark.parametrize("how", ["refusing", "silent"])
@on_both_clocks
async def test_a_wait_that_ends_in_an_outage_is_unavailable_not_busy(server, proxy, client, flaky, how):
    await held(client)
    start = now()
    with within(1.5 + 2):
        waiter = asyncio.create_task(AsyncRedisLock(flaky, "job").try_acquire(wait=1.5))
        await until_listening(server.admin, "job")
        break_link(proxy, how)
        with pytest.raises(LockUnavailableError):
            await waiter
    assert now() - start >= 1.5


@on_both_clocks
async def test_a_wait_that_ends_after_an_outage_is_busy(server, proxy, client, flaky):
    await held(client)
    lock = AsyncRedisLock(flaky, "job", wait=2.5)
    waiter = asyncio.create_task(lock.acquire())
    await until_listening(server.admin, "job")
    break_link(proxy, "refusing")
    await asyncio.sleep(0.3)
    proxy.refusing = False
    with pytest.raises(LockTimeoutError):
        await waiter
    assert (await lock.info()).waiting == 0


@on_both_clocks
async def test_waiters_without_limit_ride_out_a_long_stall(server, client, rival, monkeypatch):
    hold = await held(client)
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 0.1)
    waiters = asyncio.gather(*(use(AsyncRedisLock(rival, "job")) for _ in range(3)))
    await until_listening(server.admin, "job", 3)
    with server.paused():
        await asyncio.sleep(5.2)  # longer than a first attempt is given
    await hold.release()
    assert len({hold.fence for hold in await asyncio.wait_for(waiters, 30)}) == 3


@pytest.mark.parametrize("how", ["refusing", "silent"])
@on_both_clocks
async def test_cancelling_a_waiter_in_an_outage_is_prompt_and_its_place_goes_later(server, proxy, client, flaky, how):
    await held(client)
    waiter = asyncio.create_task(AsyncRedisLock(flaky, "job").acquire())
    await until_listening(server.admin, "job")
    break_link(proxy, how)
    with within(2):
        await cancel(waiter)
    proxy.silent = proxy.refusing = False
    proxy.cut()
    await until(lambda: not queue_of(server.admin, "job"), 15)


@pytest.mark.parametrize("fault", ["kill", "pause"])
@on_both_clocks
async def test_exit_without_redis_logs_and_returns(server, client, warnings_logged, fault):
    with contextlib.ExitStack() as stack:
        async with AsyncRedisLock(client, "job", lease=LONG) as hold:
            server.kill() if fault == "kill" else stack.enter_context(server.paused())
            stack.enter_context(within(2))
    assert not hold.lost
    assert ["release failed" in message for message in warnings_logged()] == [True]


@simulated
async def test_an_attempt_that_fails_late_and_its_undo_keep_one_time_bound(world, server, proxy, flaky):
    lock = AsyncRedisLock(flaky, "job")
    await lock.locked()
    proxy.silent = True
    world.after(1.3, server.kill)
    started = world.now
    with pytest.raises(LockUnavailableError):
        await lock.try_acquire()
    assert world.now - started < 2


@simulated
async def test_a_holder_is_told_of_max_hold_well_before_its_key_ends(server, client):
    hold = await AsyncRedisLock(client, "job", lease=30, max_hold=60).acquire()
    await hold.wait_lost()
    assert server.admin.pttl("job") >= 15


@simulated
async def test_a_grant_that_is_stale_as_the_wait_ends_gets_no_new_time(world, proxy, flaky):
    lock = AsyncRedisLock(flaky, "job", lease=0.5)
    await lock.locked()
    proxy.reply_delay, started = 1, world.now
    world.after(0.5, setattr, proxy, "silent", True)
    with pytest.raises(LockUnavailableError):
        await lock.try_acquire()
    assert world.now - started < 2
