"""Loops, tasks, threads and holds that come and go."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisSemaphore

from ..verification.simulator import simulated

JOBS = """
import asyncio, gc, os, sys, redis.asyncio, uvloop
from aiolock import AsyncRedisLock

async def job():
    async def work():
        async with AsyncRedisLock(client, "job"):
            await asyncio.sleep(0.001)
    async with redis.asyncio.from_url(sys.argv[1]) as client:
        await asyncio.gather(work(), work())

counts = []
for _ in range(10):
    loop = {"asyncio": asyncio, "uvloop": uvloop}[sys.argv[2]].new_event_loop()
    loop.run_until_complete(job())
    if len(counts) % 2:
        loop.stop()
    loop.close()
    counts.append(len(os.listdir("/dev/fd")))
gc.collect()
print(counts[-1] - counts[0])
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_loops_that_are_closed_by_hand_leave_no_descriptor_and_print_nothing(server, loop):
    command = [sys.executable, "-W", "error", "-c", JOBS, server.url, loop]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.stdout, result.stderr) == ("0\n", "")


@pytest.mark.parametrize("kept", [False, True])
@simulated
async def test_a_hold_that_nobody_refers_to_is_reported_once_and_stays_held(server, client, warnings_logged, kept):
    async def handler():
        return await AsyncRedisSemaphore(client, "streams", 2, lease=3).acquire()

    hold = await asyncio.create_task(handler(), name="download")
    if not kept:
        del hold
    await asyncio.sleep(10)
    assert server.admin.exists("streams")
    assert ["'download'" in each and "'streams'" in each for each in warnings_logged()] == ([] if kept else [True])


@simulated
async def test_a_hold_whose_owner_failed_is_renewed_again_for_its_next_owner(client):
    holds = []

    async def pass_on_and_fail():
        holds.append(await AsyncRedisLock(client, "job", lease=1.5).acquire())
        raise ValueError

    await asyncio.wait([asyncio.create_task(pass_on_and_fail())])
    await asyncio.sleep(0.7)
    async with holds[0]:
        await asyncio.sleep(5)
    assert not holds[0].lost


@simulated
async def test_a_lost_multilock_frees_its_other_names_however_late_it_is_released(server, client):
    hold = await AsyncRedisMultiLock(client, ["a", "b"], lease=1).acquire()
    await hold.extend(3600)
    server.admin.delete("a")
    await asyncio.sleep(15)
    assert hold.lost and server.admin.exists("b")
    await asyncio.gather(hold.release(), asyncio.sleep(0.1), return_exceptions=True)
    assert not server.admin.exists("b")


def test_threads_may_acquire_and_release_through_one_object(server):
    """Others leave at each line of the search for this thread's hold."""
    semaphore = AsyncRedisSemaphore(server.client(), "rows", 9)

    async def take():
        return await semaphore.acquire()

    async def work(others):
        await semaphore.acquire()

        def trace(frame, event, _):
            if frame.f_code.co_name == "release" and event == "line" and others:
                other.submit(others.pop(0)).result()
            return trace

        sys.settrace(trace)
        try:
            await semaphore.release()
        finally:
            sys.settrace(None)

    with ThreadPoolExecutor(1) as other:
        runner = asyncio.Runner()
        holds = [other.submit(runner.run, take()).result() for _ in range(4)]

        def leave(hold):
            runner.run(hold.release())
            runner.run(runner.run(take()).release())  # a new acquire forgets those that were released

        asyncio.run(work([partial(leave, hold) for hold in holds]))
        other.submit(runner.close).result()
    assert all(hold.remaining == 0 for hold in holds)


@pytest.mark.parametrize("names", [["job"], ["a", "job"]])
@simulated
async def test_wait_for_reenters_on_every_python(client, names):
    async with AsyncRedisLock(client, "job") as outer:
        lock = AsyncRedisMultiLock(client, names)
        assert (await asyncio.wait_for(lock.acquire(), 1)).fences["job"] == outer.fence
        await lock.release()
        assert await asyncio.wait_for(asyncio.ensure_future(lock.try_acquire()), 1) is None


async def test_a_buffered_command_has_no_truth(server, client):
    async with AsyncRedisLock(client, "job") as hold, hold.transaction() as tx:
        assert tx
        await tx.set("a", 1).set("b", 2)
        for unknown in tx.get("missing"), await tx.get("missing"):
            with pytest.raises(TypeError, match="has not run yet"):
                bool(unknown)
    assert server.admin.mget("a", "b") == ["1", "2"]


@pytest.mark.parametrize(
    "kind", [partial(AsyncRedisLock, name="a"), partial(AsyncRedisMultiLock, names=["a", "b", "c"])]
)
@simulated
async def test_a_call_that_another_task_made_reenters_the_block_that_awaits_it(client, kind):
    async def inside_a_block(call):
        async with lock as outer:
            inner = await call
            assert inner.owner == outer.owner
            await inner.release()

    lock = kind(client, wait=0)
    await asyncio.create_task(inside_a_block(lock.acquire()))
    assert not await lock.locked()
