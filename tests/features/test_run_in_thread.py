"""run_in_thread, the decorators, and what errors and locks say of themselves."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import threading
import time

import anyio
import pytest
import redis

import aiolock
from aiolock import AsyncRedisLock, LockError, LockLostError, LockNotHeldError, LockTimeoutError
from aiolock.blocking import RedisLock, RedisReadWriteLock

from ..support.servers import HOST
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


async def test_a_lock_decorates_its_own_kind_of_function(server, client):
    async def later(item: int, *, count=1) -> int:
        return server.admin.exists("n") * item * count

    def now(item: int, *, count=1) -> int:
        return server.admin.exists("n") * item * count

    def rows():
        yield

    async def more_rows():
        yield

    with redis.Redis(HOST, server.port) as sync:
        ours, theirs = AsyncRedisLock(client, "n"), RedisLock(sync, "n")
        assert (await ours(later)(2, count=3), theirs(now)(2, count=3)) == (6, 6) and not server.admin.exists("n")
        assert inspect.signature(ours(later)) == inspect.signature(later) == inspect.signature(theirs(now))
        assert await ours(functools.partial(later, 4))() == 4
        others = rows, more_rows, contextlib.contextmanager(rows), int, None
        for lock, wrong in (
            (ours, now),
            (theirs, later),
            *((each, other) for each in (ours, theirs) for other in others),
        ):
            with pytest.raises(TypeError, match="decorates"):
                lock(wrong)


async def test_errors_name_their_lock_and_its_holder_through_pickle(client, rival):
    async with AsyncRedisLock(client, "n", label="nightly") as hold:
        with pytest.raises(LockTimeoutError) as busy:
            await AsyncRedisLock(rival, "n").acquire(wait=0)
    copy = pickle.loads(pickle.dumps(busy.value))
    assert (copy.name, copy.holder.owner, copy.holder.label, str(copy)) == ("n", hold.owner, "nightly", str(busy.value))
    for call in hold.release, AsyncRedisLock(client, "n").release:
        with pytest.raises(LockError) as raised:
            await call()
        assert raised.value.name == "n"
    assert (LockTimeoutError("mine").name, LockTimeoutError("mine").holder) == (None, None)


async def test_a_subclass_may_have_a_name_of_its_own(client):
    class Mine(AsyncRedisLock):
        def __init__(self, client):
            self.name = "mine"
            super().__init__(client, "n")

    async with Mine(client) as hold:
        assert (Mine(client).name, hold.name, AsyncRedisLock(client, "n").name) == ("mine", "n", "n")
        assert isinstance(hold.transaction(), aiolock.Transaction) and isinstance(Mine(client), aiolock.AsyncBaseLock)


def test_threads_hand_on_downgrade_wait_and_are_shown_when_overdue(server, warnings_logged):
    with redis.Redis(HOST, server.port) as sync:
        lock = RedisReadWriteLock(sync, "n", warn_after=0.05)
        with lock.write as first:
            token = first.detach()
        with lock.write.adopt(token) as second:
            second.downgrade()
            assert second.fence > first.fence and lock.read.owned() and not lock.read.wait_released(0.2)
        assert lock.read.wait_released() and lock.name == lock.read.name == "n"
    assert "in test_threads_hand_on" in warnings_logged()[-1]
