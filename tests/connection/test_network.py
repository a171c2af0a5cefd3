"""Links that are cut or go silent, under a holder or a waiter."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, LockLostError

from ..support.clocks import on_both_clocks
from ..support.queues import no_polling, until_listening, within
from ..support.waiting import LONG, until, until_waiting, use


@on_both_clocks
async def test_a_hold_survives_an_outage_of_a_third_of_its_lease(server, proxy, flaky):
    """Redisson 775: one failed renewal ended renewal for good."""
    async with AsyncRedisLock(flaky, "job", lease=3) as hold:
        await asyncio.sleep(0.5)
        proxy.refusing = True
        proxy.cut()
        await asyncio.sleep(1)  # across the first renewal
        proxy.refusing = False
        await asyncio.sleep(2)
        assert server.admin.hexists("job", hold.owner)
    assert not server.admin.exists("job")


@on_both_clocks
async def test_a_hold_survives_a_connection_that_died_silently(server, proxy, flaky):
    async with AsyncRedisLock(flaky, "job", lease=3) as hold:
        proxy.freeze()
        await asyncio.sleep(3.3)
        assert server.admin.hexists("job", hold.owner)


@on_both_clocks
async def test_a_holder_that_hears_nothing_is_told_before_anyone_else_enters(proxy, flaky, rival):
    """Redisson 4698: a holder cut off from Redis worked on beside its successor."""
    events = []
    with pytest.raises(LockLostError, match="renewed in time"):
        async with AsyncRedisLock(flaky, "job", lease=1.5) as hold:
            successor = asyncio.create_task(use(AsyncRedisLock(rival, "job"), lambda: events.append("entered")))
            proxy.silent = True
            try:
                await asyncio.sleep(30)
            finally:
                events.append("told")
    assert (await successor).fence > hold.fence
    assert events == ["told", "entered"]


@on_both_clocks
async def test_exit_into_silence_is_prompt_and_stops_renewal(server, proxy, flaky, warnings_logged):
    """DistributedLock 191: exit hung on a dead link."""
    lock = AsyncRedisLock(flaky, "job", lease=4)
    await lock.acquire()
    proxy.silent = True
    with within(2):
        await lock.release()
    assert ["release failed" in message for message in warnings_logged()] == [True]
    assert server.admin.exists("job")
    proxy.swallow = b"aiolock:queue"  # a renewal would get through now, and a release would not
    proxy.silent = False
    proxy.cut()
    await until(lambda: not server.admin.exists("job"), 10)


@on_both_clocks
async def test_a_release_that_failed_is_delivered_when_redis_is_back(server, proxy, flaky):
    async with AsyncRedisLock(flaky, "job", lease=LONG):
        proxy.refusing = True
        proxy.cut()
    assert server.admin.exists("job")
    proxy.refusing = False
    await until(lambda: not server.admin.exists("job"))


@on_both_clocks
async def test_a_release_on_a_connection_that_died_silently_still_frees_the_name(server, proxy, flaky):
    async with AsyncRedisLock(flaky, "job", lease=LONG):
        proxy.freeze()
    await until(lambda: not server.admin.exists("job"))


async def test_a_release_while_the_waiter_is_cut_off_is_not_missed(server, proxy, client, flaky, no_timer):
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "job")))
        await until_listening(server.admin, "job")
        proxy.refusing = True
        proxy.cut()
        await until(lambda: not server.admin.pubsub_channels())
    proxy.refusing = False
    await asyncio.wait_for(waiter, 30)


async def test_waiters_keep_their_order_through_a_cut(server, proxy, client, rival, flaky, no_timer):
    order, waiters = [], []
    async with AsyncRedisLock(client, "job", lease=LONG):
        for number, each in enumerate([flaky, rival, flaky, rival]):
            waiters.append(asyncio.create_task(use(AsyncRedisLock(each, "job"), lambda n=number: order.append(n))))
            await until_listening(server.admin, "job", number + 1)
        old = {each["id"] for each in server.admin.client_list("pubsub")}
        proxy.cut()
        await until(lambda: any(each["sub"] == "2" for each in server.admin.client_list() if each["id"] not in old))
    await asyncio.wait_for(asyncio.gather(*waiters), 30)
    assert order == [0, 1, 2, 3]


@on_both_clocks
async def test_a_waiter_with_a_silently_dead_subscriber_enters_and_gets_a_new_one(server, proxy, client, flaky):
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "job")))
        await until_listening(server.admin, "job")
        proxy.freeze(only_subscribers=True)
    with within(8):
        await asyncio.wait_for(waiter, 30)
    async with AsyncRedisLock(client, "next", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "next")))
        await until(lambda: any(link.subscribed and not link.dead for link in list(proxy.links)), 10)
        await until_listening(server.admin, "next")
    await waiter


@on_both_clocks
async def test_a_ping_finds_a_silently_dead_subscriber(server, proxy, client, flaky, no_timer, quick_sweeps):
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "job")))
        await until_listening(server.admin, "job")
        proxy.freeze(only_subscribers=True)
    await asyncio.wait_for(waiter, 30)


async def test_waiters_enter_where_subscriptions_are_swallowed(server, proxy, client, flaky, no_timer):
    """Redisson 2541: behind a proxy without pub/sub, waiters never acquired."""
    proxy.swallow = b"subscribe"
    lock = AsyncRedisLock(flaky, "job", lease=LONG)
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiters = asyncio.gather(*(use(lock) for _ in range(5)))
        await until_waiting(lock, 5)
        assert server.admin.pubsub_channels() == []
    assert len({hold.fence for hold in await asyncio.wait_for(waiters, 30)}) == 5


async def test_a_slow_subscription_misses_no_release(server, proxy, client, flaky, no_timer):
    lock = AsyncRedisLock(flaky, "job")
    with no_polling():
        async with AsyncRedisLock(client, "job", lease=LONG):
            proxy.request_delay = 0.1
            waiter = asyncio.create_task(use(lock))
            await until_waiting(AsyncRedisLock(client, "job"), 1)
        await asyncio.wait_for(waiter, 30)


@on_both_clocks
async def test_a_slow_link_is_not_taken_for_a_dead_one(proxy, flaky):
    await AsyncRedisLock(flaky, "slow").locked()
    proxy.reply_delay = 0.9
    async with AsyncRedisLock(flaky, "slow", lease=3) as hold:
        [link] = proxy.links
        await hold.extend()
        assert link in proxy.links and not getattr(link, "closed", False)
        proxy.reply_delay = 0
