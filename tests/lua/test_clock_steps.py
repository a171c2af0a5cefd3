"""The server's clock steps back."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, AsyncRedlock

from ..support.clocks import timed
from ..support.waiting import use
from ..verification.simulator import Process, simulated

KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "job", **options),
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "job", 1, **options),
    "redlock": lambda client, **options: AsyncRedlock([client], "job", **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@each_kind
@simulated
async def test_after_a_step_back_a_holder_that_renews_and_dies_is_gone_within_a_lease(world, server, client, make):
    async def hold():
        async with make(server.client(), lease=1):
            await asyncio.sleep(100)

    holder = Process(world, "holder")
    holder.spawn(hold())
    await asyncio.sleep(0.5)
    server.clock.step(-3600)
    await asyncio.sleep(0.5)
    holder.kill()
    assert (await timed(use(make(client))))[0] < 1.01


@pytest.mark.parametrize("how", ["extend", "detach"])
@pytest.mark.parametrize("kind", ["mutex", "semaphore"])
@simulated
async def test_a_late_renewal_undoes_no_extension(server, client, kind, how):
    lock, commands = KINDS[kind](client, lease=1, label=',{"longest":1}]'), []
    server.on_command.append(lambda link, words: commands.append(words))
    hold = await lock.acquire()
    await asyncio.sleep(0.4)
    renewal = commands[-1]
    await getattr(hold, how)(60)
    assert server.admin.execute_command(renewal[0].decode(), *renewal[1:]) == "held"
    await asyncio.sleep(2)
    [holder] = (await lock.info()).holders
    assert 57 < holder.remaining <= 58 and holder.label == ',{"longest":1}]'


@simulated
async def test_after_a_step_back_min_hold_lasts_no_longer(server, client):
    async with AsyncRedisLock(client, "job", min_hold=2):
        server.clock.step(-3600)
    assert server.admin.pttl("job") <= 2000
