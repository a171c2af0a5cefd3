"""The lock shares a name with other libraries' locks, and harms no data."""

import asyncio
import contextlib
import time
import uuid

import pytest
import redis

from aiolock import AsyncRedisLock, Holder, LockConflictError, LockLostError, LockTimeoutError

from ..support.queues import no_polling, until_listening
from ..support.redisson import RedissonLock, channel_of
from ..support.waiting import LONG, cancel, until, until_waiting, use
from ..verification.simulator import simulated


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


@pytest.fixture
def lock(client):
    return AsyncRedisLock(client, "job", lease=LONG)


@pytest.fixture
def java(server):
    return RedissonLock(server.admin, "job", LONG)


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


async def test_polling_stops_when_the_string_has_gone(server, rival, lock, no_timer, no_sentry):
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
async def test_we_keep_redisson_out_and_wake_it(server, client, name, ending, no_sentry):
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


REDISSON_FIELD = f"{uuid.UUID(int=1)}:1"
DATA = {
    "list": [("RPUSH", "job", "a")],
    "set": [("SADD", "job", "a")],
    "sorted set": [("ZADD", "job", 1, "a")],
    "stream": [("XADD", "job", "*", "a", "b")],
    "list with a TTL": [("RPUSH", "job", "a"), ("EXPIRE", "job", LONG)],
    "hash": [("HSET", "job", "stock", 1)],
    "hash with a TTL": [("HSET", "job", "stock", 1), ("EXPIRE", "job", LONG)],
    "counter by id": [("HSET", "job", "12:34", 1), ("EXPIRE", "job", LONG)],
    "lock's field without a TTL": [("HSET", "job", REDISSON_FIELD, 1)],
    "lock's field with text": [("HSET", "job", REDISSON_FIELD, "text"), ("EXPIRE", "job", LONG)],
    "lock's field among others": [("HSET", "job", REDISSON_FIELD, 1, "stock", 1), ("EXPIRE", "job", LONG)],
}


def store(server, commands):
    """Put data at the name, in one step. Returns a check that it is still as it was."""
    with server.admin.pipeline() as transaction:
        for command in [("DEL", "job"), *commands]:
            transaction.execute_command(*command)
        transaction.execute()

    def state():
        ttl = server.admin.ttl("job")
        return server.admin.dump("job"), "long" if LONG - 60 < ttl <= LONG else ttl

    before = state()
    return lambda: state() == before


@pytest.mark.parametrize("commands", DATA.values(), ids=DATA)
async def test_other_data_is_a_conflict_and_stays_as_it_is(server, lock, commands):
    unharmed = store(server, commands)
    calls = [lock.acquire, lock.try_acquire, lock.info, lock.locked, lock.force_release]
    for call in [*calls, lambda: lock.force_release(owner=REDISSON_FIELD), lambda: lock.force_release(owner="stock")]:
        with pytest.raises(LockConflictError, match="job"):
            await call()
    assert unharmed()
    assert server.admin.keys() == ["job"]


@pytest.mark.parametrize("ending", ["extend", "release"])
@pytest.mark.parametrize("commands", [[("SET", "job", "text")], DATA["list"], DATA["hash with a TTL"]], ids=str)
async def test_data_that_replaced_a_hold_is_a_loss_and_stays_as_it_is(server, client, lock, commands, ending):
    with pytest.raises(LockLostError):
        async with lock as hold:
            unharmed = store(server, commands)
            if ending == "extend":
                await hold.extend(2 * LONG)
    await AsyncRedisLock(client, "other").locked()  # behind the release, which isn't awaited after a loss
    assert unharmed()


async def test_data_that_appears_during_a_wait_is_a_conflict_for_every_waiter(server, lock, java, no_timer):
    assert java.try_lock()
    waiters = asyncio.gather(*(lock.acquire() for _ in range(3)), return_exceptions=True)
    await until_listening(server.admin, "job", 3)
    await asyncio.sleep(0.2)  # for the last answers, and the poll that was due before the subscription
    unharmed = store(server, DATA["list"])
    server.admin.publish(channel_of("job"), 0)
    assert [type(outcome) for outcome in await asyncio.wait_for(waiters, 10)] == [LockConflictError] * 3
    assert unharmed()
    assert server.admin.keys() == ["job"]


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
