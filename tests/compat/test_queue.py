"""What the classes gain: the queue, renewal and safe cancellation."""

import asyncio
import gc
import os
import signal
import threading
import weakref

import pytest

from aiolock import AsyncRedisLock
from aiolock.compat import AsyncLock, Lock

from ..support.waiting import cancel, until_waiting
from ..verification.simulator import simulated


async def test_waiters_of_both_interfaces_are_served_in_order(client, side):
    native, order = AsyncRedisLock(client, "job"), []

    async def take(number, lock):
        async with lock:
            order.append(number)

    async with asyncio.TaskGroup() as tasks, side.ours(timeout=600):
        for number in range(5):
            tasks.create_task(take(number, native if number == 2 else side.ours(sleep=600)))
            await until_waiting(native, number + 1)
    assert order == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("timeout", [None, 600])
async def test_a_cycle_is_two_scripts(server, side, timeout, no_holder_listener):
    async with side.ours(timeout=timeout):
        pass
    assert server.scripts_run() == 2


@simulated
async def test_tasks_may_share_one_object(server, client):
    lock = client.lock("job", lock_class=AsyncLock)

    async def work():
        async with lock:
            await asyncio.sleep(1)
            assert await lock.owned()

    await asyncio.gather(*(work() for _ in range(5)))
    assert not server.admin.exists("job")


async def test_a_release_keeps_a_token_that_was_set_meanwhile(client):
    lock = client.lock("job", lock_class=AsyncLock)
    await lock.acquire()
    asyncio.get_running_loop().call_soon(setattr, lock.local, "token", b"the next holder's")
    await lock.release()
    assert lock.local.token == b"the next holder's"


@pytest.mark.parametrize("fails", [False, True])
@simulated
async def test_renewal_outlives_the_task_and_the_lock_object(server, client, fails, warnings_logged):
    async def take():
        await client.lock("job", lock_class=AsyncLock).acquire(token="t")
        assert not fails

    await asyncio.gather(take(), return_exceptions=True)
    await asyncio.sleep(100)
    assert server.admin.exists("job") and not warnings_logged()


async def test_a_token_belongs_to_its_thread(server):
    lock = server.admin.lock("job", lock_class=Lock)
    with lock:
        assert lock.owned() and not await asyncio.to_thread(lock.owned)


@pytest.mark.parametrize("timeout", [None, 600])
@pytest.mark.parametrize("by_token", [False, True])
@simulated
async def test_a_cancellation_at_any_moment_leaves_nothing(server, proxy, flaky, timeout, by_token):
    proxy.request_delay = proxy.reply_delay = 0.01

    async def work():
        lock = flaky.lock("job", timeout=timeout, lock_class=AsyncLock)
        await lock.acquire(token="t")
        await (flaky.lock("job", lock_class=AsyncLock).do_release("t") if by_token else lock.release())

    await work()
    for step in range(14 if by_token else 10):
        task = asyncio.create_task(work())
        await asyncio.sleep(step * 0.004 + 0.001)
        await cancel(task)
        assert not server.admin.exists("job")


async def test_a_signal_takes_a_blocked_thread_out_of_the_queue(server, client):
    def interrupt():
        while not server.admin.exists("job{job}:aiolock:queue"):
            pass
        os.kill(os.getpid(), signal.SIGUSR1)

    def time_is_up(*_):
        raise InterruptedError

    before = signal.signal(signal.SIGUSR1, time_is_up)
    try:
        async with AsyncRedisLock(client, "job"):
            with pytest.raises(InterruptedError):
                threading.Thread(target=interrupt, daemon=True).start()
                server.admin.lock("job", blocking_timeout=20, lock_class=Lock).acquire()
            assert not server.admin.exists("job{job}:aiolock:queue")
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("timeout", [None, 5])
@simulated
async def test_a_hold_that_ends_elsewhere_leaves_nothing_and_logs_nothing(
    server, client, rival, timeout, warnings_logged
):
    lock = client.lock("job", timeout=timeout, lock_class=AsyncLock)
    await lock.acquire(token="t")
    session = weakref.ref(lock._mutex._latest.claim.session)
    if timeout is None:
        await rival.lock("job", lock_class=AsyncLock).do_release("t")
    await asyncio.sleep(20)
    assert not server.admin.exists("job") and not warnings_logged() and session().router.closed
    del lock
    gc.collect()
    assert session() is None


@simulated
async def test_a_hold_that_could_not_be_renewed_is_logged(proxy, flaky, warnings_logged):
    await flaky.lock("job", lock_class=AsyncLock).acquire()
    proxy.silent = True
    await asyncio.sleep(31)
    assert ["was lost" in line for line in warnings_logged()] == [True]
