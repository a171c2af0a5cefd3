"""The lock shares a name with locks that are strings, such as redis-py's."""

import asyncio
import contextlib
import time
import uuid

import pytest
import redis

from aiolock import AsyncRedisLock, Holder, LockTimeoutError

from ..support.queues import no_polling, until_listening
from ..support.waiting import LONG, until_waiting, use


class SetNxLock:
    """SET NX PX, and compare-and-delete."""

    def __init__(self, client, name):
        self._client, self._name, self._token = client, name, uuid.uuid4().hex

    def acquire(self, blocking=True):
        while not self._client.set(self._name, self._token, nx=True, px=LONG * 1000):
            if not blocking:
                return False
            time.sleep(0.01)
        return True

    def release(self):
        script = "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1])"
        assert self._client.eval(script, 1, self._name, self._token)


class InThread:
    def __init__(self, lock):
        self._lock = lock

    async def acquire(self, blocking=True):
        return await asyncio.to_thread(self._lock.acquire, blocking=blocking)

    async def release(self):
        await asyncio.to_thread(self._lock.release)


@pytest.fixture(params=["redis-py", "redis-py asyncio", "SET NX PX"])
def string_lock(request, server, rival):
    if request.param == "redis-py":
        return InThread(server.admin.lock("job", timeout=LONG, sleep=0.01, thread_local=False))
    if request.param == "redis-py asyncio":
        return rival.lock("job", timeout=LONG, sleep=0.01)
    return InThread(SetNxLock(server.admin, "job"))


async def test_a_string_lock_keeps_us_out_until_its_release(string_lock, lock, no_timer, warnings_logged):
    assert await string_lock.acquire()
    assert await lock.try_acquire() is None
    assert await lock.locked() and not await lock.owned()
    order, waiters = [], []
    for number in range(3):
        waiters.append(asyncio.create_task(use(lock, lambda n=number: order.append(n))))
        await until_waiting(lock, number + 1)
    assert order == []
    await string_lock.release()
    await asyncio.wait_for(asyncio.gather(*waiters), 30)
    assert (order, warnings_logged()) == ([0, 1, 2], [])


async def test_we_keep_a_string_lock_out_until_our_release(server, string_lock, lock):
    async with lock:
        before = server.admin.hgetall("job")
        assert not await string_lock.acquire(blocking=False)
        outsider = asyncio.create_task(string_lock.acquire())
        await asyncio.sleep(0.05)
        assert not outsider.done() and server.admin.hgetall("job") == before
    assert await outsider
    await string_lock.release()


async def test_no_update_is_lost_among_three_kinds_of_lock(string_lock, java, lock):
    count = 0

    async def add(acquire, release):
        nonlocal count
        for _ in range(20):
            await acquire()
            seen = count
            await asyncio.sleep(0.001)
            count = seen + 1
            await release()
            await asyncio.sleep(0.002)

    await asyncio.gather(
        add(lock.acquire, lock.release),
        add(lock.acquire, lock.release),
        add(string_lock.acquire, string_lock.release),
        add(lambda: asyncio.to_thread(poll, java), lambda: asyncio.to_thread(java.unlock)),
    )
    assert count == 80


def poll(java):
    """Redisson's own script fails on a string, and hears nothing when one is deleted."""
    while True:
        with contextlib.suppress(redis.ResponseError):
            if java.try_lock():
                return
        time.sleep(0.005)


async def test_a_string_that_expires_lets_us_in(server, lock, no_timer):
    server.admin.set("job", "token", px=300)
    with no_polling():
        await asyncio.wait_for(use(lock), 30)


async def test_polling_stops_when_the_string_has_gone(server, rival, lock, no_timer, no_holder_listener):
    server.admin.set("job", "token", ex=LONG)
    first = asyncio.create_task(AsyncRedisLock(rival, "job", lease=LONG).acquire())
    await until_listening(server.admin, "job")
    second = asyncio.create_task(use(lock))
    await until_listening(server.admin, "job", 2)
    server.admin.delete("job")
    hold = await first
    before = server.scripts_run()
    await asyncio.sleep(1)
    assert server.scripts_run() - before <= 3  # polling would make about ten
    await hold.release()
    await asyncio.wait_for(second, 30)


@pytest.mark.parametrize("ttl", [LONG, None])
async def test_a_string_is_neither_read_nor_changed(server, lock, warnings_logged, ttl):
    server.admin.set("job", "private", ex=ttl)
    with pytest.raises(LockTimeoutError) as raised:
        await lock.acquire(wait=0.5)
    (holder,) = (await lock.info()).holders
    assert holder == Holder(remaining=holder.remaining) and (holder.remaining is None) == (ttl is None)
    assert "private" not in str(raised.value)
    assert not await lock.force_release()
    assert not await lock.force_release(owner="private")
    assert (server.admin.keys(), server.admin.get("job")) == (["job"], "private")
    assert server.admin.ttl("job") > LONG - 60 if ttl else server.admin.ttl("job") == -1
    assert ["no TTL" in message for message in warnings_logged()] == ([] if ttl else [True])


async def test_a_string_without_a_ttl_warns_once_however_often_it_is_tried(server, lock, warnings_logged):
    server.admin.set("job", "token")
    for _ in range(3):
        assert await lock.try_acquire(wait=0.05) is None
    assert ["no TTL" in message for message in warnings_logged()] == [True]


async def test_a_string_without_a_ttl_warns_a_caller_that_does_not_wait(server, lock, warnings_logged):
    """Otherwise a cron job would be skipped for ever, in silence."""
    server.admin.set("job", "token")
    assert await lock.try_acquire() is None
    assert ["no TTL" in message for message in warnings_logged()] == [True]


async def test_redis_pys_locked_fails_on_our_hash(server, lock):
    async with lock:
        with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
            server.admin.lock("job").locked()
