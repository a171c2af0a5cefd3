"""Many readers miss a cache entry at once. One rebuilds it, and the others wait for its result.

    REDIS_URL=redis://HOST:PORT python -m examples.cache_rebuild

Start several at once: there is still one rebuild, until the entry expires.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from redis.asyncio import Redis

from aiolock import AsyncLocks, Hold

READERS = 50
FRESH_SECONDS = 60
WAIT_SECONDS = 30


async def cached(redis: Redis, key: str, build: Callable[[], Awaitable[bytes]]) -> bytes | str:
    async def rebuild(hold: Hold) -> bytes:
        value = await build()
        async with hold.transaction() as tx:  # a builder that lost the lock overwrites nothing
            tx.set(key, value, ex=FRESH_SECONDS)
        return value

    # The braces put the lock in the entry's Cluster slot, as its transaction needs.
    return await AsyncLocks(redis).single_flight(f"{{{key}}}:lock", lambda: redis.get(key), rebuild, wait=WAIT_SECONDS)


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
