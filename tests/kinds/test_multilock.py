"""AsyncRedisMultiLock: all the names or none."""

import asyncio
import itertools
import time

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisSemaphore,
    LockConflictError,
    LockLostError,
    LockTimeoutError,
)

from ..support.clocks import on_both_clocks
from ..support.processes import program, says
from ..support.sites import SOON, keys, leave_lost, owners, queue_up, soon, take
from ..support.waiting import LONG, cancel, until, until_waiting, use

NAMES = ["a", "b", "c"]  # on Cluster, one on each master


def multi(client, names=NAMES, lease=LONG, **options):
    return AsyncRedisMultiLock(client, names, lease=lease, **options)


def plain(client, name):
    return AsyncRedisLock(client, name, lease=LONG)


async def waiting_for(name, client, rival, spawn, **options):
    """Returns a rival's hold of `name`, and a task whose multilock waits for it."""
    blocker = await take(plain(rival, name))
    task = spawn(take(multi(client, **options)))
    await until_waiting(plain(rival, name), 1)
    return blocker, task


@pytest.mark.parametrize(
    ("names", "error"),
    [
        ([], ValueError),
        ("abc", TypeError),
        (b"abc", TypeError),
        (None, TypeError),
        (["a", 1], TypeError),
        (["a", ""], ValueError),
        (list(map(str, range(1001))), ValueError),
    ],
    ids=["empty", "str", "bytes", "None", "int inside", "empty name", "1001"],
)
async def test_bad_names_are_refused(client, names, error):
    with pytest.raises(error, match="name"):
        AsyncRedisMultiLock(client, names)


async def test_duplicates_collapse_in_any_iterable(client):
    async with multi(client, (name for name in "bab" * 500), wait=0) as hold:
        assert list(hold.fences) == ["a", "b"]
        assert (await plain(client, "b").info()).holders[0].count == 1


async def test_it_takes_every_name_with_a_fence_each_and_excludes_plain_locks(site):
    assert len({site.owner(name) for name in NAMES}) == len(site.masters)
    before = {name: (await use(plain(site.rival, name))).fence for name in NAMES}
    async with multi(site.client, NAMES[::-1]) as hold:
        assert (hold.name, hold.fence) == ("a", hold.fences["a"])
        for name in NAMES:
            assert await plain(site.rival, name).try_acquire() is None
            assert (await plain(site.rival, name).info()).holders[0].fence == hold.fences[name]
    assert site.keys() == []
    for name in NAMES:
        assert before[name] < hold.fences[name] < (await use(plain(site.rival, name))).fence


@pytest.mark.parametrize("busy", NAMES)
async def test_one_busy_name_means_none(site, busy):
    async with plain(site.rival, busy):
        assert await multi(site.client).try_acquire() is None
        assert site.keys() == [busy]
        with pytest.raises(LockTimeoutError, match=f"'{busy}'"):
            await multi(site.client).acquire(wait=0.05)
        assert site.keys() == [busy]


async def test_a_conflict_on_one_name_means_none(site):
    async with AsyncRedisSemaphore(site.rival, "c", 2):
        with pytest.raises(LockConflictError, match="'c'"):
            await soon(multi(site.client).acquire())
        assert site.keys() == ["c"]


async def test_one_wait_covers_all_names(server, client, rival):
    """Each name comes free within `wait` of the one before, so a wait for each would succeed."""
    for number, name in enumerate("abcdef", 1):
        await AsyncRedisLock(rival, name, lease=0.5 * number, renew=False).acquire()
    started = time.monotonic()
    assert await multi(client, list("abcdef")).try_acquire(wait=0.8) is None
    assert time.monotonic() - started >= 0.8
    assert not server.admin.exists("a")


async def test_opposite_orders_never_deadlock_or_overlap(site):
    inside, entries = set(), []

    async def work(client, names):
        for _ in range(5):
            async with multi(client, names):
                assert inside.isdisjoint(names)
                inside.update(names)
                await asyncio.sleep(0.001)
                inside.difference_update(names)
                entries.append(names)

    orders = [*itertools.permutations(NAMES, 2), *itertools.permutations(NAMES)]
    await soon(asyncio.gather(*map(work, itertools.cycle([site.client, site.rival]), orders)))
    assert len(entries) == 5 * len(orders)
    assert site.keys() == []


async def test_earlier_names_stay_alive_and_limits_start_at_the_last_grant(site, spawn):
    limits = {"x": {"lease": 1}, "y": {"lease": 1, "renew": False}, "z": {"max_hold": 1}}
    started = {
        key: await waiting_for(f"{key}2", site.client, site.rival, spawn, names=[f"{key}1", f"{key}2"], **options)
        for key, options in limits.items()
    }
    first_owners = {key: await owners(plain(site.rival, f"{key}1")) for key in limits}
    await asyncio.sleep(1.3)
    released = time.monotonic()
    for blocker, _ in started.values():
        await blocker.release()
    holds = {key: await soon(task) for key, (_, task) in started.items()}

    for key, hold in holds.items():
        assert first_owners[key] == [hold.owner]
        assert time.monotonic() + hold.remaining > released + 0.9
        assert all(0 < site.admin(name).pttl(name) <= 1000 for name in hold.fences)
    for key, why in ("y", "fixed lease"), ("z", "max_hold"):
        await soon(holds[key].wait_lost())
        with pytest.raises(LockLostError, match=why):
            holds[key].check()
    await until(lambda: sorted(site.keys()) == ["x1", "x2"], SOON)
    await holds["x"].release()


@pytest.mark.parametrize("noticed", [False, True], ids=["unnoticed", "noticed by a renewal"])
async def test_an_earlier_name_lost_while_waiting_is_queued_for_again(site, spawn, warnings_logged, noticed):
    blocker, task = await waiting_for("c", site.client, site.rival, spawn, lease=1 if noticed else LONG)
    assert await plain(site.rival, "a").force_release()
    thief = await take(plain(site.rival, "a"))
    if noticed:
        await until(warnings_logged)
    await blocker.release()
    await until_waiting(plain(site.rival, "a"), 1)
    # It keeps no later name meanwhile, or it could deadlock with the thief.
    await soon(use(multi(site.rival, ["b", "c"])))
    assert not task.done()
    await thief.release()
    async with await soon(task) as hold:
        assert list(hold.fences) == NAMES and hold.fences["a"] > thief.fence
    assert site.keys() == []


async def test_an_earlier_name_lost_while_waiting_is_no_loss_of_a_reentered_one(client, rival, spawn, warnings_logged):
    blocker = await take(plain(rival, "b"))

    async def nest():
        async with plain(client, "c"), multi(client, lease=1) as hold:
            return list(hold.fences)

    task = spawn(nest())
    await until_waiting(plain(rival, "b"), 1)
    assert await plain(rival, "a").force_release()
    await until(warnings_logged)
    await blocker.release()
    assert await soon(task) == NAMES


@pytest.mark.parametrize("lost", ["a", "c"])
async def test_losing_one_name_loses_the_hold_and_frees_the_rest(site, lost):
    with pytest.raises(LockLostError, match=f"'{lost}'"):
        async with multi(site.client, lease=1) as hold:
            site.admin(lost).delete(lost)
            await asyncio.sleep(SOON)
            pytest.fail("the body went on")
    assert hold.lost and hold.remaining == 0
    assert not await multi(site.client).locked()  # it goes behind the releases, which a lost hold may not wait for
    assert site.keys() == []


async def test_a_loss_found_at_release_is_raised_and_frees_the_rest(site):
    hold = await multi(site.client).acquire()
    site.admin("b").delete("b")
    with pytest.raises(LockLostError, match="'b'"):
        await hold.release()
    assert site.keys() == []


@on_both_clocks
async def test_a_lost_hold_that_is_never_released_keeps_no_name_for_ever(server, client):
    """As a leader does that acquires, waits for the loss and acquires again."""
    lock = multi(client, lease=1)
    first = await lock.acquire()
    server.admin.delete("a")
    await soon(first.wait_lost())
    async with await lock.acquire(wait=4) as second:
        assert second.fences["c"] > first.fences["c"]


async def test_extend_covers_every_name(site):
    async with multi(site.client) as hold:
        await hold.extend(3 * LONG)
        assert hold.remaining > 2 * LONG
        assert all(site.admin(name).ttl(name) > 2 * LONG for name in NAMES)


async def test_plain_locks_reenter_inside_it(site):
    async with multi(site.client) as outer:
        async with plain(site.client, "b") as inner:
            assert inner.fence == outer.fences["b"]
            assert (await plain(site.rival, "b").info()).holders[0].count == 2
        assert sorted(site.keys()) == NAMES
    assert site.keys() == []


async def test_it_reenters_plain_locks_and_other_multilocks(site):
    async with plain(site.client, "b") as outer:
        async with multi(site.client, wait=0) as middle:
            async with multi(site.client, ["c", "d"], wait=0) as inner:
                assert (middle.fences["b"], inner.fences["c"]) == (outer.fence, middle.fences["c"])
            assert sorted(site.keys()) == NAMES
        assert site.keys() == ["b"]
        async with plain(site.rival, "c"):
            assert await multi(site.client).try_acquire() is None
        assert site.keys() == ["b"]
        assert (await plain(site.rival, "b").info()).holders[0].count == 1


async def test_reentering_a_lost_name_raises_and_takes_nothing(server, client):
    with pytest.raises(LockLostError):
        async with AsyncRedisLock(client, "b", lease=LONG, cancel_on_loss=False):
            server.admin.delete("b")
            with pytest.raises(LockLostError, match="'b'"):
                await multi(client).acquire()
            left = keys(server)
    assert set(left) <= {"b{b}:aiolock:vanished"}  # the outer block is still waited for


async def test_a_cancelled_waiter_passes_on_its_earlier_names(site, spawn, no_timer):
    blocker, task = await waiting_for("c", site.client, site.rival, spawn)
    behind = await queue_up(spawn, plain(site.rival, "a"))
    await cancel(task)
    await (await soon(behind)).release()
    assert site.keys() == ["c"]
    await blocker.release()


async def test_a_cancellation_at_each_tick_leaves_no_name(server, client):
    await use(multi(client))
    for ticks in itertools.count():
        task = asyncio.create_task(use(multi(client)))
        for _ in range(ticks):
            server.admin.ping()  # keeps Redis in step with the loop
            await asyncio.sleep(0)
        if task.done():
            break
        await cancel(task)
        assert keys(server) == [], ticks
    assert ticks > len(NAMES) and list(task.result().fences) == NAMES


async def test_a_killed_holders_names_all_come_back(server, client, no_timer):
    lines = "await AsyncRedisMultiLock(client, ['a', 'b', 'c'], lease=1).acquire()", "print('in')"
    async with program(server.url, *lines, "await asyncio.sleep(600)") as process:
        await says(process, "in")
        assert await multi(client).try_acquire() is None
    assert list((await soon(use(multi(client)))).fences) == NAMES


@pytest.mark.parametrize("name", NAMES)
async def test_a_lost_reply_for_any_name_counts_once(server, proxy, flaky, name):
    proxy.lose_reply_to = f"{name}{{{name}}}:aiolock:queue".encode()
    async with multi(flaky, wait=0) as hold:
        assert [server.admin.hget(each, hold.owner) for each in NAMES] == ["1"] * 3
        proxy.lose_reply_to = f"{name}{{{name}}}:aiolock:queue".encode()
    assert proxy.replies_lost == 2
    assert keys(server) == []


async def test_info_locked_and_owned_look_at_every_name(site):
    lock = multi(site.client)
    assert await lock.info() is None and not await lock.locked()
    async with plain(site.client, "c") as one:
        info = await lock.info()
        assert (info.name, info.holders[0].owner) == ("c", one.owner)
        assert await lock.locked() and not await lock.owned()
    hold = await lock.acquire()
    assert await lock.owned() and await plain(site.client, "b").owned()
    assert not await multi(site.rival).owned()
    site.admin("c").delete("c")
    assert not await lock.owned()
    with pytest.raises(LockLostError):
        await hold.release()


async def test_force_release_frees_every_name_or_one_owners(site):
    two = await take(multi(site.client, ["a", "c"]))
    one = await take(plain(site.client, "b"))
    lock = multi(site.rival)
    assert await lock.force_release(owner=two.owner)
    await leave_lost(site, two, remaining=["b"])
    two = await take(multi(site.client, ["a", "c"]))
    assert await lock.force_release()
    await leave_lost(site, one, two)
    assert not await lock.force_release()


async def test_a_thousand_names(site):
    names = [f"n{number}" for number in range(1000)]
    lock = multi(site.client, names, wait=0)
    async with lock as hold:
        assert hold.fences.keys() == set(names) == set(site.keys())
        await hold.extend()
        assert await lock.owned()
    await until(lambda: site.keys() == [], SOON)
