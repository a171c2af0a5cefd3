"""warn_after and longest_wait."""

import asyncio
import contextlib

import pytest

from aiolock import (
    AsyncRedisLock,
    LockInfo,
)

from ..support.waiting import cancel, use
from ..verification.simulator import simulated


@pytest.mark.parametrize("blocks", [False, True])
@simulated
async def test_warn_after_logs_once_with_the_owners_stack(process, client, warnings_logged, blocks):
    @contextlib.asynccontextmanager
    async def stuck_in_here():
        process.block(3) if blocks else await asyncio.sleep(5)
        yield

    lock = AsyncRedisLock(client, "n", warn_after=1)
    await use(lock)
    async with lock, lock, stuck_in_here():
        pass
    await asyncio.sleep(2)
    [warning] = warnings_logged()
    assert "'n'" in warning and "test_warn_after" in warning and (blocks or "in stuck_in_here" in warning)


@simulated
async def test_warn_after_gives_the_name_that_the_task_has_by_then(client, warnings_logged):
    async with AsyncRedisLock(client, "n", warn_after=1):
        asyncio.current_task().set_name("invoice 17")
        await asyncio.sleep(2)
    [warning] = warnings_logged()
    assert "'invoice 17'" in warning


@simulated
async def test_longest_wait_is_that_of_the_head(client, rival):
    lock = AsyncRedisLock(client, "n")
    async with lock:
        assert (await lock.info()).longest_wait is None
        waiters = []
        for _ in range(2):
            waiters.append(asyncio.create_task(use(AsyncRedisLock(rival, "n"))))
            await asyncio.sleep(7)
        info = await lock.info()
        assert info.longest_wait == pytest.approx(14, abs=0.01) and info == LockInfo("n", info.holders, 2)
        await cancel(*waiters)
