"""While a slot migrates, a shared lock is renewed without its index, which must not be trusted afterwards."""

import asyncio

from aiolock import AsyncRedisSemaphore

from ..verification.simulator import simulated


@simulated
async def test_a_permit_that_was_extended_during_a_migration_outlasts_its_first_lease(server, client, rival):
    extended = await AsyncRedisSemaphore(client, "n", 40, lease=10, renew=False).acquire()
    others = [await AsyncRedisSemaphore(client, "n", 40, lease=100).acquire() for _ in range(39)]
    assert server.admin.hexists("n", "aiolock:indexed")
    await asyncio.sleep(1)  # each hold asks Redis as it begins to listen, which would mend the index
    server.migrating = True
    await extended.extend(100)
    server.migrating = False
    await asyncio.sleep(20)
    assert await AsyncRedisSemaphore(rival, "n", 40).try_acquire() is None
    for hold in [extended, *others]:
        await hold.release()
