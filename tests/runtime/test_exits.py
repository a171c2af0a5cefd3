"""Unusual ways out of a hold: in another task, through a re-entry, at the end of the loop."""

import asyncio
import logging
import signal
import threading

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, LockLostError, LockUnavailableError

from ..support.servers import wait_until
from ..support.waiting import until
from ..verification.simulator import Process, simulated


async def test_generators_closed_by_another_task_each_release_their_own_permit(client):
    semaphore = AsyncRedisSemaphore(client, "rows", 2)

    async def rows():
        async with semaphore as hold:
            yield hold

    async def start(generator):
        return await anext(generator)

    first, second = rows(), rows()
    _, kept = [await asyncio.create_task(start(generator)) for generator in (first, second)]
    await first.aclose()
    assert [holder.owner for holder in (await semaphore.info()).holders] == [kept.owner]
    await second.aclose()
    assert await semaphore.info() is None


async def test_a_task_that_failed_to_reenter_a_lost_hold_can_release_it_and_begin_again(server, client):
    lock = AsyncRedisLock(client, "n", reentry="task")
    hold = await lock.acquire()
    server.admin.delete("n")
    for call in (hold.extend, lock.acquire, lock.release):
        with pytest.raises(LockLostError):
            await call()
    assert (await lock.acquire(wait=0)).fence > hold.fence
    await lock.release()


async def test_an_exception_passes_through_a_reentry_whose_exit_finds_the_loss(server, client):
    lock = AsyncRedisLock(client, "n")
    with pytest.raises(ValueError, match="the body's"):
        async with lock, lock:
            server.admin.delete("n")
            raise ValueError("the body's")


async def test_a_log_filter_that_raises_does_not_hide_a_loss(server, client, monkeypatch):
    monkeypatch.setattr(logging.getLogger("aiolock"), "filters", [lambda record: record.request_id])
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
    hold = await AsyncRedisLock(client, "n").acquire()
    told = asyncio.create_task(hold.wait_lost())
    server.admin.delete("n")
    with pytest.raises(LockLostError):
        await hold.extend()
    await until(told.done, 5)


async def test_short_extensions_postpone_no_renewal(client):
    async with AsyncRedisLock(client, "n", lease=3) as hold:
        seen = [hold.remaining]

        async def renewed():
            await hold.extend(0.01)
            seen.append(hold.remaining)
            return seen[-1] > seen[-2] + 0.5

        await until(renewed)


async def test_the_undo_of_a_refused_acquire_is_not_repeated(server, client, quick_sweeps):
    server.admin.execute_command("ACL", "SETUSER", "default", "-exists")  # both scripts call it
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, "n").try_acquire()
    await until(lambda: server.admin.info("clients")["connected_clients"] == 1, 10)  # the session has gone idle
    assert server.scripts_run() == 2


def test_a_generator_that_is_closed_with_the_loop_releases(server):
    kept = []

    async def rows():
        async with AsyncRedisLock(server.client(), "n"):
            try:
                yield
            finally:
                await asyncio.sleep(0.01)

    async def main():
        kept.append(rows())
        await anext(kept[0])

    asyncio.run(main())
    assert not server.admin.exists("n")


def test_acquires_stuck_in_a_full_socket_are_undone_at_the_end_of_the_loop(server):
    resume = threading.Timer(0.1, server.process.send_signal, [signal.SIGCONT])
    tasks = []

    async def main():
        client = server.client()
        await AsyncRedisLock(client, "warm").locked()
        server.process.send_signal(signal.SIGSTOP)
        for number in range(1500):
            tasks.append(asyncio.create_task(AsyncRedisLock(client, f"job:{number}", label="x" * 4000).acquire()))
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        resume.start()

    asyncio.run(main(), debug=False)
    resume.join()
    wait_until(lambda: server.admin.info("clients")["connected_clients"] == 1)
    assert all(task.cancelled() for task in tasks)
    assert [key for key in server.admin.keys("job:*") if not key.endswith("fence")] == []


@simulated
async def test_the_end_of_the_loop_does_not_wait_out_a_hold_whose_renewal_is_unanswered(world, server, warnings_logged):
    async def main():
        hold = await AsyncRedisLock(server.client(), "n", lease=12).acquire()
        server.pause()
        await until(lambda: hold.remaining < 7.7)  # the renewal has been sent
        return hold

    program = Process(world, "program")
    task = program.spawn(main())
    await until(task.done)
    await until(program.shut_down().done)
    assert not task.result().lost
    assert warnings_logged() == []


@simulated
async def test_a_block_whose_task_died_inside_it_keeps_no_connection_after_the_loss(proxy, flaky):
    async def die_inside():
        await AsyncRedisLock(flaky, "n", lease=1).__aenter__()
        raise ValueError

    await asyncio.wait([asyncio.create_task(die_inside())])
    await asyncio.sleep(10)
    assert not proxy.links
