"""Every grant carries a fence."""

import asyncio
from itertools import pairwise

from ..support.waiting import use
from .rig import BRIEF, soon
from .virtual import sleeps


async def test_fences_rise_with_every_grant(rig):
    fences = []

    async def take_turns(lock):
        for _ in range(10):
            async with lock as hold:
                fences.append(hold.fence)

    await asyncio.gather(*map(take_turns, [rig.lock(), rig.lock(), rig.rival(), rig.rival()]))
    assert len(fences) == 40
    assert all(earlier < later for earlier, later in pairwise(fences))
    assert all(type(fence) is int and 0 < fence < 2**53 for fence in fences)


async def test_a_fence_stays_the_same_for_the_whole_hold(rig):
    async with rig.lock() as hold:
        fence = hold.fence
        await hold.extend(60)
        assert hold.fence == (await rig.rival().info()).holders[0].fence == fence
    assert hold.fence == fence


@sleeps
async def test_the_fence_rises_after_an_expiry(rig):
    expired = await rig.lock(lease=BRIEF, renew=False).acquire()
    assert (await soon(use(rig.rival()))).fence > expired.fence


async def test_the_fence_rises_after_a_force_release(rig):
    evicted = await rig.lock().acquire()
    await rig.rival().force_release()
    assert (await use(rig.rival(wait=0))).fence > evicted.fence


async def test_the_fence_rises_after_redis_has_forgotten_the_name(rig):
    forgotten = await rig.lock().acquire()
    rig.wipe()
    assert (await use(rig.rival(wait=0))).fence > forgotten.fence
