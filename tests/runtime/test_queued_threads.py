"""A `run_in_thread()` call that has no thread yet."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from aiolock import AsyncRedisLock, LockLostError

from ..support.waiting import until


@pytest.fixture
async def full_executor(client):
    await AsyncRedisLock(client, "job").locked()  # connecting may need a thread
    free, executor = threading.Event(), ThreadPoolExecutor(1)
    executor.submit(free.wait, 30)
    executor.free = free
    asyncio.get_running_loop().set_default_executor(executor)
    yield executor
    free.set()
    executor.shutdown()


@pytest.mark.parametrize("caller", ["the holder", "another task"])
async def test_a_cancellation_does_not_wait_for_it_and_it_never_runs(client, full_executor, caller):
    lock, ran, others = AsyncRedisLock(client, "job"), [], []

    async def work():
        async with lock as hold:
            call = hold.run_in_thread(ran.append, 1)
            if caller == "another task":
                others.append(asyncio.create_task(call))
                call = asyncio.Event().wait()
            await call

    task = asyncio.create_task(work())
    await until(full_executor._work_queue.qsize)
    task.cancel()
    await asyncio.wait([task], timeout=10)
    assert task.cancelled()
    assert not await lock.locked()
    for other in others:
        with pytest.raises(LockLostError, match="about to be released"):
            await other
    full_executor.free.set()
    await asyncio.to_thread(int)
    assert ran == []


async def test_an_executor_that_drops_it_is_named(client, full_executor):
    async with AsyncRedisLock(client, "job") as hold:
        call = asyncio.create_task(hold.run_in_thread(int))
        await until(full_executor._work_queue.qsize)
        full_executor.shutdown(wait=False, cancel_futures=True)
        with pytest.raises(RuntimeError, match="executor was shut down"):
            await call
