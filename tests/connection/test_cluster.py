import asyncio
import contextlib
import itertools
import random

import pytest
import redis.asyncio
from redis.asyncio.cluster import ClusterNode
from redis.crc import key_slot

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support.observing import (
    Load,
    channels,
    connections,
    has_sharded_pubsub,
    holds,
    refusals,
    until_extended,
    until_listening,
    until_renewed,
    waiting_on,
)
from ..support.proxy import Proxy
from ..support.servers import HOST, free_port
from ..support.topologies import ClusterGroup, cluster, wait_for_replicas
from ..support.waiting import cancel, until, until_free, until_waiting, use

# Every lease that a waiter could sit out is longer than this.
PROMPTLY = 10


@pytest.fixture(scope="module")
def shared():
    """Tests may move slots, but leave every node running."""
    with ClusterGroup() as group:
        yield group


@pytest.fixture
def client(shared, closing):
    return closing(shared.client())


@pytest.fixture
def rival(shared, closing):
    return closing(shared.client())


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def move(shared, name):
    """The migration of the name's slot, not yet begun. It is completed after the test."""
    move = Move(shared, name)
    yield move
    move.finish()


class Move:
    def __init__(self, group, name):
        self.source = group.owner(name)
        self.target = next(master for master in group.masters if master is not self.source)
        self._steps = group.migration(name, self.target)
        self._slot = key_slot(name.encode())

    def begin(self):
        next(self._steps)

    def move_keys(self):
        while cluster(self.source, "COUNTKEYSINSLOT", self._slot):
            next(self._steps)

    def finish(self):
        for _ in self._steps:
            pass


@contextlib.asynccontextmanager
async def until_refused(code, *servers):
    """On exit, waits until one of the servers has given that error since entry."""
    before = [refusals(server, code) for server in servers]
    yield
    await until(lambda: [refusals(server, code) for server in servers] != before)


async def until_heard(server, name):
    await until_listening(server, name, has_sharded_pubsub(server))


async def hand_over(hold, waiter):
    assert not waiter.done()
    await hold.release()
    async with asyncio.timeout(PROMPTLY):
        assert (await waiter).fence > hold.fence


@pytest.mark.parametrize("name", ["a", "{t}:a", "a:{t}", "{t}{u}", "}{t}", "{{t}}", "ключ 🔒"])
async def test_a_name_with_a_slot_works_fully(client, rival, name, no_timer):
    """Redisson 1098: a lock's other keys and channels fell in another slot."""
    lock = AsyncRedisLock(client, name, lease=60)
    hold = await lock.acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, name)))
    await until_waiting(lock, 1)
    await hold.extend()
    assert await rival.hexists(name, hold.owner)
    await hand_over(hold, waiter)
    assert await lock.info() is None


@pytest.mark.parametrize("name", ["a{b", "a{}b", "a}b", "{}{t}", "}a{"])
async def test_a_name_with_stray_braces_is_refused_at_once(client, name):
    """Redisson 1098: such a lock could be taken, and then not released."""
    with pytest.raises(ValueError, match="hash tag"):
        AsyncRedisLock(client, name)


async def test_waiters_on_every_shard_listen_there_sharded_if_possible(shared, client, rival, name, no_timer):
    for master in shared.masters:
        local = shared.name_on(master, name)
        hold = await AsyncRedisLock(client, local, lease=60).acquire()
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, local)))
        await until_heard(master, local)
        assert bool(channels(master, local)) != has_sharded_pubsub(master)
        await hand_over(hold, waiter)


async def test_waiters_enter_after_a_release_that_their_subscribers_missed(shared, client, closing, name, no_timer):
    """Redisson 5116: waiters slept on after their subscriber had reconnected."""
    names = {master: shared.name_on(master, name) for master in shared.masters}
    taken = [await AsyncRedisLock(client, local, lease=60).acquire() for local in names.values()]
    with contextlib.ExitStack() as stack:
        proxies = {master.port: stack.enter_context(Proxy(master.port)) for master in shared.masters}
        ports = {port: proxy.port for port, proxy in proxies.items()}
        rival = closing(shared.client(address_remap=lambda address: (HOST, ports.get(address[1], address[1]))))
        await rival.initialize()
        waiters = [asyncio.create_task(use(AsyncRedisLock(rival, local))) for local in names.values()]
        for master, local in names.items():
            await until_heard(master, local)
            proxies[master.port].swallow = b"subscribe\r\n"  # it stays away until after the release
            assert master.admin.client_kill_filter(_type="pubsub")
        for hold in taken:
            await hold.release()
        async with asyncio.timeout(PROMPTLY):
            entered = await asyncio.gather(*waiters)
        await rival.aclose()
    assert all(later.fence > hold.fence for later, hold in zip(entered, taken, strict=True))


async def test_two_connections_a_node_serve_any_number_of_names(shared, closing, rival):
    client = closing(shared.client(client_name="counted"))
    await client.initialize()
    own = {master: len(connections(master, "counted")) for master in shared.masters}
    names = [f"many:{i}" for i in range(60)]
    taken = [await AsyncRedisLock(rival, name).acquire() for name in names]
    waiters = [asyncio.create_task(use(AsyncRedisLock(client, name))) for name in names * 3]
    for name in names:
        await until_heard(shared.owner(name), name)
    assert [len(connections(master, "counted")) - own[master] for master in shared.masters] == [2, 2, 2]
    for hold in taken:
        await hold.release()
    await asyncio.gather(*waiters)


async def test_the_slot_map_comes_from_redis_py(shared, client, name):
    await client.initialize()
    before = [refusals(master, "MOVED") for master in shared.masters]
    for i in range(30):
        await use(AsyncRedisLock(client, f"{name}:{i}"))
    assert [refusals(master, "MOVED") for master in shared.masters] == before


async def test_a_dead_startup_node_is_passed_over(shared, closing, name):
    nodes = [ClusterNode(HOST, port) for port in (free_port(), free_port(), shared.masters[0].port)]
    client = closing(redis.asyncio.RedisCluster(startup_nodes=nodes))
    for master in shared.masters:
        async with AsyncRedisLock(client, shared.name_on(master, name), wait=0) as hold:
            assert holds(master, hold)


async def test_with_no_living_node_it_is_unavailable(closing):
    client = closing(redis.asyncio.RedisCluster(host=HOST, port=free_port()))
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, "lock").acquire()


async def test_a_hold_is_renewed_at_every_step_of_a_migration(client, name, move):
    async with AsyncRedisLock(client, name, lease=1.5) as hold:
        move.begin()
        await until_renewed(move.source, name)
        async with until_refused("ASK", move.source):
            move.move_keys()
        await hold.extend(30)
        async with until_refused("MOVED", move.source):
            move.finish()
            await hold.extend(60)
        assert move.target.admin.pttl(name) > 30_000
    assert not move.target.admin.exists(name)


async def test_an_acquire_sits_out_tryagain(client, name, move):
    await use(AsyncRedisLock(client, name))  # its fence stays: one key of three
    move.begin()
    async with until_refused("TRYAGAIN", move.source, move.target):
        entry = asyncio.create_task(use(AsyncRedisLock(client, name, wait=30)))
    async with until_refused("TRYAGAIN", move.target):
        move.move_keys()
    assert not entry.done()
    move.finish()
    await entry


async def test_a_stuck_migration_is_unavailable_not_busy(client, name, move):
    move.begin()
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, name).try_acquire()


async def test_a_release_that_a_migration_blocks_is_completed_later(client, name, move):
    lock = AsyncRedisLock(client, name, lease=600)
    hold = await lock.acquire()
    move.begin()
    await hold.release()
    assert holds(move.source, hold)
    move.finish()
    await until_free(lock)


async def test_a_waiter_listens_again_where_its_slot_has_gone(client, rival, name, move, no_timer):
    hold = await AsyncRedisLock(client, name, lease=60).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, name)))
    await until_heard(move.source, name)
    move.finish()
    if has_sharded_pubsub(move.target):  # else the old subscription hears every node
        await until_heard(move.target, name)
    await hand_over(hold, waiter)


async def test_a_moved_slot_does_not_deafen_other_waiters(shared, client, rival, name, move, no_timer):
    names = name, shared.name_on(move.source, f"{name}:neighbour")
    taken = [await AsyncRedisLock(client, each, lease=60).acquire() for each in names]
    waiters = [asyncio.create_task(use(AsyncRedisLock(rival, each))) for each in names]
    for each in names:
        await until_heard(move.source, each)
    move.finish()
    for hold, waiter in zip(taken, waiters, strict=True):
        await hand_over(hold, waiter)


async def test_a_slot_migrates_under_load(shared, client, rival, name, no_timer):
    locks = [AsyncRedisLock(each, name, lease=60) for each in (client, rival) * 3]
    pauses = random.Random(1)
    async with Load(locks).running() as load:
        for _ in range(8):
            await load.progress()
            target = pauses.choice([master for master in shared.masters if master is not shared.owner(name)])
            for _ in shared.migration(name, target):
                await asyncio.sleep(pauses.uniform(0, 0.04))
        await load.progress()
    assert await locks[0].info() is None


@pytest.mark.parametrize("busy", [False, True], ids=["free", "busy"])
async def test_cancelling_during_a_redirect_leaves_nothing(shared, client, rival, name, busy):
    """Each round moves the slot, and cancels a little later, until the acquire gets through first."""
    lock = AsyncRedisLock(client, name, lease=600)
    for master in shared.masters:
        await use(AsyncRedisLock(client, shared.name_on(master, name)))
    hold = await AsyncRedisLock(rival, name, lease=600).acquire() if busy else None
    for turns in itertools.chain(range(20), (int(20 * 1.2**i) for i in itertools.count())):
        await lock.info()
        move = Move(shared, name)
        move.finish()
        attempt = asyncio.create_task(lock.acquire())
        for _ in range(turns):
            await asyncio.sleep(0)
        if attempt.done():
            await attempt.result().release()
            break
        arrived = busy and waiting_on(move.target, name)
        await cancel(attempt)
        assert not waiting_on(move.target, name)
        assert holds(move.target, hold) if busy else not move.target.admin.exists(name)
        if arrived:
            await hold.release()
            break
    assert turns > 2


@pytest.mark.parametrize("keys_moved", [False, True], ids=["on the source", "on the target"])
async def test_cancelling_during_tryagain_leaves_nothing(client, name, move, keys_moved):
    lock = AsyncRedisLock(client, name, lease=600)
    await use(lock)
    move.begin()
    if keys_moved:
        move.move_keys()
    async with until_refused("TRYAGAIN", move.source, move.target):
        attempt = asyncio.create_task(lock.acquire())
    async with until_refused("TRYAGAIN", move.source, move.target):
        attempt.cancel()
    move.finish()
    await asyncio.wait([attempt])
    assert attempt.cancelled()
    async with AsyncRedisLock(client, name, wait=0):
        assert not waiting_on(move.target, name)


@pytest.fixture
def replicated():
    with ClusterGroup(replicas=True, node_timeout_ms=1500) as group:
        yield group


async def test_holders_and_waiters_follow_when_a_master_is_killed(replicated, closing, no_timer):
    """The master is also the clients' only startup node."""
    old, other, _ = replicated.masters
    client, rival = closing(replicated.client()), closing(replicated.client())
    names = {master: replicated.name_on(master) for master in (old, other)}
    taken = [await AsyncRedisLock(client, name, lease=60).acquire() for name in names.values()]
    waiters = [asyncio.create_task(use(AsyncRedisLock(rival, name))) for name in names.values()]
    for master, name in names.items():
        await until_heard(master, name)
    await asyncio.to_thread(wait_for_replicas, old, 1)

    new = await asyncio.to_thread(replicated.kill_master, old)
    await until_heard(new, names[old])
    await taken[0].extend(120)
    assert new.admin.pttl(names[old]) > 60_000
    for hold, waiter in zip(taken, waiters, strict=True):
        await hand_over(hold, waiter)


async def test_manual_failovers_lose_nothing(replicated, closing, no_timer):
    client, rival = closing(replicated.client()), closing(replicated.client())
    quiet, busy, _ = replicated.masters
    name = replicated.name_on(quiet)
    hold = await AsyncRedisLock(client, name, lease=60).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, name)))
    await until_heard(quiet, name)
    new = await asyncio.to_thread(replicated.fail_over, quiet)
    await until_extended(new, hold)  # Redis 6.2 may never answer a write that came while it had paused them
    await hand_over(hold, waiter)

    name = replicated.name_on(busy)
    async with Load([AsyncRedisLock(each, name, lease=60) for each in (client, rival) * 3]).running() as load:
        await load.progress()
        new = await asyncio.to_thread(replicated.fail_over, busy)
        await load.progress()
    assert not new.admin.exists(name)
