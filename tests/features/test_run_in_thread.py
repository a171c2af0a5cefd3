"""run_in_thread: the lock is kept until the thread has ended."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    LockLostError,
    LockNotHeldError,
)

from ..support.waiting import until


class Work:
    """Runs in a thread until it is told to end, and notes whether check() has raised there."""

    def __init__(self):
        self.started, self.warned, self.may_end = (threading.Event() for _ in range(3))

    def __call__(self, hold):
        self.started.set()
        while not self.may_end.wait(0.005):
            try:
                hold.check()
            except LockLostError:
                self.warned.set()
        return "result"


@pytest.fixture
def work():
    work = Work()
    yield work
    work.may_end.set()


@pytest.mark.parametrize("how", ["cancel", "anyio"])
async def test_a_cancellation_waits_for_the_thread_and_the_lock_is_renewed(server, client, work, how):
    scope = anyio.CancelScope()

    async def handler():
        with scope:
            async with AsyncRedisLock(client, "n", lease=1) as hold:
                await hold.run_in_thread(work, hold)
                pytest.fail("the cancellation was swallowed")

    task = asyncio.create_task(handler())
    await until(work.started.is_set)
    task.cancel() if how == "cancel" else scope.cancel()
    await until(work.warned.is_set)
    await asyncio.sleep(1.2)
    assert not task.done() and server.admin.exists("n")
    work.may_end.set()
    await asyncio.wait([task])
    assert (task.cancelled() or scope.cancelled_caught) and not server.admin.exists("n")


@pytest.mark.parametrize("ending", ["release", "detach"])
async def test_so_do_release_and_detach(server, client, work, ending):
    hold = await AsyncRedisLock(client, "n").acquire()
    running = asyncio.create_task(hold.run_in_thread(work, hold))
    await until(work.started.is_set)
    ended = asyncio.create_task(getattr(hold, ending)())
    await asyncio.sleep(0.1)
    assert not ended.done() and server.admin.exists("n") and not work.warned.is_set()
    work.may_end.set()
    await ended
    assert await running == "result" and server.admin.exists("n") == (ending == "detach")
    with pytest.raises(LockNotHeldError):
        await hold.run_in_thread(print)


async def test_so_does_a_loss_and_an_error_comes_out(server, client):
    ended = []

    def lose_the_lock(hold):
        server.admin.delete("n")
        while not hold.lost:
            time.sleep(0.005)
        time.sleep(0.05)
        ended.append(True)

    with pytest.raises(LockLostError):
        async with AsyncRedisLock(client, "n", lease=1) as hold:
            with pytest.raises(ZeroDivisionError):
                await hold.run_in_thread(divmod, 1, 0)
            await hold.run_in_thread(lose_the_lock, hold)
    assert ended


@pytest.mark.parametrize("cancelled_in", ["the block", "its exit"])
async def test_a_thread_hears_of_a_cancellation_that_waits_in_another_task(client, cancelled_in):
    started, give_up, running = threading.Event(), threading.Event(), []

    def work(hold):
        started.set()
        while not give_up.wait(0.005):
            hold.check()

    async def handler():
        async with AsyncRedisLock(client, "n") as hold:
            running.append(asyncio.create_task(hold.run_in_thread(work, hold)))
            await asyncio.sleep(60 if cancelled_in == "the block" else 0)

    task = asyncio.create_task(handler())
    await until(started.is_set)
    await asyncio.sleep(0.05)
    task.cancel()
    await asyncio.wait([task], timeout=2)
    give_up.set()
    await asyncio.wait([task])
    with pytest.raises(LockLostError):
        await running[0]
    assert task.cancelled()


async def test_a_multilock_that_lost_one_name_keeps_the_others_for_its_thread(server, client):
    started, may_end = threading.Event(), threading.Event()

    async def handler():
        async with AsyncRedisMultiLock(client, ["a", "b"], lease=1) as hold:
            await hold.run_in_thread(lambda: (started.set(), may_end.wait(10)))

    task = asyncio.create_task(handler())
    await until(started.is_set)
    server.admin.delete("a")
    await asyncio.sleep(2.5)
    kept = server.admin.exists("b")
    may_end.set()
    with pytest.raises(LockLostError):
        await task
    assert kept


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
