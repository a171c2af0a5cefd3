"""Workers in an anyio task group, on jobs that last longer than the lease.

    REDIS_URL=redis://HOST:PORT python -m examples.anyio_workers

The lease only says how long a dead worker blocks the others. A live one keeps its lock until its job is done.
Jobs on one report take turns, also across copies of this program; jobs on different reports run side by side.
"""

import os

import anyio
from anyio.abc import ObjectReceiveStream
from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockLostError

LEASE_SECONDS = 1.0
JOB_SECONDS = 1.5
JOBS = ["sales", "sales", "stock", "stock"]
WORKERS = 3


async def rebuild(redis: Redis, report: str) -> int:
    edition = int(await redis.get(f"report:{report}:edition") or 0) + 1
    await anyio.sleep(JOB_SECONDS)  # stands for the work
    await redis.set(f"report:{report}:edition", edition)
    return edition


async def work(worker: int, redis: Redis, jobs: ObjectReceiveStream[str]) -> None:
    async for report in jobs:
        try:
            async with AsyncRedisLock(redis, f"report:{report}:lock", lease=LEASE_SECONDS):
                edition = await rebuild(redis, report)
        except LockLostError as error:
            # The loss has interrupted this job. Left uncaught, it would cancel the other workers too.
            print(f"worker {worker} gave up on {report}: {error}")
        else:
            print(f"worker {worker} built {report}, edition {edition}")


async def main() -> None:
    submit, jobs = anyio.create_memory_object_stream[str]()
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis, jobs, anyio.create_task_group() as workers:
        for worker in range(1, WORKERS + 1):
            workers.start_soon(work, worker, redis, jobs)
        async with submit:
            for report in JOBS:
                await submit.send(report)


if __name__ == "__main__":
    anyio.run(main)
