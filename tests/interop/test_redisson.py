"""Redisson's locks and ours share a name."""

import asyncio
import uuid

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    Holder,
    LockLostError,
    LockTimeoutError,
)

from ..support.queues import no_polling, until_listening
from ..support.redisson import RedissonLock, channel_of, read_write_lock_would_enter
from ..support.waiting import LONG, cancel, until, use
from ..verification.simulator import simulated

SHARED = {
    "read": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).read,
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).write,
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "n", 2, **options),
}


@pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)
async def test_redissons_read_write_lock_is_kept_out(server, client, make):
    async with make(client):
        assert not read_write_lock_would_enter(server.admin, "n")
    assert read_write_lock_would_enter(server.admin, "n")


async def test_a_redisson_holder_may_have_a_negative_thread_id(server, client):
    server.admin.hset("n", owner := f"{uuid.uuid4()}:-17", 1)
    server.admin.expire("n", 600)
    lock = AsyncRedisLock(client, "n")
    assert await lock.try_acquire() is None
    assert (await lock.info()).holders[0].owner == owner


@pytest.mark.parametrize("name", ["job", "{tag}:job"])
async def test_redisson_keeps_us_out_and_wakes_us(server, client, no_timer, name):
    java, lock = RedissonLock(server.admin, name, LONG), AsyncRedisLock(client, name, lease=LONG)
    assert java.try_lock() and java.try_lock()
    with pytest.raises(LockTimeoutError, match=java.owner):
        await lock.acquire(wait=0)
    with no_polling():
        waiters = asyncio.gather(use(lock), use(lock))
        await until_listening(server.admin, name, 2)
        await until(lambda: channel_of(name) in server.admin.pubsub_channels())
        assert java.unlock()
        assert await lock.try_acquire() is None
        assert java.unlock()
        await asyncio.wait_for(waiters, 30)


@pytest.mark.parametrize("name", ["job", "{tag}:job"])
@pytest.mark.parametrize("ending", ["release", "force release"])
async def test_we_keep_redisson_out_and_wake_it(server, client, name, ending, no_holder_listener):
    java, lock = RedissonLock(server.admin, name, LONG), AsyncRedisLock(client, name, lease=LONG)
    hold = await lock.acquire()
    assert not java.try_lock() and not java.unlock()
    before = server.scripts_run()
    waiter = asyncio.create_task(asyncio.to_thread(java.lock))
    await until(lambda: server.scripts_run() > before)  # it has subscribed, and tried
    await (hold.release() if ending == "release" else lock.force_release())
    await waiter
    assert server.admin.hgetall(name) == {java.owner: "1"}


async def test_redisson_is_woken_once_when_our_queue_is_empty(server, client, lock, java):
    with server.admin.pubsub() as messages:
        messages.subscribe(channel_of("job"))
        assert messages.get_message(timeout=30)["type"] == "subscribe"
        async with lock:
            waiter = asyncio.create_task(use(AsyncRedisLock(client, "job")))
            await until_listening(server.admin, "job")
        assert not java.try_lock()  # the name is kept for the waiter, which has not run yet
        await waiter
        server.admin.publish(channel_of("job"), "end")
        assert [messages.get_message(timeout=30)["data"] for _ in range(2)] == ["0", "end"]


async def test_redisson_is_woken_when_our_last_waiter_gives_up_its_turn(server, lock, java, no_timer):
    first = RedissonLock(server.admin, "job", LONG)
    assert first.try_lock()
    waiter = asyncio.create_task(use(lock))
    await until_listening(server.admin, "job")
    server.admin.delete("job")  # no message, so the waiter sleeps on
    with server.admin.pubsub() as messages:
        messages.subscribe(channel_of("job"))
        assert messages.get_message(timeout=30)["type"] == "subscribe"
        await cancel(waiter)
        assert messages.get_message(timeout=30)["data"] == "0"
    assert java.try_lock()


async def test_each_side_enters_when_the_others_lease_ends(server, client, java, no_timer):
    assert RedissonLock(server.admin, "job", 0.3).try_lock()
    with no_polling():
        hold = await asyncio.wait_for(AsyncRedisLock(client, "job", lease=1, renew=False).acquire(), 30)
    await asyncio.to_thread(java.lock)
    with pytest.raises(LockLostError):
        await hold.release()
    assert java.unlock()


async def test_an_operator_sees_and_frees_a_redisson_holder(server, lock, java):
    assert java.try_lock() and java.try_lock()
    (holder,) = (await lock.info()).holders
    assert holder == Holder(java.owner, 2, holder.remaining) and LONG - 60 < holder.remaining <= LONG
    assert not await lock.force_release(owner="another")
    assert await lock.force_release(owner=java.owner)
    assert not java.unlock()


@pytest.mark.parametrize("listens", [True, False])
@simulated
async def test_redisson_gets_a_turn_within_a_second_however_long_our_queue_is(world, server, client, listens):
    order, java = [], RedissonLock(server.admin, "job", 30)

    async def work(place):
        while True:
            async with AsyncRedisLock(client, "job"):
                order.append(place)
                await asyncio.sleep(0.01)

    workers = [asyncio.create_task(work(place)) for place in range(7)]
    async with server.client().pubsub() as messages:
        if listens:
            await messages.subscribe(channel_of("job"))
        for _ in range(3 * listens):
            async with asyncio.timeout(1):
                while not (await messages.get_message(ignore_subscribe_messages=True, timeout=1) and java.try_lock()):
                    pass
            assert java.unlock()
        before = len(order)
        await asyncio.sleep(2)
    await cancel(*workers)
    assert order == [place % 7 for place in range(len(order))]
    assert len(order) - before > (140 if listens else 190)
