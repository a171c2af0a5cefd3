"""What is particular to threads. The contract suite covers the rest."""

import asyncio
import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

import aiolock
from aiolock import AsyncRedisLock, LockLostError, LockTimeoutError, blocking
from aiolock.blocking import RedisLock

from ..support.servers import HOST, wait_until
from ..support.waiting import until_waiting


@pytest.fixture
def sync(server):
    with redis.Redis(HOST, server.port) as client:
        yield client


def members(kind):
    return {name for name in dir(kind) if not name.startswith("_") or name == "__call__"}


@pytest.mark.parametrize("name", [name for name in aiolock.__all__ if name.startswith("Async")] + ["Hold", "scan"])
def test_every_asyncio_member_has_a_blocking_twin(name):
    ours, twin = getattr(aiolock, name), getattr(blocking, name.removeprefix("Async"))
    assert members(ours) - {"run_in_thread"} == members(twin)
    for member in members(twin) - {"wait_lost", "__call__"}:
        if inspect.isfunction(getattr(ours, member)):
            assert parameters(getattr(ours, member)) == parameters(getattr(twin, member))


def parameters(function):
    return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]


def test_it_takes_every_option_of_its_twin_but_one(sync):
    options = {each.name: each.default for each in list(inspect.signature(AsyncRedisLock).parameters.values())[2:]}
    with pytest.raises(TypeError, match="cancel_on_loss"):
        RedisLock(sync, "job", **options)
    del options["cancel_on_loss"]
    with RedisLock(sync, "job", **options) as hold:
        assert hold.remaining > 20


def test_a_body_that_computes_keeps_its_lock(server, sync):
    with RedisLock(sync, "job", lease=1) as hold:
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            pass
        assert server.admin.hexists("job", hold.owner)


def test_the_owner_is_the_thread_and_any_thread_may_release(sync):
    lock = RedisLock(sync, "job")
    with ThreadPoolExecutor(1, "other") as other:
        with lock as outer, RedisLock(redis.Redis(connection_pool=sync.connection_pool), "job") as inner:
            assert inner.fence == outer.fence and lock.owned()
            assert lock.info().holders[0].task == threading.current_thread().name
            assert other.submit(lock.try_acquire).result() is None and not other.submit(lock.owned).result()
        other.submit(lock.acquire).result().release()
    assert not lock.locked()


async def test_or_the_task_if_there_is_one(sync):
    lock = RedisLock(sync, "job", wait=0)

    async def enter():
        with lock:
            pass

    with lock, pytest.raises(LockTimeoutError):
        await asyncio.create_task(enter())


async def test_threads_and_tasks_stand_in_one_queue(sync, client):
    order, lock = [], AsyncRedisLock(client, "job")

    def thread(place):
        with RedisLock(sync, "job"):
            order.append(place)

    async def task(place):
        async with lock:
            order.append(place)

    async with asyncio.TaskGroup() as group, lock:
        for place in range(4):
            group.create_task(task(place) if place % 2 else asyncio.to_thread(thread, place))
            await until_waiting(lock, place + 1)
    assert order == [0, 1, 2, 3]


def test_a_loss_is_told_by_check_by_wait_lost_and_by_the_exit(server, sync):
    finished = False
    with pytest.raises(LockLostError), RedisLock(sync, "job", lease=1) as hold:
        assert not hold.wait_lost(0.01)
        server.admin.delete("job")
        assert hold.wait_lost() and hold.lost
        with pytest.raises(LockLostError):
            hold.check()
        finished = True
    assert finished


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_raises_stops_renewing(server, sync, warnings_logged):
    def fail():
        RedisLock(sync, "job", lease=0.5).acquire()
        raise ValueError

    thread = threading.Thread(target=fail, name="doomed")
    thread.start()
    thread.join()
    wait_until(lambda: not server.admin.exists("job"))
    assert ["'doomed' ended without releasing" in each for each in warnings_logged()] == [True]


def test_a_transaction_and_a_scan(sync):
    with RedisLock(sync, "job") as hold:
        with hold.transaction() as tx:
            tx.set("a", 1).incr("a")
        assert tx.results == [True, 2]
        assert [info.holders[0].fence for info in blocking.scan(sync)] == [hold.fence]


def test_a_transactions_response_callbacks_run_in_the_caller_while_locks_are_renewed(server, sync):
    def await_a_renewal(_):
        left = server.admin.pttl("job")
        expires = time.monotonic() + left / 1000
        wait_until(lambda: time.monotonic() + server.admin.pttl("job") / 1000 > expires + 0.1, 3)
        return threading.current_thread()

    sync.set_response_callback("STRLEN", await_a_renewal)
    with RedisLock(sync, "job", lease=1) as hold, hold.transaction() as tx:
        tx.strlen("a")
    assert tx.results == [threading.current_thread()]


def test_a_transaction_raises_a_commands_error_and_keeps_every_result(sync):
    with RedisLock(sync, "job") as hold, pytest.raises(redis.ResponseError) as caught, hold.transaction() as tx:
        tx.set("a", "text").incr("a").strlen("a")
    assert tx.results == [True, caught.value, 4]
