"""What keeps a loop with thousands of holds from stalling."""

import asyncio
import gc

from aiolock import AsyncRedisLock

from ..verification.simulator import simulated

HOLDS = 100


def tracked_objects():
    gc.collect()
    return len(gc.get_objects())


@simulated
async def test_renewals_in_flight_give_the_garbage_collector_nothing_to_do(proxy, flaky):
    holds = await asyncio.gather(*(AsyncRedisLock(flaky, f"job:{each}", lease=3).acquire() for each in range(HOLDS)))
    await asyncio.sleep(1.5)
    proxy.request_delay, proxy.recording = 0.5, []
    at_rest = tracked_objects()
    await asyncio.sleep(0.7)
    assert b"".join(proxy.recording).count(b"EVALSHA") == HOLDS
    assert tracked_objects() - at_rest < HOLDS / 2
    proxy.request_delay = 0
    await asyncio.gather(*(hold.release() for hold in holds))
