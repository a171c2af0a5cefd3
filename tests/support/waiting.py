"""Waiting for a state, not for a time."""

import asyncio
import inspect

LONG = 600  # a lease that no test can wait out


def now():
    """The running loop's time, which may be virtual."""
    return asyncio.get_running_loop().time()


async def until(condition, seconds=30):
    """Poll `condition`, which may be async, and return its first true result."""
    limit = now() + seconds
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert now() < limit, f"still false after {seconds} s: {condition}"
        await asyncio.sleep(0.005)


async def until_waiting(lock, count):
    async def reached():
        info = await lock.info()
        return (info.waiting if info else 0) == count

    await until(reached)


async def until_free(lock):
    async def free():
        return await lock.info() is None

    await until(free)


async def cancel(*tasks):
    """Cancel tasks, and check that each ends that way."""
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)


async def use(lock, then=None):
    """Enter and leave, and return the hold."""
    async with lock as hold:
        if then is not None:
            then()
    return hold


def our_tasks():
    return [task for task in asyncio.all_tasks() if task.get_name().startswith("aiolock")]
