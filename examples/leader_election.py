"""Of all the processes that run this, one leads. Its work stops with a loss and restarts when it leads again.

    REDIS_URL=redis://HOST:PORT python -m examples.leader_election

Start two. Stop the leader with Ctrl-C and the other takes over at once; kill it, and that takes up to a lease.
"""

import asyncio
import contextlib
import os
from typing import NoReturn

from redis.asyncio import Redis
from redis.exceptions import RedisError

from aiolock import AsyncLocks, Hold, LockOutcomeUnknownError, LockUnavailableError


async def relay(redis: Redis, hold: Hold) -> NoReturn:
    print(f"leading with fence {hold.fence}", flush=True)
    while True:
        # While the hold lasts, an error would end lead(). Each step reads its position afresh, so go on.
        with contextlib.suppress(RedisError, LockUnavailableError, LockOutcomeUnknownError):
            step = await redis.llen("relay:steps")
            async with hold.transaction() as tx:  # a deposed leader that doesn't know it yet records nothing
                tx.rpush("relay:steps", step)
        await asyncio.sleep(0.1)


async def main() -> None:
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        await AsyncLocks(redis).lead("relay:leader", lambda hold: relay(redis, hold), lease=2)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
