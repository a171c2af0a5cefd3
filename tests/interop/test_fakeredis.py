"""The locks on fakeredis, where users test their own code."""

import asyncio

import pytest
from fakeredis import FakeAsyncRedis, FakeServer

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockConflictError,
    LockLostError,
    LockTimeoutError,
    LockUnavailableError,
    scan,
)

from ..support.grid import sample
from ..support.waiting import cancel, until, until_free, until_waiting, use

LONG = 3600  # with `no_timer`, only a message ends a wait behind such a lease
KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "name", **options),
    "multilock": lambda client, **options: AsyncRedisMultiLock(client, ["name", "other"], **options),
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "name", **options).write,
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "name", 1, **options),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@pytest.fixture(params=sample([2, 3], 3), ids=["resp2", "resp3"])
def connect(request, closing):
    return lambda server, **settings: closing(FakeAsyncRedis(server=server, protocol=request.param, **settings))


@pytest.fixture
def server():
    return FakeServer()


@pytest.fixture
def client(connect, server):
    return connect(server)


@pytest.fixture
def rival(connect, server):
    return connect(server, decode_responses=True)


async def held_by_a_stranger(lock):
    """A hold taken by another task, so that waiting for it warns of no deadlock."""

    async def take():
        return await lock.acquire()

    return await asyncio.create_task(take())


@every_kind
async def test_a_second_client_is_kept_out_and_sees_the_holder(client, rival, make):
    other = make(rival, wait=0.05)
    async with make(client, label="first") as hold:
        assert await other.try_acquire() is None
        with pytest.raises(LockTimeoutError):
            await other.acquire()
        [holder] = (await other.info()).holders
        assert (holder.owner, holder.fence, holder.label) == (hold.owner, hold.fence, "first")
    assert (await use(other)).fence > hold.fence
    assert await other.info() is None


@every_kind
async def test_waiters_are_woken_in_arrival_order(client, rival, make, no_timer, warnings_logged):
    lock, entered, waiters = make(client, lease=LONG), [], []
    hold = await held_by_a_stranger(lock)
    for place, waiting_client in enumerate([rival, client, rival, client]):
        waiter = make(waiting_client, lease=LONG)
        waiters.append(asyncio.create_task(use(waiter, lambda place=place: entered.append(place))))
        await until_waiting(lock, place + 1)
    await hold.release()
    await asyncio.gather(*waiters)
    assert entered == [0, 1, 2, 3]
    assert warnings_logged() == []  # a refused subscription would have warned, and polled


@every_kind
async def test_a_cancelled_waiter_leaves_the_queue(client, rival, make):
    async with make(client):
        waiter = asyncio.create_task(use(make(rival)))
        await until_waiting(make(client), 1)
        await cancel(waiter)
        assert (await make(client).info()).waiting == 0
    await until_free(make(client))


@every_kind
async def test_a_waiter_enters_when_a_fixed_lease_ends(client, rival, make, no_timer):
    hold = await make(client, lease=0.5, renew=False).acquire()
    async with make(rival):
        assert hold.lost


async def test_every_kind_is_renewed_past_its_lease(connect):
    async def outlive(make):
        lock = make(connect(FakeServer()), lease=1)
        async with lock:
            await asyncio.sleep(1.3)
            return await lock.owned()

    assert all(await asyncio.gather(*map(outlive, KINDS.values())))


@every_kind
async def test_a_force_release_interrupts_the_holder(client, rival, make):
    with pytest.raises(LockLostError, match="no longer has it"):
        async with make(client, lease=1):
            assert await make(rival).force_release()
            await asyncio.Event().wait()


async def test_re_entry_is_counted(client):
    lock = AsyncRedisLock(client, "name")
    async with lock as outer, lock as inner:
        assert inner.fence == outer.fence
        assert (await lock.info()).holders[0].count == 2


async def test_readers_enter_together_after_a_writer(client, rival, no_timer):
    ours, theirs = (AsyncRedisReadWriteLock(each, "name", lease=LONG) for each in (client, rival))
    async with ours.write:
        readers = [asyncio.create_task(theirs.read.acquire()) for _ in range(3)]
        await until_waiting(ours.write, 3)
    holds = await asyncio.gather(*readers)
    assert await ours.write.try_acquire() is None
    for hold in holds:
        await hold.release()
    assert await ours.write.info() is None


async def test_a_semaphore_keeps_its_limit(client, rival):
    semaphore = AsyncRedisSemaphore(client, "name", 2)
    async with semaphore, semaphore:
        assert await AsyncRedisSemaphore(rival, "name", 2).try_acquire() is None
        with pytest.raises(LockConflictError):
            await AsyncRedisSemaphore(rival, "name", 3).try_acquire()


async def test_min_hold_keeps_the_name_taken(client, rival):
    await use(AsyncRedisLock(client, "name", min_hold=LONG))
    assert await AsyncRedisLock(rival, "name").try_acquire() is None


@pytest.mark.parametrize("kind", ["mutex", "write"])
async def test_a_transaction_writes_only_while_the_lock_is_held(client, rival, kind):
    hold = await KINDS[kind](client).acquire()
    async with hold.transaction() as tx:
        tx.incr("count")
        tx.hset("map", "field", "value")
        tx.hgetall("map")
    assert tx.results == [1, 1, {b"field": b"value"}]
    with pytest.raises(LockLostError):
        async with hold.transaction() as tx:
            tx.incr("count")
            await KINDS[kind](rival).force_release()
    assert await rival.get("count") == "1"


async def test_scan_lists_locks_and_no_data(client, rival):
    await client.hset("data", "field", "value")
    async with AsyncRedisLock(client, "name"):
        assert [info.name async for info in scan(rival)] == ["name"]


async def test_a_disconnected_server_is_unavailable_and_then_loses_the_hold(server, client, rival):
    hold = await AsyncRedisLock(client, "name", lease=1).acquire()
    server.connected = False
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(rival, "other").acquire()
    await hold.wait_lost()
    server.connected = True
    assert (await use(AsyncRedisLock(rival, "name"))).fence > hold.fence


async def test_redlock_excludes_and_wakes_a_waiter(connect, no_timer):
    servers = [FakeServer() for _ in range(3)]
    ours, theirs = ([connect(server) for server in servers] for _ in range(2))

    async def subscribed():
        return all([await client.pubsub_channels() for client in ours])

    async with AsyncRedlock(ours, "name", lease=LONG) as hold:
        assert await AsyncRedlock(theirs, "name").try_acquire() is None
        waiter = asyncio.create_task(use(AsyncRedlock(theirs, "name")))
        await until(subscribed)
        assert not waiter.done()
    assert (await waiter).fence > hold.fence


async def test_redlock_needs_a_majority(connect):
    servers = [FakeServer() for _ in range(3)]
    lock = AsyncRedlock([connect(server) for server in servers], "name", wait=0)
    servers[0].connected = False
    async with lock:
        assert await lock.owned()
    servers[1].connected = False
    with pytest.raises(LockUnavailableError):
        await lock.acquire()
