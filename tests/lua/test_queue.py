"""On one server: the order of waiters, what waiting costs, and holders and waiters that die."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic, process_time

import pytest

from aiolock import AsyncRedisLock

from ..support.processes import program, says
from ..support.waiting import cancel, until, until_waiting, use

NAME = "job"
QUEUE = "job{job}:aiolock:queue"


def lock_on(client, **options):
    """With a lease that no test outlasts, so that expiry can't pass for a wake-up."""
    return AsyncRedisLock(client, NAME, **{"lease": 600, **options})


def soon(awaitable):
    return asyncio.wait_for(awaitable, 10)


async def until_listening(server, count):
    """Until so many wait, and each has told Redis that its subscription works."""
    await until(lambda: [entry[-1] for entry in server.admin.zrange(QUEUE, 0, -1)] == ["L"] * count)


async def until_quiet(server):
    counts = []

    def steady():
        counts.append(server.scripts_run())
        return counts[-20:] == counts[-1:] * 20

    await until(steady)


async def queue_up(server, coroutine):
    ahead = server.admin.zcard(QUEUE)
    task = asyncio.create_task(coroutine)
    await until_listening(server, ahead + 1)
    return task


def waiters_elsewhere(server, count):
    """A process with so many waiters. Each that enters appends "elsewhere" to the list "order"."""
    return program(
        server.url,
        "async def enter():",
        f"    async with AsyncRedisLock(client, {NAME!r}, lease=600):",
        "        await client.rpush('order', 'elsewhere')",
        f"await asyncio.gather(*(enter() for _ in range({count})))",
        "await client.aclose()",
    )


# Order


async def test_waiters_of_several_processes_enter_in_order(server, client, no_timer):
    lines = [
        "async def enter(place):",
        f"    async with AsyncRedisLock(client, {NAME!r}, lease=600):",
        "        await client.rpush('order', place)",
        "async with asyncio.TaskGroup() as group:",
        "    while place := await client.blpop([f'start {os.getpid()}']):",
        "        group.create_task(enter(place[1]))",
    ]
    async with program(server.url, "import os", *lines) as a, program(server.url, "import os", *lines) as b:
        here = []
        async with lock_on(client):
            for place, process in enumerate([a, b, None, b, b, a, None, a, b]):
                if process:
                    server.admin.rpush(f"start {process.pid}", place)
                else:
                    here.append(asyncio.create_task(use(lock_on(client), partial(server.admin.rpush, "order", place))))
                await until_waiting(lock_on(client), place + 1)
        await soon(asyncio.gather(*here))
        await until(lambda: server.admin.llen("order") == 9, 10)
    assert server.admin.lrange("order", 0, -1) == list("012345678")


async def test_waiters_that_start_in_one_tick_enter_in_order(server, client, rival, no_timer):
    order = []
    async with lock_on(rival):
        waiters = [asyncio.create_task(use(lock_on(client), partial(order.append, place))) for place in range(50)]
        await until_waiting(lock_on(rival), 50)
    await soon(asyncio.gather(*waiters))
    assert order == list(range(50))


async def test_nobody_jumps_a_waiter_that_has_yet_to_claim_its_turn(server, client):
    lock = lock_on(client)
    hold = await lock.acquire()
    async with waiters_elsewhere(server, 1) as process:
        await until_listening(server, 1)
        process.send_signal(signal.SIGSTOP)
        await hold.release()
        assert await lock.try_acquire() is None
        info = await lock.info()
        assert (info.holders, info.waiting, await lock.locked()) == ((), 1, False)
        newcomer = asyncio.create_task(use(lock, partial(server.admin.rpush, "order", "newcomer")))
        await until_waiting(lock, 2)
        process.send_signal(signal.SIGCONT)
        await soon(newcomer)
    assert server.admin.lrange("order", 0, -1) == ["elsewhere", "newcomer"]


async def test_a_try_that_finds_the_key_gone_wakes_the_waiter_instead(server, client, rival, no_timer):
    await lock_on(rival).acquire()
    waiter = await queue_up(server, lock_on(client).acquire())
    await until_quiet(server)
    server.admin.delete(NAME)
    assert await lock_on(rival).try_acquire() is None
    await (await soon(waiter)).release()


async def test_waiters_keep_their_order_when_redis_forgets_the_queue(server, client, rival, monkeypatch):
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 0.1)
    order = []
    async with lock_on(rival):
        waiters = [
            await queue_up(server, use(lock_on(each), partial(order.append, place)))
            for place, each in enumerate([client, rival, rival, client, rival])
        ]
        server.admin.delete(QUEUE)
        await until_listening(server, 5)
    await soon(asyncio.gather(*waiters))
    assert order == list(range(5))


async def test_a_waiter_keeps_the_queue_from_expiring(server, client, rival, monkeypatch):
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 0.1)
    async with lock_on(rival):
        waiter = await queue_up(server, use(lock_on(client)))
        assert server.admin.pttl(QUEUE) > 0
        server.admin.pexpire(QUEUE, 20_000)
        await until(lambda: server.admin.pttl(QUEUE) > 20_000, 10)
    await soon(waiter)


# Waking, and the cost of waiting


async def test_a_release_wakes_the_next_waiter_alone(server, client, rival, no_timer, no_holder_listener):
    hold = await lock_on(client).acquire()
    waiters = [await queue_up(server, lock_on(each).acquire()) for each in [rival, client] * 4]
    await until_quiet(server)
    for waiter in waiters:
        before = server.scripts_run()
        await hold.release()
        hold = await soon(waiter)
        await until_quiet(server)
        assert server.scripts_run() - before == 2  # the release and one claim
    await hold.release()


async def test_a_release_between_the_failed_try_and_the_subscription_is_not_missed(
    server, client, rival, no_timer, monkeypatch
):
    """redis-lock-py 3"""
    monkeypatch.setattr("aiolock._core.waiters.POLL_EVERY", 3600)
    hold = await lock_on(rival).acquire()
    waiter = asyncio.create_task(use(lock_on(client)))
    while not server.admin.exists(QUEUE):
        await asyncio.sleep(0)
    with ThreadPoolExecutor(1) as thread:  # while this loop stands still
        assert thread.submit(asyncio.run, lock_on(server.client()).force_release()).result()
    assert server.admin.pubsub_channels() == []
    assert (await soon(waiter)).fence > hold.fence


@pytest.mark.full
async def test_a_hundred_idle_waiters_cost_next_to_nothing(server, client, rival, no_holder_listener):
    """rueidis 602"""

    def commands_other_than_scripts():
        stats = server.admin.info("commandstats")
        return sum(stats.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("ping", "subscribe", "unsubscribe"))

    async with lock_on(rival):
        waiters = [asyncio.create_task(use(lock_on(client))) for _ in range(100)]
        await until_listening(server, 100)
        await until_quiet(server)
        before, cpu, started = server.scripts_run() + commands_other_than_scripts(), process_time(), monotonic()
        await asyncio.sleep(5)
        assert process_time() - cpu < 0.5
        assert server.scripts_run() + commands_other_than_scripts() - before <= 1 + (monotonic() - started) / 4
    await soon(asyncio.gather(*waiters))


# Holders that die


async def test_a_waiter_enters_as_a_killed_holders_lease_ends(server, client, no_timer):
    lines = [
        f"async with AsyncRedisLock(client, {NAME!r}, lease=1):",
        "    print('held')",
        "    await asyncio.sleep(600)",
    ]
    async with program(server.url, *lines) as holder:
        await says(holder, "held")
        entered = []
        waiter = await queue_up(server, use(lock_on(client), lambda: entered.append(monotonic())))
        await asyncio.sleep(1.1)  # so that the expiry that the waiter first saw has moved
        holder.kill()
        await holder.wait()
        assert not entered
        expiry = monotonic() + server.admin.pttl(NAME) / 1000
        await soon(waiter)
    assert expiry - 0.01 <= entered[0] < expiry + 2


async def test_the_expiry_is_still_watched_after_the_waiter_that_looks_is_cancelled(
    server, client, rival, no_timer, no_holder_listener
):
    hold = await lock_on(rival, lease=1, renew=False).acquire()
    first, second = [await queue_up(server, use(lock_on(client))) for _ in range(2)]
    await hold.extend(2)
    await until_quiet(server)
    before = server.scripts_run()
    while server.scripts_run() == before:  # the first waiter looks, at the expiry that it knew of
        await asyncio.sleep(0)
    await cancel(first)
    await soon(second)
    assert hold.lost


# Waiters that die or freeze


async def test_killed_waiters_are_passed_over_and_the_next_keeps_its_place(server, client, rival, no_timer):
    """Redisson 4661 and 3004"""
    order = []
    async with lock_on(rival, lease=1):
        async with waiters_elsewhere(server, 20):
            await until_listening(server, 20)
            second = await queue_up(server, use(lock_on(client), partial(order.append, "second")))
        await until(lambda: server.admin.pubsub_numsub(QUEUE) == [(QUEUE, 1)])  # Redis has seen the death
        await asyncio.sleep(3)  # three leases
        third = await queue_up(server, use(lock_on(rival), partial(order.append, "third")))
    assert server.admin.zcard(QUEUE) <= 2, "the release itself drops the dead"
    await soon(asyncio.gather(second, third))
    assert order == ["second", "third"]


async def test_a_frozen_process_delays_the_queue_once_and_its_waiters_keep_their_tickets(server, client, rival):
    hold = await lock_on(rival).acquire()
    async with waiters_elsewhere(server, 10) as frozen:
        await until_listening(server, 10)
        second = await queue_up(server, lock_on(client).acquire())
        third = await queue_up(server, use(lock_on(client), partial(server.admin.rpush, "order", "third")))
        frozen.send_signal(signal.SIGSTOP)
        await hold.release()
        hold = await asyncio.wait_for(second, 8 + 2)  # a turn for each of the ten would take 20 s
        assert (await lock_on(client).info()).waiting == 1
        frozen.send_signal(signal.SIGCONT)
        await until_listening(server, 11)
        await hold.release()
        await soon(third)
        assert await soon(frozen.wait()) == 0
    assert server.admin.lrange("order", 0, -1) == ["elsewhere"] * 10 + ["third"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_queue_of_nothing_but_the_dead_lets_a_newcomer_in(server, client, no_timer, fate):
    hold = await lock_on(client).acquire()
    async with waiters_elsewhere(server, 10) as process:
        await until_listening(server, 10)
        process.send_signal(fate)
        await hold.release()
        await soon(use(lock_on(client)))
        assert server.admin.exists(NAME, QUEUE) == 0
