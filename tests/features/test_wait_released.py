"""wait_released, the pushed force release, warn_after and longest_wait."""

import asyncio
import contextlib

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockInfo,
    LockUnavailableError,
)

from ..support.intercepting import intercepting
from ..support.waiting import cancel, use
from ..verification.simulator import Server, simulated
from .test_handover import KINDS, each_kind


@simulated
async def test_a_stampede_wakes_together_on_a_few_scripts(world, server, client, rival):
    lock, callers = AsyncRedisLock(rival, "n"), []
    assert await lock.wait_released(0)
    async with AsyncRedisLock(client, "n"):
        before = server.scripts_run()
        for _ in range(400):
            callers.append(asyncio.create_task(lock.wait_released()))
            await asyncio.sleep(0.001)
        assert not await lock.wait_released(0.5)
        assert (await lock.info()).waiting == 0 and not any(each.done() for each in callers)
    released = world.now
    assert all(await asyncio.gather(*callers))
    assert world.now - released < 0.01 and server.scripts_run() - before < 20
    await asyncio.sleep(0.01)
    assert not server.admin.pubsub_channels()


@simulated
async def test_it_waits_for_those_who_held_at_the_call_and_nobody_else(client):
    lock = AsyncRedisSemaphore(client, "n", 3)
    holds = [await lock.acquire() for _ in range(2)]
    waiting = asyncio.create_task(lock.wait_released())
    await asyncio.sleep(0.1)
    later = await lock.acquire()
    await holds[0].release()
    adopted = await lock.adopt(await holds[1].detach())
    await asyncio.sleep(3)
    assert not waiting.done()
    await adopted.release()
    assert await asyncio.wait_for(waiting, 0.01) and not later.lost


@pytest.mark.parametrize("end", ["min_hold", "lease", "string"])
@simulated
async def test_an_end_that_nothing_announces_is_seen_within_a_second(world, server, client, end):
    if end == "string":
        server.admin.set("b", "theirs", px=3000)
    elif end == "lease":
        await AsyncRedisLock(client, "b", lease=3, renew=False).acquire()
    else:
        await use(AsyncRedisLock(client, "b", min_hold=3))
    assert await AsyncRedisMultiLock(client, ["a", "b"]).wait_released()
    assert 3 <= world.now < 4


@simulated
async def test_it_rides_out_an_outage_but_does_not_call_one_a_release(server, proxy, client, flaky):
    lock = AsyncRedisLock(flaky, "n")
    async with AsyncRedisLock(client, "n"):
        patient, hurried = (asyncio.create_task(lock.wait_released(wait)) for wait in (None, 3))
        await asyncio.sleep(0.1)
        proxy.refusing = True
        proxy.cut()
        for call in lock.wait_released(), hurried:
            with pytest.raises(LockUnavailableError):
                await call
        proxy.refusing = False
    assert await patient


@pytest.mark.parametrize("age", [0.01, 0.96, 5, "after a cut"])
@pytest.mark.parametrize("kind", [*KINDS, "redlock"])
@simulated
async def test_a_force_release_is_pushed(world, server, proxy, flaky, kind, age):
    clients = [flaky, Server(world).client(), Server(world).client()]
    lock = AsyncRedlock(clients, "n", renew=False) if kind == "redlock" else KINDS[kind](flaky)
    hold = await lock.acquire()
    await asyncio.sleep(2 if isinstance(age, str) else age)
    if isinstance(age, str):
        proxy.cut()
        await asyncio.sleep(0.1)
    forced = world.now
    assert await lock.force_release()
    await hold.wait_lost()
    assert world.now < max(1, forced) + 0.05
    await asyncio.sleep(0.01)
    assert not server.admin.pubsub_channels()


@each_kind
@simulated
async def test_a_short_hold_pays_nothing_and_a_message_alone_loses_nothing(server, proxy, flaky, make):
    async with make(flaky):
        await asyncio.sleep(0.2)
    assert (server.scripts_run(), len(proxy.links)) == (2, 1)
    async with make(flaky) as hold:
        await asyncio.sleep(2)
        assert server.admin.publish("n{n}:aiolock:queue:evicted", hold.owner) == 1
        await asyncio.sleep(1)


@simulated
async def test_a_holder_whose_subscription_is_refused_says_nothing_and_learns_by_renewal(
    server, client, warnings_logged
):
    lock = AsyncRedisLock(client, "n", lease=9)
    with intercepting(server, lambda link, words: b"-NOPERM no\r\n" if words[0] == b"subscribe" else None):
        hold = await lock.acquire()
        await asyncio.sleep(20)
        assert warnings_logged() == []
        await lock.force_release()
        await asyncio.wait_for(hold.wait_lost(), 3)


@pytest.mark.parametrize("blocks", [False, True])
@simulated
async def test_warn_after_logs_once_with_the_owners_stack(process, client, warnings_logged, blocks):
    @contextlib.asynccontextmanager
    async def stuck_in_here():
        process.block(3) if blocks else await asyncio.sleep(5)
        yield

    lock = AsyncRedisLock(client, "n", warn_after=1)
    await use(lock)
    async with lock, lock, stuck_in_here():
        pass
    await asyncio.sleep(2)
    [warning] = warnings_logged()
    assert "'n'" in warning and "test_warn_after" in warning and (blocks or "in stuck_in_here" in warning)


@simulated
async def test_longest_wait_is_that_of_the_head(client, rival):
    lock = AsyncRedisLock(client, "n")
    async with lock:
        assert (await lock.info()).longest_wait is None
        waiters = []
        for _ in range(2):
            waiters.append(asyncio.create_task(use(AsyncRedisLock(rival, "n"))))
            await asyncio.sleep(7)
        info = await lock.info()
        assert info.longest_wait == pytest.approx(14, abs=0.01) and info == LockInfo("n", info.holders, 2)
        await cancel(*waiters)
