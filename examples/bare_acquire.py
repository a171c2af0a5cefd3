"""acquire() and release() without `async with`, around an export that must not stop inside a batch.

    REDIS_URL=redis://HOST:PORT python -m examples.bare_acquire

Start two at once: one exports, and the other says who is in its way.
"""

import asyncio
import os
import sys

from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockLostError, LockTimeoutError

BATCHES = 5


async def export(lock: AsyncRedisLock) -> None:
    hold = await lock.acquire()  # before the `try`: a failed acquire leaves nothing to release
    try:
        for batch in range(1, BATCHES + 1):
            hold.check()  # after a bare acquire a loss interrupts nothing, so ask wherever it is safe to stop
            await asyncio.sleep(0.4)  # stands for the work
            print(f"exported batch {batch} of {BATCHES}")
    finally:
        await lock.release()  # raises LockLostError if the hold ended early


async def main() -> None:
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        await export(AsyncRedisLock(redis, "export:lock", lease=2, wait=0.5, label="export"))


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except LockTimeoutError as error:
        sys.exit(f"not started, so it is safe to run again: {error}")
    except LockLostError as error:
        sys.exit(f"stopped, and the last batch may have run unprotected: {error}")
