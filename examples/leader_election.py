"""Of all the processes that run this, one leads. Its work stops with a loss and restarts when it leads again.

    REDIS_URL=redis://HOST:PORT python -m examples.leader_election

Start two. Stop the leader with Ctrl-C and the other takes over at once; kill it, and that takes up to a lease.
Every process says who the new leader is.
"""

import asyncio
import contextlib
import os
from typing import NoReturn

from redis.asyncio import Redis
from redis.exceptions import RedisError

from aiolock import AsyncRedisLock, Hold, LockLostError, LockUnavailableError

LEASE_SECONDS = 2.0
RETRY_SECONDS = 0.5


async def lead(redis: Redis, hold: Hold) -> NoReturn:
    # Read the position afresh in each term: another leader may have moved it since our last.
    step = await redis.llen("relay:steps")
    print(f"leading from step {step} with fence {hold.fence}", flush=True)
    while True:
        await asyncio.sleep(0.1)  # stands for the work
        async with hold.transaction() as tx:  # a deposed leader that doesn't know it yet records nothing
            tx.rpush("relay:steps", step)
        step += 1


async def campaign(redis: Redis, lock: AsyncRedisLock) -> NoReturn:
    while True:
        try:
            async with lock as hold:  # followers wait here, in arrival order
                await lead(redis, hold)
        except* LockLostError as errors:  # the star, in case lead() uses a task group, which wraps its errors
            print(f"deposed: {errors.exceptions[0]}", flush=True)
        except* (LockUnavailableError, RedisError) as errors:
            print(f"not leading: {errors.exceptions[0]}", flush=True)
            await asyncio.sleep(RETRY_SECONDS)


async def follow(lock: AsyncRedisLock) -> NoReturn:
    """Say who leads, whenever that changes. A process that never wants to lead can run this alone."""
    known_fence = None
    while True:
        with contextlib.suppress(LockUnavailableError):
            while (info := await lock.info()) and info.holders:
                [leader] = info.holders
                if leader.fence != known_fence:  # each term has its own
                    known_fence = leader.fence
                    print(f"the leader is pid {leader.pid} on {leader.host}, with fence {leader.fence}", flush=True)
                # With no limit, we would miss a leader who took over between info() and this call.
                await lock.wait_released(LEASE_SECONDS)
        await asyncio.sleep(RETRY_SECONDS)  # nobody leads, or Redis is away


async def main() -> None:
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        lock = AsyncRedisLock(redis, "relay:leader", lease=LEASE_SECONDS)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(campaign(redis, lock))
            tasks.create_task(follow(lock))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
