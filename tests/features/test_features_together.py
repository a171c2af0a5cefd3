"""Features beside each other, in the asyncio locks and the blocking ones."""

import asyncio
import gc
import signal
import threading
import weakref

import pytest
import redis

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockConflictError,
    LockLostError,
    blocking,
)
from aiolock._core.runtime import current_runtime
from aiolock._store import inspect

from ..support.servers import Server, wait_until
from ..support.waiting import LONG, cancel, until
from ..verification.simulator import simulated

KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "n", **options),
    "multilock": lambda client, **options: AsyncRedisMultiLock(client, ["n", "o"], **options),
    "redlock": lambda client, **options: AsyncRedlock([client], "n", **options),
}


@pytest.fixture
def sync_client(server):
    with redis.from_url(server.url) as client:
        yield client


def collected(references):
    gc.collect()
    return not any(each() for each in references)


# run_in_thread, and other locks


async def test_a_cancelled_thread_can_tidy_up_under_another_lock(client, sync_client):
    started, tidied = threading.Event(), []

    def work(hold):
        started.set()
        with pytest.raises(LockLostError, match="its task was cancelled"):
            wait_until(hold.check)
        with blocking.RedisLock(sync_client, "tidy") as other:
            other.check()
            other.extend()
            with other.transaction() as tx:
                tx.set("tidied", 1)
        tidied.extend(tx.results)

    async def job():
        async with AsyncRedisLock(client, "n") as hold:
            await hold.run_in_thread(work, hold)

    task = asyncio.create_task(job())
    await until(started.is_set)
    await cancel(task)
    assert tidied == [True]


# Owners that end without releasing


@pytest.mark.full
def test_threads_that_lose_their_holds_and_end_are_freed(server, sync_client, quick_sweeps):
    def work(name):
        hold = blocking.RedisLock(sync_client, name, reentry="task").acquire()
        server.admin.delete(name)
        with pytest.raises(LockLostError):
            hold.extend()

    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    references = list(map(weakref.ref, threads))
    while threads:
        threads[-1].start()
        threads.pop().join()
    wait_until(lambda: collected(references), 5)


@pytest.mark.parametrize("kind", KINDS)
async def test_tasks_that_lose_their_holds_and_end_are_freed(server, client, quick_sweeps, kind):
    async def work():
        hold = await KINDS[kind](client, reentry="task").acquire()
        server.admin.delete("n", "o")
        with pytest.raises(LockLostError):
            await hold.extend()
        return weakref.ref(asyncio.current_task())

    reference = await asyncio.create_task(work())
    await until(lambda: collected([reference]), 5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("renew", [True, False])
@simulated
async def test_the_exception_of_an_owner_whose_hold_is_lost_is_reported_once(client, caplog, kind, renew):
    reported = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context.get("exception")))

    async def work():
        await KINDS[kind](client, lease=3, renew=renew).acquire()
        raise KeyError("the job's bug")

    asyncio.create_task(work())  # noqa: RUF006  # nobody looks at its outcome
    await asyncio.sleep(6)
    gc.collect()
    reported += [record.exc_info[1] for record in caplog.records if record.exc_info]
    assert [type(error) for error in reported] == [KeyError]


# A read that outlasts its write


async def test_a_read_that_outlasts_its_write_is_a_read(client, rival):
    lock, theirs = AsyncRedisReadWriteLock(client, "n", reentry="task"), AsyncRedisReadWriteLock(rival, "n")
    write, read = await lock.write.acquire(), await lock.read.acquire()
    await write.release()
    with pytest.raises(TypeError, match="only a mutex or a write lock"):
        read.transaction()
    with pytest.raises(LockConflictError, match="can't upgrade"):
        await lock.write.acquire()
    assert await lock.read.owned() and not await lock.write.owned()
    token = await read.detach()
    with pytest.raises(ValueError, match="not for the name, mode"):
        await theirs.write.adopt(token)
    async with await theirs.read.adopt(token), await lock.read.acquire(wait=0):
        assert len((await lock.read.info()).holders) == 2


def test_a_blocking_read_that_outlasts_its_write_is_a_read(sync_client):
    lock = blocking.RedisReadWriteLock(sync_client, "n", reentry="task")
    write, read = lock.write.acquire(), lock.read.acquire()
    write.release()
    with pytest.raises(TypeError, match="only a mutex or a write lock"):
        read.transaction()
    with lock.read.adopt(read.detach()):
        assert lock.read.owned() and not lock.write.owned()


async def test_a_write_that_was_lost_does_not_hide_an_upgrade(client):
    lock = AsyncRedisReadWriteLock(client, "n")
    write = await lock.write.acquire()
    await lock.write.force_release()
    with pytest.raises(LockLostError):
        await write.extend()
    async with lock.read:
        with pytest.raises(LockConflictError, match="can't upgrade"):
            await lock.write.acquire(wait=0)


# extend, and cancellation


@pytest.mark.parametrize("kind", KINDS)
async def test_an_extension_that_is_cancelled_once_sent_counts(server, proxy, flaky, kind):
    async with KINDS[kind](flaky, renew=False) as hold:
        proxy.reply_delay = 0.3
        extending = asyncio.create_task(hold.extend(LONG))
        await until(lambda: server.admin.ttl("n") > 60)
        await cancel(extending)
        proxy.reply_delay = 0
        await until(lambda: hold.remaining > 60, 5)


def test_a_blocking_extension_that_is_interrupted_once_sent_counts(server, proxy):
    def interrupt():
        wait_until(lambda: server.admin.ttl("n") > 60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with redis.from_url(proxy.url) as client, blocking.RedisLock(client, "n", renew=False) as hold:
        proxy.reply_delay, interrupter = 0.5, threading.Thread(target=interrupt)
        with pytest.raises(KeyboardInterrupt):
            interrupter.start()
            hold.extend(LONG)
            interrupter.join()
        proxy.reply_delay = 0
        wait_until(lambda: hold.remaining > 60, 5)


# wait_released, and other kinds of holder


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@simulated
async def test_a_release_that_is_waited_for_costs_no_more_for_more_holders(client, monkeypatch, order):
    reads, read = [], inspect.inspect
    monkeypatch.setattr(inspect, "inspect", lambda *arguments: reads.append(read(*arguments)) or reads[-1])

    async def holders_read(holders):
        lock = AsyncRedisSemaphore(client, f"n{holders}", holders, lease=LONG)
        holds = [await lock.acquire() for _ in range(holders)][::order]
        waiting = asyncio.create_task(lock.wait_released())
        await asyncio.sleep(1)
        assert len(reads[-1].result().info.holders) == holders
        reads.clear()
        for hold in holds[:20]:
            await hold.release()
            await asyncio.sleep(0.1)
        cost = sum(len(each.result().info.holders) for each in reads)
        for hold in holds[20:]:
            assert not waiting.done()
            await hold.release()
        assert await asyncio.wait_for(waiting, 0.1)
        return cost

    assert await holders_read(120) <= await holders_read(50)


@simulated
async def test_the_release_of_a_string_lock_is_seen_though_another_follows(server, client):
    server.admin.set("n", "first", ex=LONG)
    waiting = asyncio.create_task(AsyncRedisLock(client, "n").wait_released(10))
    await asyncio.sleep(2)
    assert not waiting.done()
    server.admin.set("n", "second", ex=LONG)
    assert await waiting


def test_a_thread_sees_the_release_of_a_string_lock_though_another_follows(server, sync_client):
    def take_turns():
        while not done.wait(0.02):
            server.admin.set("n", str(server.admin.incr("turn")), ex=LONG)

    server.admin.set("n", "first", ex=LONG)
    done, others = threading.Event(), threading.Thread(target=take_turns)
    others.start()
    try:
        assert blocking.RedisLock(sync_client, "n").wait_released(5)
    finally:
        done.set()
        others.join()


@pytest.mark.parametrize("trouble", ["it is down", pytest.param("its string changes", marks=pytest.mark.full)])
async def test_one_server_does_not_end_a_redlocks_wait_for_strings(server, closing, trouble):
    with Server() as second, Server() as third:
        servers = [server, second, third]
        lock = AsyncRedlock([closing(each.client()) for each in servers], "n")
        for each in servers:
            each.admin.set("n", "theirs", ex=LONG)
        assert await lock.locked()
        sessions = lock._driver.sessions(current_runtime())
        first = next(each for each in servers if each.port == sessions[0].client.get_connection_kwargs()["port"])
        if trouble == "it is down":
            first.kill()
            assert not await lock.wait_released(0)
        else:
            waiting = asyncio.create_task(lock.wait_released(1))
            while not waiting.done():
                first.admin.set("n", first.admin.incr("rival"), ex=LONG)
                await asyncio.sleep(0.02)
            assert not waiting.result()


async def test_wait_released_refuses_a_client_that_has_selected_another_db(server, closing):
    client = closing(server.client(single_connection_client=True))
    lock = AsyncRedisLock(client, "n")
    await client.select(3)
    with pytest.raises(TypeError, match="select"):
        await lock.wait_released(0)


@pytest.mark.parametrize("first", [True, False], ids=["the first read", "a later one"])
@simulated
async def test_an_error_of_another_kind_comes_out_of_wait_released(client, monkeypatch, first):
    lock = AsyncRedisLock(client, "n")
    async with lock:
        waiting = asyncio.create_task(lock.wait_released(10))
        if not first:
            await asyncio.sleep(2)
        monkeypatch.setattr(inspect, "inspect", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await asyncio.wait_for(waiting, 1)


def test_an_error_of_another_kind_comes_out_of_a_blocking_wait_released(sync_client, monkeypatch):
    monkeypatch.setattr(inspect, "inspect", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        blocking.RedisLock(sync_client, "n").wait_released(10)
