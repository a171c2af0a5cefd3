"""Mishaps reorder nobody who is alive, and failures that come together cost once."""

import asyncio
import random
from functools import partial

import pytest
import redis

from aiolock import AsyncRedisLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore, AsyncRedlock
from aiolock._store.keys import keys_of
from aiolock._store.scripts import load

from ..support.topologies import ClusterGroup
from ..support.waiting import cancel, until, until_waiting, use
from ..verification.simulator import Process, Proxy, Server, simulated

KINDS = {
    "mutex": partial(AsyncRedisLock, name="job", lease=600),
    "semaphore": partial(AsyncRedisSemaphore, name="job", limit=1, lease=600),
    "write": lambda client: AsyncRedisReadWriteLock(client, "job", lease=600).write,
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("places", ["aaabbb", "ababab", "aaa"])
@pytest.mark.parametrize("everything", [False, True], ids=["subscriber", "both connections"])
@each_kind
@simulated
async def test_a_connection_that_is_cut_just_before_the_release_reorders_nobody(
    server, proxy, client, flaky, make, everything, places
):
    order, waiters = [], []
    proxy.latency = 0.01
    async with make(client):
        for place, where in enumerate(places):
            waiters.append(
                asyncio.create_task(use(make(flaky if where == "a" else client), partial(order.append, place)))
            )
            await asyncio.sleep(0.3)
        for link in proxy.links:
            if link.subscribed or everything:
                link.abort()
    await use(make(client), partial(order.append, len(places)))
    assert order == list(range(len(places) + 1))
    await asyncio.gather(*waiters)
    assert server.admin.keys() == ["job{job}:aiolock:fence"]


async def queue_processes(world, server, make, count, order):
    async def wait_twice():
        client = server.client()
        await asyncio.gather(*(use(make(client), partial(order.append, "elsewhere")) for _ in range(2)))

    processes = [Process(world, f"waiter{number}") for number in range(count)]
    for process in processes:
        process.spawn(wait_twice())
        await asyncio.sleep(0.07)
    return processes


@pytest.mark.parametrize(("fate", "bound"), [("pause", 8), ("kill", 0.45)])
@each_kind
@simulated
async def test_any_number_that_fail_together_delay_the_queue_once(world, server, client, make, fate, bound):
    order, processes, waiters = [], [], []
    async with make(client):
        for place in range(4):
            processes += await queue_processes(world, server, make, 5, order)
            waiters.append(asyncio.create_task(use(make(client), partial(order.append, place))))
            await asyncio.sleep(0.1)
        for process in processes:
            process.pause(3600) if fate == "pause" else process.kill()
        await asyncio.sleep(0.01)
    released = world.now
    await asyncio.gather(*waiters)
    assert world.now - released < bound
    assert order == [0, 1, 2, 3]


@pytest.mark.parametrize("dead", [3300, 3500])  # the last are swept before the try leaves the queue, or after
@simulated
async def test_a_try_gets_a_name_that_only_the_dead_wait_for(world, server, client, dead):
    make = KINDS["mutex"]
    async with make(client):
        for process in await queue_processes(world, server, make, 2, []):
            process.kill()
        server.admin.zadd("job{job}:aiolock:queue", {f"dead{n}:1 mutex L": n + 1 for n in range(dead)})
        await asyncio.sleep(0.01)
    assert await make(client).try_acquire()


@simulated
async def test_a_distant_waiter_for_a_redlock_is_not_starved(world):
    servers = [Server(world) for _ in range(3)]

    async def contend():
        lock = AsyncRedlock([server.client() for server in servers], "job")
        while True:
            async with lock:
                await asyncio.sleep(0.05)

    for number in range(4):
        Process(world, f"near{number}").spawn(contend())
    far = [Proxy(server) for server in servers]
    for proxy in far:
        proxy.latency = 0.005
    lock = AsyncRedlock([proxy.client() for proxy in far], "job", wait=3)
    for _ in range(5):
        await asyncio.sleep(0.3)
        assert not (await use(lock)).lost


@pytest.mark.full
@pytest.mark.parametrize("endpoints", ["ip", "unknown-endpoint"])
async def test_another_locks_slot_moves_and_is_followed_while_ours_is_untouched(closing, endpoints):
    with ClusterGroup() as group:
        source, target, _ = group.masters
        if int(source.admin.info("server")["redis_version"][0]) < 7:
            pytest.skip("it needs sharded channels")
        client, names = closing(group.client()), [group.name_on(source, prefix) for prefix in ("ours", "theirs")]
        ours, theirs = locks = [AsyncRedisLock(client, name, lease=600) for name in names]
        async with ours, theirs:
            waiters = [asyncio.create_task(use(lock)) for lock in locks]
            await until(lambda: [each["ssub"] for each in source.admin.client_list("pubsub")] == ["4"])
            [subscriber] = source.admin.client_list("pubsub")
            for master in group.masters:
                master.admin.config_set("cluster-preferred-endpoint-type", endpoints)
            list(group.migration(names[1], target))
            await until(lambda: target.admin.client_list("pubsub"))
            await until_waiting(theirs, 1)
            assert [each["id"] for each in source.admin.client_list("pubsub")] == [subscriber["id"]]
        await asyncio.gather(*waiters)


@simulated
async def test_a_redlock_waiter_without_a_majority_keeps_nobody_out(world):
    servers = [Server(world) for _ in range(3)]
    paths = [Proxy(server) for server in servers]
    near = AsyncRedlock([server.client() for server in servers], "job", wait=20)
    async with near:
        waiter = asyncio.create_task(use(AsyncRedlock([path.client() for path in paths], "job")))
        await asyncio.sleep(1)
        for path in paths[1:]:
            path.refusing = True
            path.cut()
        await asyncio.sleep(1)
    servers[2].kill()
    try:
        await use(near)
    finally:
        await cancel(waiter)


@pytest.mark.parametrize("seed", range(8))
@each_kind
@simulated
async def test_several_subscriptions_drop_together(world, server, client, make, seed):
    dice, order, waiters = random.Random(seed), [], []
    paths = [Proxy(server) for _ in range(3)]
    clients = [path.client() for path in paths]
    for path in paths:
        path.latency = dice.choice([0.0005, 0.005, 0.02])
    async with make(client):
        for place in range(8):
            waiters.append(asyncio.create_task(use(make(dice.choice(clients)), partial(order.append, place))))
            await asyncio.sleep(0.4)
        for path in paths:
            for link in path.links:
                if link.subscribed or seed % 2:
                    link.abort()
    await asyncio.gather(*waiters)
    assert order == list(range(8))


@each_kind
@simulated
async def test_a_reconnect_reorders_nobody_when_the_first_waiter_leaves(server, proxy, client, flaky, make):
    order, waiters = [], []
    proxy.latency = 0.01
    async with make(client):
        for place, where in enumerate([flaky, flaky, client]):
            waiters.append(asyncio.create_task(use(make(where), partial(order.append, place))))
            await asyncio.sleep(0.3)
        for link in proxy.links:
            if link.subscribed:
                link.abort()
        waiters[0].cancel()
    await asyncio.wait(waiters)
    assert order == [1, 2]


@each_kind
@simulated
async def test_a_reconnect_behind_a_dead_process_reorders_nobody(world, server, proxy, client, flaky, make):
    order, waiters = [], []
    proxy.latency = 0.01

    async def wait():
        await use(make(server.client()))

    async with make(client):
        (dead := Process(world, "dead")).spawn(wait())
        await asyncio.sleep(0.3)
        for place, where in enumerate([flaky, client]):
            waiters.append(asyncio.create_task(use(make(where), partial(order.append, place))))
            await asyncio.sleep(0.3)
        dead.kill()
        proxy.cut()
    await asyncio.wait(waiters)
    assert order == [0, 1]


async def test_a_full_server_lets_reconnecting_waiters_carry_on(server, client, closing):
    other, order, waiters = closing(server.client(client_name="other")), [], []
    lock = AsyncRedisLock(client, "job")
    hold = await lock.acquire()
    for place in range(3):
        waiters.append(asyncio.create_task(use(AsyncRedisLock(other, "job", wait=4), partial(order.append, place))))
        await until_waiting(lock, place + 1)
    await until(lambda: all(each.endswith("L") for each in server.admin.zrange("job{job}:aiolock:queue", 0, -1)))
    server.admin.config_set("maxmemory", 1)
    try:
        server.admin.client_kill_filter(_type="pubsub")
        await hold.release()
        await asyncio.gather(*waiters, return_exceptions=True)
    finally:
        server.admin.config_set("maxmemory", 0)
    assert order == [0, 1, 2]


@pytest.mark.parametrize("mode", ["mutex", "write", "semaphore:1"])
def test_a_full_server_admits_a_waiter_that_is_back_after_its_turn_but_no_newcomer(server, mode):
    shared = mode != "mutex"
    keys = keys_of(b"job", shared).all

    def run(script, owner, *arguments):
        return server.admin.eval(load(script, None, shared, False, 0).source, len(keys), *keys, owner, mode, *arguments)

    assert run("acquire", "a:1", 600_000, "L", 0, "[]")[0] == "granted"
    ticket = run("acquire", "b:1", 600_000, "L", 0, "[]")[3]
    server.admin.config_set("maxmemory", 1)
    try:
        assert run("release", "a:1") == "held"
        assert server.admin.delete("job") and not server.admin.exists(keys[1])  # its unheard turn runs out
        with pytest.raises(redis.ResponseError, match="maxmemory"):
            run("acquire", "c:1", 600_000, "L", 0, "[]")
        assert run("acquire", "b:1", 600_000, "L", ticket, "[]")[0] == "granted"
    finally:
        server.admin.config_set("maxmemory", 0)


def test_a_full_server_admits_a_dropped_waiter_beside_a_holder_but_no_newcomer(server):
    source, keys = load("acquire", None, True, False, 0).source, keys_of(b"job", True).all

    def attempt(owner, ticket):
        return server.admin.eval(source, len(keys), *keys, owner, "semaphore:5", 600_000, "L", ticket, "[]")[0]

    assert attempt("a:1", 0) == "granted"
    server.admin.config_set("maxmemory", 1)
    try:
        with pytest.raises(redis.ResponseError, match="maxmemory"):
            attempt("b:1", 0)
        assert attempt("c:1", 5) == "granted"
    finally:
        server.admin.config_set("maxmemory", 0)
