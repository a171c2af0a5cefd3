"""Crowds cost no more for each of their number, and cost a bystander nothing. Costs are counted, not timed."""

import asyncio
import contextlib
import re
from unittest import mock

import hiredis
import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore

from ..support.topologies import ClusterGroup
from ..support.waiting import cancel, until_waiting, use
from ..verification.simulator import Process, Proxy, simulated
from ..verification.simulator.harness.engine import Session

SHARED = {
    "permits": lambda client, limit=10_000, **options: AsyncRedisSemaphore(client, "n", limit, **options),
    "readers": lambda client, limit=None, **options: AsyncRedisReadWriteLock(client, "n", **options).read,
}
each_shared = pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)


@contextlib.contextmanager
def counting_work():
    """Yields a list with a number for each script: the commands that it called, and the items that they returned."""
    work, call, run = [], Session._call, Session.execute

    def counted(session, *words):
        reply = call(session, *words)
        work[-1] += 1 + (len(reply) if words[0] in (b"hgetall", b"zrange", b"zrangebyscore") else 0)
        return reply

    def started(session, words):
        work.extend([0] * words[0].startswith(b"EVAL"))
        return run(session, words)

    with mock.patch.multiple(Session, _call=counted, execute=started):
        yield work


async def take_many(lock, count):
    return await asyncio.gather(*(lock.acquire() for _ in range(count)))


@each_shared
@simulated
async def test_a_cycle_costs_the_same_beside_any_number_of_holders(client, make):
    costs, holds = [], []
    for more in 40, 300:
        holds += await take_many(make(client), more)
        with counting_work() as work:
            async with make(client) as hold:
                await hold.extend(60)
        costs.append(work)
    assert costs[0] == pytest.approx(costs[1], abs=1) and len(costs[0]) == 3


@simulated
async def test_a_full_semaphore_frees_a_permit_the_moment_that_it_expires(world, client):
    make = SHARED["permits"]
    holds = await take_many(make(client, 41, lease=3), 40)
    fixed = await make(client, 41, lease=2, renew=False).acquire()
    await fixed.extend(7)
    ends = world.now + 7
    with counting_work() as work:
        await use(make(client, 41))
    assert world.now == pytest.approx(ends, abs=0.01)
    assert max(work) < 60 and not any(hold.lost for hold in holds)


@each_shared
@simulated
async def test_the_key_still_ends_with_its_last_holder(server, client, make):
    holds = await take_many(make(client, lease=10), 40)
    await holds[0].extend(20)
    async with make(client, lease=1000):
        assert server.admin.ttl("n") == 1000
    assert server.admin.ttl("n") == 20
    for hold in holds:
        await hold.release()
    assert server.admin.keys() == ["n{n}:aiolock:fence"]


@simulated
async def test_the_index_is_not_trusted_once_a_script_of_format_1_has_run(server, client):
    holds = await take_many(SHARED["permits"](client, lease=10), 40)
    expiry = int(server.admin.hget("n", holds[0].owner).split()[0]) + 50_000
    assert server.admin.hget("n", "aiolock:indexed") == "0 - 0 "
    server.admin.hdel("n", "aiolock:indexed", holds[0].owner)  # as its force release and the next grant do
    server.admin.hset("n", "0b9d4c1e-5a57-4f0b-9c53-2f6f1d8e7a10:7", f"{expiry} semaphore:10000 1 1 1 []")
    server.admin.pexpireat("n", expiry)
    await holds[1].release()
    assert server.admin.ttl("n") == 60


@pytest.mark.full
async def test_indexed_permits_are_renewed_while_their_slot_migrates(closing):
    with ClusterGroup() as group:
        holds = await take_many(SHARED["permits"](closing(group.client())), 40)
        target = next(master for master in group.masters if master is not group.owner("n"))
        for step, _ in enumerate(group.migration("n", target), 1):
            await holds[0].extend(100 * step)
        await holds[1].release()
        assert step == 4 and target.admin.ttl("n") > 350


@simulated
async def test_readers_behind_a_writer_all_enter_by_scripts_of_bounded_size(client, rival):
    lock = AsyncRedisReadWriteLock(client, "n")
    async with AsyncRedisReadWriteLock(rival, "n").write:
        readers = asyncio.ensure_future(take_many(lock.read, 300))
        await asyncio.sleep(1)
        stack = contextlib.ExitStack()
        work = stack.enter_context(counting_work())
    with stack:
        assert len(await asyncio.wait_for(readers, 0.5)) == 300
    assert sorted(work)[-2] < 500 < sum(work) / 10


@pytest.mark.parametrize("version", "48")
@simulated
async def test_the_dead_are_swept_in_parts(server, client, rival, version):
    async with AsyncRedisLock(client, "n"):
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "n")))
        await asyncio.sleep(0.1)
        dead = {f"{n % 300:08}-0000-{version}000-0000-000000000000:{n} mutex L": n + 1 for n in range(900)}
        server.admin.zadd("n{n}:aiolock:queue", dead)
        stack = contextlib.ExitStack()
        work = stack.enter_context(counting_work())
    with stack:
        await asyncio.wait_for(waiter, 0.5)
    assert max(work) < 2000


@simulated
async def test_a_burst_of_waiters_does_not_starve_a_renewal(process, server, client, rival, monkeypatch):
    """Each attempt takes the loop 1 ms, so together they take longer than the lease."""
    await AsyncRedisLock(rival, "busy").acquire()
    async with AsyncRedisLock(client, "bystander", lease=2):
        monkeypatch.setattr("aiolock._store.session._to_json", lambda _: process.block(0.001) or "[]")
        waiters = [asyncio.create_task(use(AsyncRedisLock(client, "busy"))) for _ in range(2400)]
        await asyncio.sleep(4.5)
        assert server.admin.zcard("busy{busy}:aiolock:queue") == 2400
    await cancel(*waiters)


@simulated
async def test_a_renewal_goes_ahead_of_acquires(proxy, flaky):
    async with AsyncRedisLock(flaky, "bystander") as hold:
        proxy.recording, proxy.latency = [], 0.05
        crowd = asyncio.gather(*(AsyncRedisLock(flaky, f"job:{number}").try_acquire() for number in range(1000)))
        await asyncio.sleep(0.01)
        await hold.extend()
        assert all(await crowd)
    assert b"".join(proxy.recording).partition(b"bystander")[0].count(b":aiolock:fence\r\n") <= 512


@simulated
async def test_renewals_that_fall_due_together_share_a_write(proxy, flaky):
    holds = []
    for number in range(300):
        holds.append(await AsyncRedisLock(flaky, f"job:{number}", lease=3).acquire())
    await asyncio.sleep(2)
    proxy.recording = []
    await asyncio.sleep(1.1)
    assert b"".join(proxy.recording).count(b"EVALSHA") >= 300 and len(proxy.recording) < 80
    assert not any(hold.lost for hold in holds)


@simulated
async def test_a_short_lease_is_not_announced_to_every_client(world, server):
    paths, messages = [Proxy(server) for _ in range(30)], []

    async def work(path):
        async with AsyncRedisLock(path.client(), "n", lease=3):
            await asyncio.sleep(0.02)

    async with AsyncRedisLock(server.client(), "n"):
        tasks = [asyncio.create_task(work(path)) for path in paths]
        await asyncio.sleep(0.1)
        put = Session.put_response
    with mock.patch.object(Session, "put_response", lambda self, each: messages.append(each) or put(self, each)):
        await asyncio.gather(*tasks)
    assert sum(isinstance(each, list) for each in messages) <= 3 * 30


@pytest.mark.parametrize("leaves", [False, True], ids=["the next dies with it", "the next gives up"])
@simulated
async def test_a_waiter_still_enters_as_a_short_lease_ends(world, server, client, leaves):
    async def hold_for_ever():
        async with AsyncRedisLock(server.client(), "n", lease=1, renew=False, cancel_on_loss=False):
            await asyncio.sleep(600)

    doomed, quitters = Process(world), []
    async with AsyncRedisLock(client, "n"):
        for _ in range(2):
            doomed.spawn(hold_for_ever())
        await asyncio.sleep(0.1)
        for _ in range(3 * leaves):
            quitters.append(asyncio.create_task(use(AsyncRedisLock(Proxy(server).client(), "n"))))
        await asyncio.sleep(0.1)
        waiter = asyncio.create_task(use(AsyncRedisLock(client, "n")))
        await asyncio.sleep(0.1)
    await asyncio.sleep(0.1)
    doomed.kill()
    if quitters:
        await cancel(*quitters)
    await asyncio.wait_for(waiter, 1.4)


@simulated
async def test_a_turn_is_claimed_in_the_turn_of_the_loop_that_hears_of_it(world, server, client):
    async def slowly():
        async def hog():
            while True:
                world.current.block(0.1)
                await asyncio.sleep(0)

        waiting = asyncio.create_task(use(AsyncRedisLock(server.client(), "n")))
        await asyncio.sleep(0.1)
        await asyncio.gather(waiting, hog())

    async with AsyncRedisLock(client, "n"):
        Process(world).spawn(slowly())
        await asyncio.sleep(0.51)
    released = world.now
    await use(AsyncRedisLock(client, "n"))
    assert world.now - released < 0.5


@simulated
async def test_the_next_waiter_of_the_same_loop_enters_one_round_trip_after_the_release(world, proxy, flaky):
    proxy.latency, times = 0.01, []
    async with AsyncRedisLock(flaky, "n"):
        waiters = [
            asyncio.create_task(use(AsyncRedisLock(flaky, "n"), lambda: times.append(world.now))) for _ in range(5)
        ]
        await asyncio.sleep(1)
    await asyncio.gather(*waiters)
    assert times[-1] - times[0] == pytest.approx(4 * 0.02, abs=0.002)


@pytest.mark.parametrize("busy", [None, "n400"])
@simulated
async def test_a_multilock_takes_a_few_round_trips(world, server, proxy, client, flaky, busy):
    lock = AsyncRedisMultiLock(flaky, [f"n{number:03}" for number in range(800)])
    await AsyncRedisLock(flaky, "warm").locked()
    blocker = busy and await AsyncRedisLock(client, busy).acquire()
    proxy.latency, started = 0.004, world.now
    trying = asyncio.create_task(lock.try_acquire(wait=0.5))
    if blocker:
        await asyncio.sleep(0.2)
        assert server.admin.exists("n399") and not server.admin.exists("n401")
    assert bool(await trying) != bool(busy)
    assert world.now - started < (0.55 if busy else 6 * 0.008)


async def test_a_name_that_was_given_back_is_safe_from_a_late_copy_of_that(server, proxy, client, flaky):

    proxy.recording, reader = [], hiredis.Reader()
    async with AsyncRedisLock(client, "b"):
        taking = asyncio.create_task(AsyncRedisMultiLock(flaky, ["a", "b", "c"]).acquire())
        await until_waiting(AsyncRedisLock(client, "b"), 1)
    async with await taking:
        reader.feed(b"".join(chunk for chunk in proxy.recording if b"EVAL" in chunk))
        [late] = [each for each in iter(reader.gets, False) if b"c" in each and re.fullmatch(rb"\d{16}", each[-1])]
        server.admin.execute_command(late[0].decode(), *late[1:])
        assert server.admin.exists("c")
