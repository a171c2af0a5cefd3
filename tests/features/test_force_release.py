"""A holder is told of a force release by a message."""

import asyncio

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedlock,
)

from ..support.intercepting import intercepting
from ..verification.simulator import Server, simulated
from .test_handover import KINDS, each_kind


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


@pytest.mark.parametrize("renew", [True, False])
@simulated
async def test_a_force_release_is_pushed_after_a_short_outage(proxy, client, flaky, renew):
    hold = await AsyncRedisLock(flaky, "n", lease=90, renew=renew).acquire()
    await asyncio.sleep(2)
    proxy.refusing = True
    proxy.cut()
    await asyncio.sleep(0.3)
    proxy.refusing = False
    await asyncio.sleep(5)
    await AsyncRedisLock(client, "n").force_release()
    await asyncio.sleep(0.25)
    assert hold.lost
