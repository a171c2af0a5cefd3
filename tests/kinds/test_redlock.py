import asyncio
import contextlib
import itertools
import time

import pytest
import redis.asyncio

from aiolock import AsyncRedisLock, AsyncRedlock, LockLostError, LockUnavailableError

from ..support.observing import Load, holds
from ..support.proxy import Proxy
from ..support.servers import HOST, Server
from ..support.waiting import cancel, until, use
from ..verification import simulator

FENCE_RECORD = "lock{lock}:aiolock:fence"
CHANNEL = "redisson_lock__channel:{lock}"


@pytest.fixture
def servers():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Server()) for _ in range(5)]


@pytest.fixture
def connect(servers, closing):
    """connect() gives a new set of clients, which the lock treats as another process."""
    return lambda: [closing(server.client()) for server in servers]


def simulated_five(world):
    servers = [simulator.Server(world) for _ in range(5)]
    return servers, [server.client() for server in servers]


@contextlib.contextmanager
def dead(servers):
    """They come back empty."""
    for server in servers:
        server.kill()
    yield
    for server in servers:
        server.start()


@contextlib.contextmanager
def stalled(servers):
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.enter_context(server.paused())
        yield


each_fault = pytest.mark.parametrize("down", [dead, stalled])


def have_key(servers):
    return [bool(server.admin.exists("lock")) for server in servers]


async def until_listening(servers):
    await until(lambda: all(server.admin.pubsub_numsub(CHANNEL)[0][1] for server in servers))


async def until_quiet(server):
    """Until no script has run for longer than any pause between a waiter's polls or retries."""

    async def quiet():
        before = server.scripts_run()
        await asyncio.sleep(0.4)
        return server.scripts_run() == before

    await until(quiet, 10)


async def test_a_grant_and_its_fence_reach_every_server(servers, connect):
    async with AsyncRedlock(connect(), "lock") as hold:
        await until(lambda: all(holds(server, hold) for server in servers))
        await until(lambda: all(int(server.admin.get(FENCE_RECORD)) >= hold.fence for server in servers))
    await until(lambda: not any(have_key(servers)))


@each_fault
async def test_two_of_five_down_are_not_waited_for(servers, connect, down, no_timer):
    clients, rivals = connect(), connect()
    with down(servers[:2]):
        lock = AsyncRedlock(clients, "lock", lease=60)
        async with asyncio.timeout(20):  # waiting for them would take at least 2 s a round
            for _ in range(20):
                async with lock as hold:
                    await hold.extend()
                    assert await AsyncRedlock(rivals, "lock").try_acquire() is None
                    assert (await lock.info()).holders[0].owner == hold.owner
        assert not any(have_key(servers[2:]))


@each_fault
@simulator.simulated
async def test_a_hold_outlives_its_lease_with_two_of_five_down(world, down):
    servers, clients = simulated_five(world)
    async with AsyncRedlock(clients, "lock", lease=1) as hold:
        await until(lambda: all(have_key(servers)))
        with down(servers[:2]):
            await asyncio.sleep(1.5)
            assert all(holds(server, hold) for server in servers[2:])


async def test_servers_that_were_stalled_keep_nothing(servers, connect):
    lock = AsyncRedlock(connect(), "lock", lease=600)
    await use(lock)
    with stalled(servers[:2]):
        for _ in range(5):
            await use(lock)
    with stalled(servers[3:]):
        await use(lock)
    await until(lambda: not any(have_key(servers)))


@each_fault
@simulator.simulated
async def test_three_of_five_down_is_unavailable_and_leaves_nothing(world, down):
    servers, clients = simulated_five(world)
    with down(servers[:3]):
        with pytest.raises(LockUnavailableError, match="no majority"):
            await AsyncRedlock(clients, "lock", lease=600).try_acquire()
        await until(lambda: not any(have_key(servers[3:])))


@each_fault
@simulator.simulated
async def test_with_three_down_the_holder_is_told_by_its_deadline(world, down):
    servers, clients = simulated_five(world)
    hold = await AsyncRedlock(clients, "lock", lease=1).acquire()
    with down(servers[:3]):
        await asyncio.sleep(1)  # no server that is down can have more than this left
        assert hold.lost
        await asyncio.wait_for(hold.wait_lost(), 10)
    with pytest.raises(LockLostError):
        await hold.release()


async def test_a_waiter_rides_out_the_loss_of_a_majority(servers, connect):
    hold = await AsyncRedlock(connect(), "lock", lease=600).acquire()
    waiter = asyncio.create_task(use(AsyncRedlock(connect(), "lock")))
    await until_listening(servers)
    with dead(servers[:3]):
        before = servers[4].scripts_run()
        await until(lambda: servers[4].scripts_run() > before + 4)
        assert not waiter.done()
    await hold.wait_lost()
    assert (await waiter).fence > hold.fence
    with pytest.raises(LockLostError):
        await hold.extend()


@pytest.mark.parametrize("labels", ["aabb", "aaaa"], ids=["told apart by label", "told apart by owner alone"])
async def test_a_split_vote_is_undone_and_retried(servers, connect, no_timer, no_holder_listener, labels):
    """Others have four servers between them, and go away without a message."""
    others = [
        await AsyncRedisLock(client, "lock", lease=600, label=label).acquire()
        for label, client in zip(labels, connect(), strict=False)
    ]
    lock = AsyncRedlock(connect(), "lock", lease=600)
    assert await lock.try_acquire() is None
    await until(lambda: not servers[4].admin.exists("lock"))
    assert all(holds(server, other) for server, other in zip(servers, others, strict=False))

    before = servers[4].scripts_run()
    waiter = asyncio.create_task(use(lock))
    await until(lambda: servers[4].scripts_run() > before + 10)
    for server in servers[:2]:
        server.admin.delete("lock")
    await asyncio.wait_for(waiter, 10)


async def test_cancelling_amid_split_votes_leaves_nothing(servers, connect):
    for server in servers[:2]:
        server.admin.set("lock", "another's", px=600_000)
    lock = AsyncRedlock(connect(), "lock", lease=600)
    with dead(servers[2:3]):
        for delay in range(20):
            attempt = asyncio.create_task(lock.acquire())
            await asyncio.sleep(delay / 1000)
            await cancel(attempt)
            await until(lambda: not any(have_key(servers[3:])), 5)


async def test_of_those_who_try_at_once_exactly_one_enters(servers, connect):
    locks = [AsyncRedlock(connect(), "lock") for _ in range(4)]
    for _ in range(10):
        taken = [hold for hold in await asyncio.gather(*(lock.try_acquire() for lock in locks)) if hold]
        assert len(taken) == 1
        await taken[0].release()
        await until(lambda: not any(have_key(servers)))


async def test_a_minority_that_answers_first_is_not_taken_for_the_holder(servers, connect, closing):
    await AsyncRedlock(connect()[:2], "lock", lease=600).acquire()  # one rival, on two of the five
    with Proxy(servers[3].port) as fourth, Proxy(servers[4].port) as fifth:
        lock = AsyncRedlock([*connect()[:3], closing(fourth.client()), closing(fifth.client())], "lock")
        async with lock as hold:
            fourth.request_delay = fifth.request_delay = 0.1
            assert (await lock.info()).holders[0].owner == hold.owner
            assert await lock.owned()


async def test_rivals_that_are_near_different_servers_all_make_progress(servers, closing, no_timer):
    """Each reaches its own servers first, so that votes really split."""
    with contextlib.ExitStack() as stack:
        far = [stack.enter_context(Proxy(server.port)) for server in servers]
        for proxy in far:
            proxy.request_delay = 0.005
        locks = [
            AsyncRedlock([closing((servers if i in near else far)[i].client()) for i in range(5)], "lock", lease=600)
            for near in ((0, 1), (2, 3), (4,))
        ]
        async with asyncio.timeout(60), Load(locks * 2).running() as load:
            await load.progress(40)
        await until(lambda: not any(have_key(servers)))


async def test_fences_rise_after_the_server_that_was_far_ahead_has_gone(servers, connect):
    ahead = int((time.time() + 86400) * 1e6)
    servers[0].admin.set(FENCE_RECORD, ahead, px=600_000)
    with dead(servers[3:]):
        first = await use(AsyncRedlock(connect(), "lock"))
    with dead(servers[:2]):  # the two majorities share one server
        second = await use(AsyncRedlock(connect(), "lock"))
    with dead(servers[2:4]):
        third = await use(AsyncRedlock(connect(), "lock"))
    assert ahead < first.fence < second.fence < third.fence


@simulator.simulated
async def test_no_grant_until_a_majority_has_its_fence(world):
    servers, clients = simulated_five(world)
    for index, server in enumerate(servers[:3]):
        proxy = simulator.Proxy(server)
        proxy.swallow = b"record_fence(tonumber(fence)"
        clients[index] = proxy.client()
    with pytest.raises(LockUnavailableError):
        await AsyncRedlock(clients, "lock", lease=600).try_acquire()
    await until(lambda: not any(have_key(servers)))


@pytest.mark.parametrize("down", [contextlib.nullcontext, dead, stalled], ids=["none", "dead", "stalled"])
async def test_a_waiter_is_woken_and_does_not_poll(servers, connect, down, no_timer):
    with down(servers[:2]):
        hold = await AsyncRedlock(connect(), "lock", lease=600).acquire()
        waiter = asyncio.create_task(use(AsyncRedlock(connect(), "lock")))
        await until_listening(servers[2:])
        await until_quiet(servers[4])
        await hold.release()
        assert (await asyncio.wait_for(waiter, 10)).fence > hold.fence


async def test_a_hold_that_began_on_a_bare_majority_spreads(servers, connect):
    with dead(servers[:2]):
        hold = await AsyncRedlock(connect(), "lock", lease=2).acquire()
    await until(lambda: all(holds(server, hold) for server in servers))
    await until(lambda: all(int(server.admin.get(FENCE_RECORD)) >= hold.fence for server in servers))
    with dead(servers[3:]):
        await hold.extend(60)
        rival = AsyncRedlock(connect(), "lock")
        assert await rival.try_acquire() is None
        assert (await rival.info()).holders[0].fence == hold.fence
        await hold.release()
        assert not any(have_key(servers[:3]))


async def test_a_hold_that_is_down_to_a_minority_is_lost_and_does_not_spread(servers, connect):
    hold = await AsyncRedlock(connect(), "lock", lease=600).acquire()
    await until(lambda: all(have_key(servers)))
    for server in servers[:3]:
        server.admin.delete("lock")
    with pytest.raises(LockLostError):
        await hold.extend()
    await until_quiet(servers[0])
    assert not any(have_key(servers[:3]))


@pytest.mark.parametrize("twin", [{}, {"db": 1}], ids=["address", "db"])
async def test_the_same_server_twice_is_refused_without_io(server, closing, twin):
    with pytest.raises(ValueError, match="independent"):
        AsyncRedlock([closing(server.client()), closing(server.client(**twin))], "lock")
    assert server.scripts_run() == 0


@pytest.mark.parametrize("db", [0, 1])
async def test_the_same_server_by_another_host_name_never_makes_a_majority(servers, closing, db):
    with Server(f"bind {HOST} -::1") as twice, stalled(servers[:1]):
        alias = redis.asyncio.Redis(host="localhost", port=twice.port, db=db)
        clients = [closing(client) for client in (twice.client(), alias, servers[0].client())]
        with pytest.raises(ValueError, match="independent"):
            await AsyncRedlock(clients, "lock").acquire()
        for client in clients[:2]:
            await until(lambda client=client: is_free(client))


async def is_free(client):
    return not await client.exists("lock")


async def test_a_twin_that_answers_after_the_majority_is_refused_from_then_on(servers, closing):
    with Proxy(servers[0].port) as twin:
        twin.reply_delay = 0.05
        lock = AsyncRedlock([closing(each.client()) for each in (*servers[:2], twin)], "lock")
        with pytest.raises(ValueError, match="independent"):
            async with asyncio.timeout(30):
                while True:
                    await use(lock)
        await until(lambda: not any(have_key(servers)))


async def test_a_waiter_on_an_even_number_of_servers_does_not_poll(servers, connect, no_timer):
    async with AsyncRedlock(connect()[:4], "lock"):
        await until(lambda: all(server.admin.exists("lock") for server in servers[:4]))
        waiter = asyncio.create_task(use(AsyncRedlock(connect()[:4], "lock")))
        await until(lambda: all(server.admin.pubsub_channels() for server in servers[:4]))

        async def quiet():
            before = servers[0].scripts_run()
            await asyncio.sleep(0.6)  # a split vote is retried within 0.25 s
            return servers[0].scripts_run() == before

        await until(quiet, 10)
    await waiter


@simulator.simulated
async def test_a_lost_hold_leaves_no_record_on_a_server_that_never_got_its_vote(world):
    servers = [simulator.Server(world) for _ in range(3)]
    slow = simulator.Proxy(servers[2])
    slow.reply_delay = 0.2
    clients = [servers[0].client(), servers[1].client(), slow.client()]
    with pytest.raises(LockLostError):
        async with AsyncRedlock(clients, "job", cancel_on_loss=False) as hold:
            for server in servers:
                server.admin.delete("job")
            with pytest.raises(LockLostError):
                await hold.extend()
            await until(lambda: servers[2].admin.exists("job{job}:aiolock:vanished"))
    await asyncio.sleep(2)
    assert not any(server.admin.exists("job{job}:aiolock:vanished") for server in servers)


def test_endless_clients_are_refused():
    with pytest.raises(ValueError, match="at most 1000 servers"):
        AsyncRedlock(itertools.repeat(redis.asyncio.Redis()), "job")
