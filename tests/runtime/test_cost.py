"""Cost does not grow with waiters, or with names that are no longer used."""

import asyncio
import gc
import subprocess
import sys
import weakref

import pytest
from redis.asyncio import BlockingConnectionPool, Redis

from aiolock import AsyncRedisLock
from aiolock._store.keys import keys_of

from ..support.grid import sample
from ..support.queues import until_listening
from ..support.waiting import LONG, cancel, our_tasks, until, until_waiting, use


def connections_made(server):
    return server.admin.info("stats")["total_connections_received"]


def connections_open(server):
    return len(server.admin.client_list()) - 1  # less the one that asks


def our_objects():
    keys_of.cache_clear()  # it is bounded
    gc.collect()
    return sum(str(type(each).__module__).startswith("aiolock.") for each in gc.get_objects())


async def use_in_every_way(client, rival, name):
    """A hold, a refusal, a cancelled wait and a hand-off."""
    other = AsyncRedisLock(rival, name, lease=LONG)

    async def try_once():
        return await other.try_acquire()

    async with AsyncRedisLock(client, name, lease=LONG):
        assert await asyncio.create_task(try_once()) is None  # in this task it could be a re-entry
        quitter, successor = (asyncio.create_task(use(other)) for _ in range(2))
        await until_waiting(other, 2)
        await cancel(quitter)
    await successor


async def test_a_thousand_waiters_all_get_their_turn_on_two_connections(server, client, no_timer, no_holder_listener):
    before = connections_made(server)
    fences = []

    async def buy():
        async with AsyncRedisLock(client, "job", lease=LONG) as hold:
            fences.append(hold.fence)
            await asyncio.sleep(0)
            assert fences[-1] == hold.fence

    async with asyncio.TaskGroup() as buyers, AsyncRedisLock(client, "job", lease=LONG):
        for _ in range(1000):
            buyers.create_task(buy())
        await until_listening(server.admin, "job", 1000)
        assert len(our_tasks()) <= 5  # a reader and a writer for each connection, and the watchdog
        scripts = server.scripts_run()
    assert len(set(fences)) == 1000
    assert connections_made(server) - before == 2
    assert server.scripts_run() - scripts < 3 * 1000


async def test_many_names_share_the_two_connections(server, client):
    before = connections_made(server)
    await asyncio.gather(*(use_in_every_way(client, client, f"job:{number}") for number in range(100)))
    assert connections_made(server) - before == 2


async def test_clients_made_per_request_on_one_pool_share_a_connection(server, client):
    before = connections_made(server)
    for _ in range(20):
        async with Redis(connection_pool=client.connection_pool) as wrapper:
            await use(AsyncRedisLock(wrapper, "job"))
    assert connections_made(server) - before == 1


@pytest.mark.parametrize("blocking", sample([False, True], True))
async def test_a_drained_pool_starves_neither_renewal_nor_release(server, closing, blocking):
    if blocking:
        client = closing(Redis.from_pool(BlockingConnectionPool.from_url(server.url, max_connections=1)))
    else:
        client = closing(Redis.from_url(server.url, max_connections=1))
    hog = asyncio.create_task(client.execute_command("BLPOP", "nothing", 0))
    await until(lambda: server.admin.info("clients")["blocked_clients"])
    async with AsyncRedisLock(client, "job", lease=1.5) as hold:
        await asyncio.sleep(2)
        assert server.admin.hexists("job", hold.owner)
    assert not server.admin.exists("job")
    assert not hog.done()
    server.admin.rpush("nothing", "now")
    await hog


async def test_connections_and_tasks_end_when_idle_and_come_back(server, client, rival, quick_sweeps):
    for _ in range(2):
        await use_in_every_way(client, rival, "job")
        await until(lambda: connections_open(server) == 0 and not our_tasks())


async def test_a_quiet_holder_and_waiter_are_not_taken_for_idle(server, client, rival, quick_sweeps, no_timer):
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "job")))
        await until_listening(server.admin, "job")
        before = connections_made(server)
        await asyncio.sleep(0.5)  # many sweeps
    await asyncio.wait_for(waiter, 30)
    assert connections_made(server) == before


async def test_an_idle_client_can_be_collected(server, quick_sweeps):
    client = server.client()
    pool = weakref.ref(client.connection_pool)
    await use_in_every_way(client, client, "job")
    del client
    await until(lambda: not our_tasks())

    def collected():
        gc.collect()
        return pool() is None

    await until(collected, 10)


async def test_used_names_leave_nothing_in_a_busy_process(client, rival, quick_sweeps):
    async with AsyncRedisLock(client, "busy", lease=LONG), AsyncRedisLock(rival, "busy too", lease=LONG):
        before = our_objects()
        await asyncio.gather(*(use_in_every_way(client, rival, f"job:{number}") for number in range(400)))
        for number, each in enumerate([client, rival] * 200):
            await use(AsyncRedisLock(each, f"once:{number}"))
        await until(lambda: our_objects() - before < 300, 10)  # the watchdog prunes its heap in batches


async def test_one_lock_object_does_not_collect_its_holds(client):
    lock = AsyncRedisLock(client, "job")
    await use(lock)
    before = our_objects()
    for _ in range(300):
        await use(lock)
        await (await lock.acquire()).release()
    assert our_objects() - before < 300


async def test_used_names_leave_only_short_lived_keys_in_redis(server, client, rival, quick_sweeps):
    async with AsyncRedisLock(rival, "busy", lease=LONG):  # keeps the subscriber's connection open
        await asyncio.gather(*(use_in_every_way(client, rival, f"job:{number}") for number in range(20)))
        await until(lambda: server.admin.pubsub_channels("job*") == [])
    keys = server.admin.keys("job:*")
    assert len(keys) == 20  # the last fence of each
    assert all(0 < server.admin.pttl(key) <= 61_000 for key in keys)


async def test_the_queue_expires_by_itself(server, client, rival):
    async with AsyncRedisLock(client, "job", lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "job")))
        await until_listening(server.admin, "job")
        (queue,) = (key for key in server.admin.scan_iter() if server.admin.type(key) == "zset")
        assert 0 < server.admin.pttl(queue) <= 61_000
    await waiter


PROGRAM = """
import asyncio, sys, anyio, redis.asyncio, uvloop
from aiolock import AsyncRedisLock

async def main():
    client = redis.asyncio.from_url(sys.argv[1])

    async def work():
        async with AsyncRedisLock(client, "job"):
            await asyncio.sleep(0.02)
            print("inside")

    await asyncio.gather(work(), work(), work())
    if sys.argv[2] == "close":
        await client.aclose()

"""


@pytest.mark.parametrize("ending", sample(["close", "leave open"], "leave open"))
@pytest.mark.parametrize("run", ["asyncio.run(main())", "anyio.run(main)", "uvloop.run(main())"])
def test_a_program_ends_without_a_warning(server, run, ending):
    command = [sys.executable, "-W", "error", "-c", PROGRAM + run, server.url, ending]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "inside\n" * 3, "")
