"""detach, adopt and downgrade."""

import asyncio
import itertools

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockConflictError,
    LockLostError,
    LockNotHeldError,
    LockUnavailableError,
)

from ..support.waiting import cancel, use
from ..verification.simulator import simulated

KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "n", **options),
    "read": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).read,
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).write,
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "n", 2, **options),
    "weighted": lambda client, **options: AsyncRedisSemaphore(client, "n", 2, permits=2, **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
write, read = KINDS["write"], KINDS["read"]


@each_kind
@simulated
async def test_a_hold_is_handed_on_once(server, client, rival, make, warnings_logged):
    async with make(client, lease=3) as first:
        token = await first.detach(100)
    assert token.isascii() and len(token) < 120 and not first.lost and first.remaining == 0
    with pytest.raises(LockNotHeldError):
        await first.release()
    await asyncio.sleep(50)
    assert server.admin.ttl("n") == 50
    async with await make(rival, lease=5).adopt(token) as second:
        assert second.fence > first.fence and second.owner != first.owner and server.admin.ttl("n") == 5
        with pytest.raises(LockLostError) as spent:
            await make(client).adopt(token)
        await asyncio.sleep(20)
        assert [(each.owner, each.fence) for each in (await make(client).info()).holders] == [
            (second.owner, second.fence)
        ]
    assert spent.value.name == "n" and not server.admin.exists("n") and warnings_logged() == []


@pytest.mark.parametrize(("given", "taken"), list(itertools.permutations(KINDS, 2)))
@simulated
async def test_another_mode_is_refused_and_the_token_stays_good(client, given, taken):
    token = await (await KINDS[given](client).acquire()).detach()
    for lock, text in (
        (KINDS[taken](client), token),
        (AsyncRedisLock(client, "m"), token),
        (KINDS[given](client), token[1:]),
    ):
        with pytest.raises(ValueError, match="token"):
            await lock.adopt(text)
    assert await KINDS[given](client).adopt(token)


@pytest.mark.parametrize("end", ["expiry", "force"])
@each_kind
@simulated
async def test_a_token_ends_with_its_hold(client, make, end):
    token = await (await make(client, max_hold=10).acquire()).detach(100)
    await (asyncio.sleep(10.1) if end == "expiry" else make(client).force_release())
    with pytest.raises(LockLostError):
        await make(client).adopt(token)


@each_kind
@simulated
async def test_an_adopt_that_is_cancelled_at_any_moment_puts_the_hold_back(server, client, flaky, make):
    first = await make(client).acquire()
    token = await first.detach(100)
    for step in itertools.count():
        adopting = asyncio.create_task(make(flaky, lease=5).adopt(token))
        await asyncio.sleep(step * 0.00005)
        if adopting.done():
            break
        await cancel(adopting)
        assert [each.owner for each in (await make(client).info()).holders] == [first.owner]
        assert server.admin.ttl("n") == 100
    assert step > 2 and adopting.result().fence > first.fence


@each_kind
@simulated
async def test_a_lost_reply_adopts_once_and_a_failed_detach_keeps_the_hold(server, proxy, client, flaky, make):
    token = await (await make(client).acquire()).detach()
    proxy.lose_reply_to = b"EVAL"
    async with await make(flaky).adopt(token) as hold:
        with server.paused(), pytest.raises(LockUnavailableError):
            await hold.detach()
        await asyncio.sleep(100)
    assert proxy.replies_lost == 1 and not server.admin.exists("n")


@simulated
async def test_the_adopter_passes_the_queue_and_the_first_min_hold_stands(world, client, rival):
    token = await (await AsyncRedisLock(client, "n", min_hold=20).acquire()).detach()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, "n")))
    for _ in range(2):
        await asyncio.sleep(3)
        token = await (await AsyncRedisLock(client, "n", lease=1, min_hold=60).adopt(token)).detach(10)
    await (await AsyncRedisLock(client, "n").adopt(token)).release()
    await waiter
    assert world.now == pytest.approx(20, abs=0.05)


@simulated
async def test_what_cannot_be_handed_on(client):
    async with AsyncRedisLock(client, "n") as outer, AsyncRedisLock(client, "n") as inner:
        for hold in outer, inner:
            with pytest.raises(RuntimeError, match="re-entered"):
                await hold.detach()
    for lock in AsyncRedisMultiLock(client, ["n"]), AsyncRedlock([client], "n"):
        async with lock as hold:
            for call in hold.detach, hold.downgrade, lambda lock=lock: lock.adopt("token"):
                with pytest.raises(TypeError):
                    await call()


@simulated
async def test_a_downgrade_lets_in_the_readers_at_the_head_and_no_writer(client, rival):
    async with write(client) as hold:
        waiters = [asyncio.create_task(make(rival).acquire()) for make in (read, read, write, read)]
        await asyncio.sleep(0.1)
        fence, early = hold.fence, hold.transaction()
        for _ in range(2):
            await hold.downgrade()
        await asyncio.sleep(60)
        assert [each.done() for each in waiters] == [True, True, False, False] and hold.fence == fence
        with pytest.raises(TypeError):
            hold.transaction()
        with pytest.raises(TypeError):
            await early.__aenter__()
        with pytest.raises(LockConflictError):
            await write(client).acquire()
        assert await read(client).owned() and not await write(client).owned()
    await cancel(*waiters[2:])


@simulated
async def test_a_downgrade_completes_after_a_long_outage(server, proxy, flaky, rival):
    async with write(flaky, lease=600) as hold:
        proxy.refusing = True
        proxy.cut()
        with pytest.raises(LockUnavailableError):
            await hold.downgrade()
        await asyncio.sleep(60)
        proxy.refusing = False
        await use(read(rival, wait=2))


@simulated
async def test_what_cannot_be_downgraded(client):
    async with write(client) as hold:
        async with hold.transaction():
            with pytest.raises(RuntimeError, match="transaction"):
                await hold.downgrade()
        async with write(client):
            with pytest.raises(RuntimeError, match="write"):
                await hold.downgrade()
        async with read(client) as nested:
            with pytest.raises(TypeError):
                await nested.downgrade()
            await hold.downgrade()
    for kind in "mutex", "read", "semaphore":
        async with KINDS[kind](client) as hold:
            with pytest.raises(TypeError):
                await hold.downgrade()


@simulated
async def test_a_hold_detached_with_its_downgrade_unfinished_is_a_read(proxy, client, flaky, rival):
    hold = await write(flaky).acquire()
    proxy.refusing = True
    proxy.cut()
    with pytest.raises(LockUnavailableError):
        await hold.downgrade()
    await asyncio.sleep(1)
    proxy.refusing = False
    async with await read(client).adopt(await hold.detach()):
        await use(read(rival, wait=5))
