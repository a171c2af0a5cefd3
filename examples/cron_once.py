"""A job runs once in each period, however many processes call it, and however often.

    REDIS_URL=redis://HOST:PORT python -m examples.cron_once

Start several at once.
"""

import asyncio
import os
import time

from redis.asyncio import Redis

from aiolock import AsyncLocks

PERIOD_SECONDS = 1

redis = Redis.from_url(os.environ["REDIS_URL"])
locks = AsyncLocks(redis)


@locks.once_per(PERIOD_SECONDS, "digest:lock")
async def send_digest() -> None:
    print(f"sent the digest at {time.time():.3f}")


async def main() -> None:
    async with redis:
        for _ in range(30):  # stands for a scheduler
            await send_digest()
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(main())
