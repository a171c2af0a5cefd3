"""hold.transaction(): writes that are applied once, and only while the hold is ours."""

import asyncio
import itertools

import pytest
from redis.exceptions import ClusterCrossSlotError, DataError, ResponseError

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockLostError,
    LockOutcomeUnknownError,
    LockUnavailableError,
)

from ..support import internals
from ..support.clocks import on_both_clocks
from ..support.servers import Server
from ..support.sites import fill, keys, queue_up, soon, take
from ..support.topologies import SentinelGroup
from ..support.waiting import LONG, cancel, until, use

NAME = "{shop}:lock"
ONE, TWO = "{shop}:one", "{shop}:two"
CHECK, WRITES = b"WATCH", b"INCRBY"  # what marks each of the two round trips


def mutex(client, name=NAME, lease=LONG, **options):
    return AsyncRedisLock(client, name, lease=lease, **options)


def write_lock(client, name=NAME, lease=LONG, **options):
    return AsyncRedisReadWriteLock(client, name, lease=lease, **options).write


both_kinds = pytest.mark.parametrize("make", [mutex, write_lock])


async def count(hold, one=ONE, two=TWO):
    async with hold.transaction() as tx:
        tx.incr(one).incr(two)
    return tx.results


def calls(admin, command):
    return admin.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


async def between_the_round_trips(admin, spawn, hold):
    """Start a transaction, and return when Redis has checked the hold but has not got the writes."""
    before = calls(admin, "watch")
    task = spawn(count(hold))
    while calls(admin, "watch") == before:  # each turn of the loop: the writes take more than one
        assert not task.done()
        await asyncio.sleep(0)
    assert not admin.exists(ONE)
    return task


# What it applies


@both_kinds
async def test_commands_are_buffered_and_then_applied(site, make):
    admin = site.admin(NAME)
    async with make(site.client) as hold:
        async with hold.transaction() as tx:
            tx.hset(ONE, "stock", 5)
            await tx.hincrby(ONE, "stock", -1)
            tx.set(TWO, "sold").get(TWO)
            await asyncio.sleep(0.01)
            assert not admin.exists(ONE, TWO)
        assert tx.results == [1, 4, True, b"sold"]
    assert (admin.hgetall(ONE), admin.get(TWO)) == ({"stock": "4"}, "sold")


async def test_an_exception_in_the_block_writes_nothing(server, client):
    async with mutex(client) as hold:
        with pytest.raises(DataError):
            async with hold.transaction() as tx:
                tx.incr(ONE)
                tx.set(TWO, None)
        assert tx.results == []
        assert await count(hold) == [1, 1]


async def test_it_is_used_once_and_only_inside_its_block(client):
    async with mutex(client) as hold:
        tx = hold.transaction()
        with pytest.raises(RuntimeError, match="inside"):
            tx.incr(ONE)
        async with tx:
            tx.incr(ONE)
        with pytest.raises(RuntimeError, match="inside"):
            tx.incr(ONE)
        with pytest.raises(RuntimeError, match="once"):
            await use(tx)
    assert await client.get(ONE) == b"1"


@pytest.mark.parametrize(
    "make",
    [
        lambda client: AsyncRedisReadWriteLock(client, NAME).read,
        lambda client: AsyncRedisSemaphore(client, NAME, 1),
        lambda client: AsyncRedisMultiLock(client, ["a", "b"]),
        lambda client: AsyncRedisMultiLock(client, ["a", "a"]),
    ],
    ids=["read", "semaphore", "multilock", "multilock of one name"],
)
async def test_other_kinds_have_none(client, make):
    async with make(client) as hold:
        with pytest.raises(TypeError, match="transaction"):
            hold.transaction()


async def test_a_redlock_has_none(client, closing):
    with Server() as second, Server() as third:
        async with AsyncRedlock([client, closing(second.client()), closing(third.client())], NAME) as hold:
            with pytest.raises(TypeError, match="transaction"):
                hold.transaction()


async def test_a_large_payload(server, client):
    blob = bytes(range(256)) * 32768  # 8 MiB
    async with mutex(client) as hold, hold.transaction() as tx:
        tx.set(ONE, blob).get(ONE)
        for _ in range(5000):
            tx.incr(TWO)
    assert tx.results == [True, blob, *range(1, 5001)]


# Only while the hold is ours


@both_kinds
async def test_a_hold_taken_over_during_the_block_writes_nothing(site, make, no_holder_listener):
    hold = await make(site.client).acquire()
    with pytest.raises(LockLostError):
        async with hold.transaction() as tx:
            tx.incr(ONE)
            await make(site.rival).force_release()
            thief = await take(make(site.rival))
            assert not hold.lost
    assert hold.lost and tx.results == []
    assert await count(thief) == [1, 1]


@both_kinds
async def test_a_hold_lost_between_the_round_trips_writes_nothing(site, spawn, make):
    task = await between_the_round_trips(site.admin(NAME), spawn, await take(make(site.client)))
    site.admin(NAME).delete(NAME)
    with pytest.raises(LockLostError):
        await soon(task)
    await until(lambda: site.keys() == [], 10)  # the lost hold's own record goes once its release has arrived


@both_kinds
async def test_a_lease_that_ends_while_the_writes_travel_writes_nothing(server, proxy, flaky, spawn, make):
    hold = await take(make(flaky, lease=1, renew=False))
    task = await between_the_round_trips(server.admin, spawn, hold)
    proxy.request_delay, proxy.recording = 1.1, []
    await until(lambda: proxy.recording)
    assert WRITES in proxy.recording[0]
    proxy.request_delay = 0
    with pytest.raises(LockLostError):
        await soon(task)
    assert keys(server) == []


async def test_an_empty_transaction_checks_the_hold_too(server, client):
    hold = await take(mutex(client))
    assert (await use(hold.transaction())).results == []
    server.admin.delete(NAME)
    with pytest.raises(LockLostError):
        await use(hold.transaction())


@pytest.mark.parametrize("min_hold", [None, LONG])
async def test_a_released_hold_writes_nothing(server, client, min_hold):
    hold = await take(mutex(client, min_hold=min_hold))
    with pytest.raises(LockLostError, match="released"):
        async with hold.transaction() as tx:
            tx.incr(ONE)
            await hold.release()
    with pytest.raises(LockLostError, match="released"):
        await count(hold)
    assert not server.admin.exists(ONE)


# Renewal and other traffic


@both_kinds
async def test_renewal_reentry_and_waiters_during_the_block_do_not_abort_it(site, spawn, make):
    lock = make(site.client, lease=1)
    async with lock as hold, hold.transaction() as tx:
        tx.incr(ONE)
        await use(lock)
        await queue_up(spawn, make(site.rival))
        left = hold.remaining
        while (now := hold.remaining) <= left:  # until the watchdog has renewed
            left = now
            await asyncio.sleep(0.01)
        tx.incr(ONE)
    assert tx.results == [1, 2]


@both_kinds
async def test_a_renewal_between_the_round_trips_does_not_abort_it(site, spawn, make):
    async with make(site.client) as hold:
        task = await between_the_round_trips(site.admin(NAME), spawn, hold)
        site.admin(NAME).expire(NAME, 2 * LONG)
        assert await soon(task) == [1, 1]
    assert site.admin(NAME).get(ONE) == "1"


async def test_a_renewal_in_every_round_trip_does_not_starve_it(proxy, flaky, spawn):
    """As when workers share a hold, and each extends it after every item."""

    async def keep_extending():
        while True:
            spawn(hold.extend())
            await asyncio.sleep(0.01)

    async with mutex(flaky) as hold:
        proxy.reply_delay = 0.1
        extender = spawn(keep_extending())
        try:
            assert await count(hold) == [1, 1]
        finally:
            await cancel(extender)


async def test_concurrent_transactions_of_one_hold_each_apply_once(site):
    async with mutex(site.client) as hold:
        results = await asyncio.gather(*(count(hold) for _ in range(30)))
    assert sorted(results) == [[number, number] for number in range(1, 31)]


async def test_concurrent_transactions_answer_each_to_its_own_hold(site):
    names = [f"{{{number}}}" for number in range(30)]
    holds = [await take(mutex(site.client, name)) for name in names]
    lost = names[::3]
    for name in lost:
        site.admin(name).delete(name)
    work = (count(hold, f"{hold.name}:one", f"{hold.name}:two") for hold in holds)
    for name, result in zip(names, await asyncio.gather(*work, return_exceptions=True), strict=True):
        assert isinstance(result, LockLostError) if name in lost else result == [1, 1]
        assert site.admin(name).exists(f"{name}:one") == (name not in lost)


async def test_a_cancellation_at_each_tick_applies_all_or_nothing(site):
    admin, outcomes = site.admin(NAME), set()
    async with mutex(site.client) as hold:
        for ticks in itertools.count():
            admin.delete(ONE, TWO)
            task = asyncio.create_task(count(hold))
            behind = asyncio.create_task(count(hold, f"{ONE}:behind", f"{TWO}:behind"))
            for _ in range(ticks):
                admin.ping()  # keeps Redis in step with the loop
                await asyncio.sleep(0)
            if finished := task.done():
                assert task.result() == [1, 1]
            else:
                await cancel(task)
            assert await soon(behind) == [ticks + 1] * 2
            if finished:
                break
            outcomes.add(tuple(admin.mget(ONE, TWO)))
    assert outcomes == {(None, None), ("1", "1")}


# Faults


@both_kinds
async def test_a_lost_reply_is_an_unknown_outcome_and_is_applied_once(server, proxy, flaky, make):
    async with make(flaky) as hold:
        proxy.lose_reply_to = WRITES
        first, behind = await asyncio.gather(count(hold), count(hold), return_exceptions=True)
        assert isinstance(first, LockOutcomeUnknownError) and "unknown" in str(first)
        assert behind == [2, 2]
    assert server.admin.mget(ONE, TWO) == ["2", "2"]


@on_both_clocks
async def test_a_hold_that_runs_out_before_the_reply_does_not_hide_the_writes(server, proxy, flaky):
    """LockLostError would say that nothing was written, and invite a second try."""
    with pytest.raises(LockOutcomeUnknownError):
        async with mutex(flaky, lease=3, renew=False) as hold, hold.transaction() as tx:
            proxy.reply_delay = 1.6  # the check is answered within the lease, and EXEC after it
            tx.incr(ONE).incr(TWO)
    proxy.reply_delay = 0
    assert server.admin.mget(ONE, TWO) == ["1", "1"]


@on_both_clocks
async def test_lost_writes_are_an_unknown_outcome_and_are_not_sent_again(server, proxy, flaky):
    async with mutex(flaky) as hold:
        proxy.swallow = WRITES
        with pytest.raises(LockOutcomeUnknownError):
            await soon(count(hold))
        proxy.swallow = None
        await hold.extend()
    assert keys(server) == []


async def test_a_lost_reply_to_the_check_and_flushed_scripts_are_no_harm(server, proxy, flaky):
    async with mutex(flaky) as hold:
        proxy.lose_reply_to = CHECK
        assert await count(hold) == [1, 1] and proxy.replies_lost == 1
        server.admin.script_flush()
        assert await count(hold) == [2, 2]


async def test_an_unreachable_server_is_a_known_outcome(server, proxy, flaky):
    async with mutex(flaky) as hold:
        proxy.refusing = True
        proxy.cut()
        with pytest.raises(LockUnavailableError) as caught:
            await count(hold)
        assert not isinstance(caught.value, LockOutcomeUnknownError)
        proxy.refusing = False
    assert keys(server) == []


async def test_a_run_time_error_is_raised_and_rolls_nothing_back(site):
    async with mutex(site.client) as hold:
        with pytest.raises(ResponseError, match="WRONGTYPE") as caught:
            async with hold.transaction() as tx:
                tx.incr(ONE).lpush(ONE, "x").incr(TWO)
        assert tx.results == [1, caught.value, 1]
        assert await count(hold) == [2, 2]


@pytest.mark.parametrize(("words", "why"), [(["NOSUCH", ONE], "unknown command"), (["SET", ONE], "wrong number")])
async def test_a_queue_time_error_writes_nothing(site, words, why):
    async with mutex(site.client) as hold:
        with pytest.raises(ResponseError, match=why):
            async with hold.transaction() as tx:
                tx.incr(ONE).execute_command(*words).incr(TWO)
        assert await count(hold) == [1, 1]


async def test_a_full_server_writes_nothing_and_keeps_the_hold(server, client):
    async with mutex(client) as hold:
        fill(server)
        with pytest.raises(ResponseError, match="maxmemory"):
            await count(hold)
        await hold.extend()
    assert keys(server) == []


async def test_commands_that_would_change_the_connection_are_refused(server, client):
    commands = "SELECT 1,select 1,EXEC,MULTI,DISCARD,WATCH x,UNWATCH,SUBSCRIBE x,CLIENT REPLY OFF,HELLO 3,RESET,QUIT"
    async with mutex(client) as hold:
        for command in commands.split(","):
            for words in [command], command.encode().split():
                with pytest.raises(ValueError, match="transaction"):
                    async with hold.transaction() as tx:
                        tx.incr(ONE).execute_command(*words)
    assert keys(server) == []


# Topologies


async def test_it_writes_to_the_clients_database(server, closing):
    client = closing(server.client(db=3))
    async with mutex(client) as hold:
        await count(hold)
    assert await client.get(ONE) == b"1" and keys(server) == []


@pytest.mark.parametrize("alone", [True, False], ids=["alone", "beside a good key"])
@pytest.mark.parametrize("same_node", [True, False], ids=["same node", "other node"])
async def test_a_key_in_another_slot_writes_nothing(group, closing, same_node, alone):
    foreign = group.name_on(next(each for each in group.masters if (each is group.owner(NAME)) == same_node))
    async with mutex(closing(group.client())) as hold:
        with pytest.raises(ClusterCrossSlotError):
            await count(hold, foreign if alone else ONE, foreign)
        assert await count(hold) == [1, 1]
    assert not group.owner(foreign).admin.exists(foreign)


@both_kinds
async def test_each_transaction_applies_once_while_its_slot_migrates(group, closing, spawn, make):
    target = next(each for each in group.masters if each is not group.owner(NAME))
    async with make(closing(group.client())) as hold:
        await count(hold)
        tasks = []
        for _ in group.migration(NAME, target):
            tasks.append(spawn(count(hold)))
            await asyncio.wait(tasks, timeout=0.1)
        tasks.append(spawn(count(hold)))
        results = await soon(asyncio.gather(*tasks))
    assert sorted(results) == [[number, number] for number in range(2, len(tasks) + 2)]
    assert target.admin.mget(ONE, TWO) == [str(len(tasks) + 1)] * 2


async def test_a_slot_that_moves_between_the_round_trips_is_followed(group, closing, spawn):
    source = group.owner(NAME)
    target = next(each for each in group.masters if each is not source)
    async with mutex(closing(group.client())) as hold:
        task = await between_the_round_trips(source.admin, spawn, hold)
        list(group.migration(NAME, target))
        assert await soon(task) == [1, 1]
    assert target.admin.mget(ONE, TWO) == ["1", "1"]


async def test_it_works_through_sentinel():
    with SentinelGroup() as group:
        client = group.client(decode_responses=True)
        async with client, mutex(client, replicas=1) as hold, hold.transaction() as tx:
            tx.hset(ONE, "stock", 5).hgetall(ONE)
        assert tx.results == [1, {"stock": "5"}]
        assert keys(group.master) == [ONE]


@on_both_clocks
async def test_a_loss_that_interrupts_a_child_tasks_commit_is_an_unknown_outcome(server, proxy, flaky):
    with pytest.raises(LockOutcomeUnknownError):
        async with mutex(flaky, lease=3, renew=False), mutex(flaky) as hold, asyncio.TaskGroup() as group:
            proxy.reply_delay = 1.6
            group.create_task(count(hold))
    proxy.reply_delay = 0
    assert server.admin.mget(ONE, TWO) == ["1", "1"]


@on_both_clocks
async def test_waiting_for_a_turn_is_not_taken_for_silence(server, proxy, flaky, monkeypatch):
    monkeypatch.setattr(internals.ANSWER_WITHIN, 1)
    async with mutex(flaky) as hold:
        proxy.reply_delay = 0.02
        await asyncio.gather(*(count(hold) for _ in range(50)))
    assert server.admin.get(ONE) == "50"


async def test_a_registered_script_is_refused_before_anything_is_written(server, client):
    script = client.register_script("return redis.call('incr', KEYS[1])")
    async with mutex(client) as hold:
        with pytest.raises(ValueError, match="eval"):
            async with hold.transaction() as tx:
                tx.incr(ONE)
                await script(keys=[TWO], client=tx)
    assert keys(server) == []
