"""A 50 ms cron job runs on one of three replicas, although their clocks differ by a second.

    REDIS_URL=redis://HOST:PORT python -m examples.cron_once

With MIN_HOLD_SECONDS=0 it runs on all three: each has released the lock before the next one's clock strikes.
"""

import asyncio
import os
import time

from redis.asyncio import Redis

from aiolock import AsyncRedisLock

PERIOD_SECONDS = 4.0
TICKS = 2
CLOCK_LAGS = {"a": 0.0, "b": 0.5, "c": 1.0}
# Longer than the clocks differ, and shorter than the period less that difference. That is enough only because every
# scheduler fires at the same time by its own clock. Other loops need the period's number in the lock's name.
MIN_HOLD_SECONDS = float(os.environ.get("MIN_HOLD_SECONDS", "2.5"))


async def on_tick(redis: Redis, replica: str, tick: int) -> None:
    """What each replica's scheduler calls."""
    lock = AsyncRedisLock(redis, "digest:lock", min_hold=MIN_HOLD_SECONDS, label=replica)
    if hold := await lock.try_acquire():
        async with hold:  # leaving returns at once, and Redis keeps the name taken for the rest of min_hold
            await asyncio.sleep(0.05)  # stands for the job
        print(f"tick {tick}: {replica} ran the job")
    else:
        print(f"tick {tick}: {replica} skipped it")


async def run_replica(url: str, replica: str, first_tick_at: float) -> None:
    async with Redis.from_url(url) as redis:
        for tick in range(TICKS):
            own_clock = time.time() - CLOCK_LAGS[replica]
            await asyncio.sleep(first_tick_at + tick * PERIOD_SECONDS - own_clock)
            await on_tick(redis, replica, tick + 1)


async def main(url: str) -> None:
    first_tick_at = time.time()
    async with asyncio.TaskGroup() as replicas:
        for replica in CLOCK_LAGS:
            replicas.create_task(run_replica(url, replica, first_tick_at))


if __name__ == "__main__":
    asyncio.run(main(os.environ["REDIS_URL"]))
