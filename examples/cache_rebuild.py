"""Many readers miss a cache entry at once. One rebuilds it, and the others wait for its result.

    REDIS_URL=redis://HOST:PORT python -m examples.cache_rebuild

Start several at once: there is still one rebuild, until the entry expires.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockLostError

READERS = 50
FRESH_SECONDS = 60


async def cached(redis: Redis, key: str, build: Callable[[], Awaitable[bytes]]) -> bytes | str:
    while (value := await redis.get(key)) is None:  # a hit takes no lock
        try:
            # The braces put the lock in the entry's Cluster slot, as its transaction needs.
            async with AsyncRedisLock(redis, f"{{{key}}}:lock", wait=30) as hold:
                if (value := await redis.get(key)) is None:  # whoever was ahead of us has probably built it
                    value = await build()
                    async with hold.transaction() as tx:  # a builder that lost the lock can't overwrite a newer entry
                        tx.set(key, value, ex=FRESH_SECONDS)
                break
        except LockLostError:
            continue  # a rebuild is safe to repeat, and somebody else may have finished one
    return value


async def build_prices() -> bytes:
    print("rebuilding")
    await asyncio.sleep(0.5)  # stands for a slow query
    return f"prices as of {time.time():.6f}".encode()


async def main() -> None:
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        values = await asyncio.gather(*(cached(redis, "cache:prices", build_prices) for _ in range(READERS)))
    for value in set(values):
        print(f"{values.count(value)} readers got {value!r}")


if __name__ == "__main__":
    asyncio.run(main())
