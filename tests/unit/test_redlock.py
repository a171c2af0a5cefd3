"""A Redlock's grants, renewals and releases, as its users and its servers see them."""

import asyncio
from itertools import pairwise
from unittest.mock import Mock
from uuid import UUID

import pytest
from pytest import approx

from aiolock import AsyncRedisLock, AsyncRedlock, LockConflictError, LockLostError, LockUnavailableError
from aiolock._core.runtime import current_runtime
from aiolock._net.subscriber import Subscriber
from aiolock._store.scripts import load

from ..support.clocks import about, timed
from ..support.waiting import now
from ..verification.simulator import Proxy, Server, simulated
from ..verification.simulator.harness.world import replacing_clock

THEM, OTHERS = (f"{UUID(int=number)}:1" for number in (1, 2))  # as Redisson names its holders


def is_vote(words):
    return words[-1] in (b"new", b"starving", b"holder")


class Fleet:
    """Independent servers, each behind a proxy."""

    def __init__(self, world, size=3):
        self.servers = [Server(world) for _ in range(size)]
        self.proxies = [Proxy(server) for server in self.servers]
        self.clients = [proxy.client() for proxy in self.proxies]
        self.tries = [[] for _ in self.servers]  # when each was asked for the lock, in true time
        for server, tries in zip(self.servers, self.tries, strict=True):
            server.on_command.append(lambda _, words, tries=tries: is_vote(words) and tries.append(world.now))

    def lock(self, **options):
        return AsyncRedlock(self.clients, "job", **options)

    def rival(self, **options):
        return AsyncRedlock([server.client() for server in self.servers], "job", **options)

    def having(self, hold):
        return [server.admin.hexists("job", hold.owner) for server in self.servers]

    def occupy(self, *owners, seconds=60):
        """Give the first servers to Redisson holders; None skips one."""
        for server, owner in zip(self.servers, owners, strict=False):
            if owner:
                server.admin.hset("job", owner, 1)
                server.admin.pexpire("job", int(seconds * 1000))

    async def warm_up(self):
        """Connect and load the scripts, so that each later request is one round trip."""
        async with self.lock() as hold:
            await hold.extend()
        await asyncio.sleep(0.01)
        for tries in self.tries:
            tries.clear()


@pytest.mark.parametrize(("size", "spare"), [(1, 0), (3, 1), (4, 1), (5, 2)])
@simulated
async def test_it_takes_a_majority_and_does_not_wait_for_the_rest(world, size, spare):
    fleet = Fleet(world, size)
    for server in fleet.servers[:spare]:
        server.pause()
    took, hold = await timed(fleet.lock(label="mine").acquire())
    assert took < 0.01
    [holder] = (await fleet.lock().info()).holders
    assert (hold.name, holder.owner, holder.fence, holder.label) == ("job", hold.owner, hold.fence, "mine")
    await hold.release()
    fleet.servers[spare].pause()
    took, error = await timed(fleet.lock().acquire(wait=60))
    assert 4.5 <= took < 4.8
    assert isinstance(error, LockUnavailableError) and f"'job': no majority of the {size} servers" in str(error)


@simulated
async def test_the_fence_is_the_highest_and_reaches_the_others(world):
    fleet = Fleet(world)
    ahead, behind = Server(world, skew=1000), Server(world)
    fleet.servers[2].kill()
    async with AsyncRedlock([ahead.client(), fleet.clients[0], fleet.clients[2]], "job") as first:
        assert first.fence > (ahead.clock.read() - 1) * 1e6
    async with AsyncRedlock([behind.client(), fleet.clients[0], fleet.clients[2]], "job") as second:
        assert second.fence == first.fence + 1


@simulated
async def test_the_lease_counts_from_before_the_first_request(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    for proxy in fleet.proxies:
        proxy.reply_delay = 0.2
    async with fleet.lock(lease=3) as hold:
        assert hold.remaining == about(2.549)


@simulated
async def test_a_grant_that_expires_before_its_fence_is_written_is_refused(world):
    fleet = Fleet(world)
    for proxy in fleet.proxies:
        proxy.reply_delay = 0.2
    _, error = await timed(fleet.lock(lease=0.1).acquire())
    assert isinstance(error, LockUnavailableError)
    assert str(error) == "the servers of lock 'job' take longer to reply than its lease"


@simulated
async def test_a_fence_that_no_majority_confirms_undoes_the_grant(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    for server in fleet.servers[:2]:
        server.on_command.append(lambda _, words, server=server: is_vote(words) and server.pause())
    took, error = await timed(fleet.lock().try_acquire())
    assert took < 2 and isinstance(error, LockUnavailableError) and "'job': no majority" in str(error)
    await asyncio.sleep(0.01)
    assert not fleet.servers[2].admin.exists("job")


@simulated
async def test_a_grant_that_came_too_late_is_undone_before_the_next_attempt(world, process):
    fleet = Fleet(world, 1)
    await fleet.warm_up()
    fleet.proxies[0].reply_delay = 0.1
    # After the fence is written, sleep past the deadline but not past the key's expiry.
    process.loop.call_later(0.15, process.pause, 29.6)
    fleet.proxies[0].recording = sent = []
    took, hold = await timed(fleet.lock().acquire(wait=60))
    undo = load("undo_vote", "aiolock._features.redlock", False, False, 0)
    assert undo.sha in b"".join(sent) or undo.source in b"".join(
        sent
    )  # it asks again at once, so nobody should be woken
    assert (took, fleet.having(hold), len(fleet.tries[0])) == (about(29.95), [True], 2)


@simulated
async def test_one_server_under_two_names_is_refused(world, client, flaky):
    with pytest.raises(ValueError, match=r"^clients must be independent servers, but two of them reach the same one$"):
        await AsyncRedlock([client, flaky], "job").acquire()


@simulated
async def test_a_majority_of_other_data_is_a_conflict(world):
    fleet = Fleet(world)
    for server in fleet.servers[:2]:
        server.admin.rpush("job", "data")
    with pytest.raises(LockConflictError, match="'job'"):
        await fleet.lock().acquire()


@simulated
async def test_a_server_that_has_just_come_back_counts(world):
    fleet = Fleet(world, 3)
    fleet.servers[0].kill()
    for _ in range(5):
        await (await fleet.lock().acquire()).release()
    fleet.servers[0].start()
    fleet.servers[1].kill()
    hold = await fleet.lock().acquire()
    assert fleet.servers[0].admin.hexists("job", hold.owner)


@simulated
async def test_a_server_that_is_down_is_not_said_to_refuse_subscriptions(world, caplog):
    fleet = Fleet(world, 3)
    fleet.occupy(THEM, THEM)
    fleet.servers[2].kill()
    assert await fleet.lock().try_acquire(wait=25) is None
    assert caplog.messages == []


# Waiting


@simulated
async def test_a_refusal_names_the_holder_and_leaves_nothing_on_the_minority(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    fleet.occupy(THEM, THEM)
    _, error = await timed(fleet.lock().acquire(wait=0))
    assert str(error) == f"lock 'job' was still busy after 0 s: it is held by owner {THEM!r}"
    await asyncio.sleep(0.01)
    assert [len(tries) for tries in fleet.tries] == [1, 1, 1]
    assert fleet.servers[2].admin.exists("job") == 0


@pytest.mark.parametrize(("size", "down", "polls"), [(3, 0, False), (3, 1, False), (4, 2, True)])
@simulated
async def test_a_waiter_polls_only_without_a_majority_of_subscriptions(world, size, down, polls):
    fleet = Fleet(world, size)
    await fleet.warm_up()
    fleet.occupy(*[THEM] * (size - 1))  # its undo on the last must wake nobody
    for proxy in fleet.proxies[:down]:
        proxy.swallow = b"subscribe"
    waiter = asyncio.create_task(fleet.lock().try_acquire(wait=1))
    await asyncio.sleep(0.3)
    fleet.tries[0].clear()
    await asyncio.sleep(0.5)
    assert len(fleet.tries[0]) == (5 if polls else 0)
    assert await waiter is None


@simulated
async def test_a_release_wakes_a_waiter(world):
    fleet = Fleet(world)
    hold = await fleet.rival().acquire()
    waiter = asyncio.create_task(fleet.lock().acquire())
    await asyncio.sleep(1)
    await hold.release()
    took, successor = await timed(waiter)
    assert took < 0.01 and successor.fence > hold.fence


@simulated
async def test_a_waiter_polls_for_a_string_lock(world):
    fleet = Fleet(world, 1)
    fleet.servers[0].admin.set("job", "token", px=60_000)
    world.after(1, fleet.servers[0].admin.delete, "job")
    took, _ = await timed(fleet.lock().acquire())
    assert 1 < took < 1.11


@simulated
async def test_waiters_of_one_process_enter_in_order_as_each_lease_ends(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    fleet.occupy(THEM, THEM, seconds=1)
    fleet.occupy(None, None, OTHERS, seconds=0.5)
    started, entered = now(), {}

    async def enter(number):
        await asyncio.sleep(number / 10)
        await fleet.lock(lease=1, renew=False).acquire()
        entered[number] = now() - started

    waiters = asyncio.gather(enter(0), enter(1))
    await asyncio.sleep(0.3)
    fleet.tries[0].clear()
    await asyncio.sleep(0.6)
    assert not fleet.tries[0]  # the minority's expiry frees nothing
    await waiters
    assert entered == approx({0: 1, 1: 2}, abs=0.02)
    assert 2 <= len(fleet.tries[0]) <= 3  # the servers' leases may end a millisecond apart


@simulated
async def test_a_waiter_keeps_its_place_in_the_process_while_its_first_answer_is_on_its_way(world):
    fleet = Fleet(world, 1)
    await fleet.warm_up()
    fleet.occupy(THEM, seconds=2)
    fleet.proxies[0].reply_delay = 0.2
    entered = []

    async def enter(delay):
        await asyncio.sleep(delay)
        async with fleet.lock():
            entered.append(delay)

    await asyncio.gather(enter(0), enter(0.1), enter(0.25))
    assert entered == [0, 0.1, 0.25]


@simulated
async def test_a_waiter_subscribes_where_the_name_is(world, monkeypatch):
    fleet = Fleet(world, 1)
    fleet.occupy(THEM)
    # Only a Cluster has a choice of nodes, and the simulator has none.
    monkeypatch.setattr(Subscriber, "listen", listen := Mock(return_value=True))
    await fleet.lock().try_acquire()
    [session] = current_runtime().connections.open
    monkeypatch.setattr(session.topology, "locate", {b"job": (address := session.topology.locate(b"job"))}.__getitem__)
    assert await fleet.lock().try_acquire(wait=0.1) is None
    assert listen.call_args.args[0] == address


@pytest.mark.parametrize("round_trip", [0, 0.01])
@simulated
async def test_split_votes_back_off_from_the_round_trip_to_a_quarter_second(world, round_trip):
    fleet = Fleet(world, 2)
    await fleet.warm_up()
    fleet.occupy(THEM, OTHERS)
    for proxy in fleet.proxies:
        proxy.reply_delay = round_trip
    ranges = []
    with replacing_clock(jitter=lambda *bounds: ranges.append(bounds) or max(bounds)):
        assert await fleet.lock().try_acquire(wait=1) is None
    least, most = zip(*ranges[:8], strict=True)
    assert set(least) == {0.001}
    assert most == approx([min(max(round_trip, 0.002) * 2**split, 0.25) for split in range(1, 9)], rel=0.05)


@simulated
async def test_a_split_vote_is_tried_again_and_waits_ever_longer_for_a_slow_server(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    fleet.occupy(THEM)
    fleet.servers[2].pause()
    with replacing_clock(jitter=lambda *_: 0.001):
        assert await fleet.lock().try_acquire() is None
        gaps = [later - earlier for earlier, later in pairwise(fleet.tries[0])]
        assert gaps == about([0.02, 0.04, 0.08, 0.16])
        fleet.tries[0].clear()
        await fleet.lock().try_acquire(wait=1.5)
    assert max(later - earlier for earlier, later in pairwise(fleet.tries[0])) == about(0.32)


@simulated
async def test_a_cancelled_attempt_is_withdrawn_before_the_call_ends_and_wakes_those_behind_it(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    for proxy in fleet.proxies:
        proxy.reply_delay, proxy.request_delay = 0.2, 0.01
    attempt = asyncio.create_task(fleet.lock().acquire())
    await asyncio.sleep(0.02)
    waiter = asyncio.create_task(fleet.rival().acquire())
    await asyncio.sleep(0.1)
    attempt.cancel()
    took, hold = await timed(waiter)
    assert took < 0.05 and not attempt.done()
    await asyncio.wait([attempt])
    assert attempt.cancelled() and all(fleet.having(hold))


@simulated
async def test_a_cancelled_attempt_does_not_wait_for_a_stalled_minority(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    fleet.occupy(THEM)
    with fleet.servers[2].paused():
        took, error = await timed(asyncio.wait_for(fleet.lock().acquire(), 0.01))
    assert (took, type(error)) == (about(0.03), TimeoutError)


# Holding


@simulated
async def test_reentry_is_by_name_and_servers(world):
    fleet = Fleet(world)
    async with fleet.lock() as outer, fleet.lock(wait=0) as inner:
        assert inner.fence == outer.fence
        assert [server.admin.hget("job", outer.owner) for server in fleet.servers] == ["2"] * 3
        async with AsyncRedlock(fleet.clients, "other") as other:
            assert other.owner != outer.owner
        assert await fleet.lock().owned()
        assert await AsyncRedisLock(fleet.clients[0], "job").try_acquire() is None


@pytest.mark.parametrize(("size", "gone", "lost"), [(3, 1, False), (3, 2, True), (4, 2, True)])
@simulated
async def test_a_renewal_retakes_a_minority_but_never_a_majority(world, size, gone, lost):
    fleet = Fleet(world, size)
    hold = await fleet.lock(lease=3).acquire()
    await asyncio.sleep(0.5)
    for server in fleet.servers[:gone]:
        server.admin.delete("job")
    fleet.tries[-1].clear()
    await asyncio.sleep(0.6)
    assert (hold.lost, fleet.having(hold)) == (lost, [not lost] * gone + [True] * (size - gone))
    assert not fleet.tries[-1]
    if not lost:
        [holder] = (await AsyncRedisLock(fleet.clients[0], "job").info()).holders
        assert (holder.fence, holder.remaining) == (hold.fence, about(2.9))


@simulated
async def test_retaking_a_server_outlasts_a_broken_connection(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    hold = await fleet.lock().acquire()
    await asyncio.sleep(0.01)
    fleet.servers[0].admin.delete("job")
    proxy = fleet.proxies[0]
    proxy.reply_delay = 0.1
    await hold.extend()
    proxy.reply_delay, proxy.request_delay = 0, 10
    await asyncio.sleep(0.6)
    proxy.request_delay = 0
    proxy.cut()
    await asyncio.sleep(0.3)
    [holder] = (await AsyncRedisLock(fleet.clients[0], "job").info()).holders
    assert (holder.owner, holder.fence) == (hold.owner, hold.fence)


@simulated
async def test_a_renewal_does_not_queue_for_a_server_that_another_has(world):
    fleet = Fleet(world)
    fleet.occupy(THEM)
    async with fleet.lock() as hold:
        await hold.extend()
        await asyncio.sleep(0.01)
        assert (await AsyncRedisLock(fleet.clients[0], "job").info()).waiting == 0


@simulated
async def test_a_late_answer_retakes_nothing_after_the_release(world):
    fleet = Fleet(world)
    await fleet.warm_up()
    hold = await fleet.lock().acquire()
    await asyncio.sleep(0.01)
    fleet.servers[0].admin.delete("job")
    fleet.proxies[0].reply_delay = 0.1
    await hold.extend()
    await hold.release()
    await asyncio.sleep(0.5)
    assert not any(fleet.having(hold))


@simulated
async def test_a_release_or_cancellation_during_a_renewal_is_quiet(world):
    fleet = Fleet(world)
    hold = await fleet.lock(lease=3).acquire()
    for proxy in fleet.proxies:
        proxy.reply_delay = 0.2
    took, error = await timed(asyncio.wait_for(hold.extend(), 0.1))
    assert (took, type(error)) == (about(0.1), TimeoutError)
    await asyncio.sleep(1)
    await hold.release()
    assert not any(fleet.having(hold)) and not world.stray_errors


@simulated
async def test_a_renewal_needs_a_majority_of_ayes_and_waits_for_it(world):
    fleet = Fleet(world)
    hold = await fleet.lock().acquire()
    await asyncio.sleep(0.01)
    fleet.servers[0].admin.delete("job")
    with fleet.servers[1].paused():
        took, error = await timed(hold.extend(60))
        assert 1.5 <= took < 2 and isinstance(error, LockUnavailableError) and "'job'" in str(error)
    assert hold.remaining < 30 and fleet.having(hold) == [False, True, True]


@simulated
async def test_a_renewal_counts_from_its_earliest_request(world):
    fleet = Fleet(world, 2)
    await fleet.warm_up()
    hold = await fleet.lock().acquire()
    fleet.proxies[0].reply_delay = 0.2
    world.after(0.1, fleet.proxies[0].cut)  # so that this one is sent again, later
    took, _ = await timed(hold.extend(100))
    assert hold.remaining + took == about(98.979)


@pytest.mark.parametrize(("gone", "error"), [(1, type(None)), (2, LockLostError)])
@simulated
async def test_a_release_needs_only_a_majority_of_answers(world, caplog, gone, error):
    fleet = Fleet(world)
    hold = await fleet.lock().acquire()
    await asyncio.sleep(0.01)
    for server in fleet.servers[:gone]:
        server.admin.delete("job")
    with fleet.servers[2].paused():
        took, outcome = await timed(hold.release())
    assert took < 0.03 and isinstance(outcome, error)
    assert not any("release failed" in message for message in caplog.messages)


@simulated
async def test_a_release_without_a_majority_warns_within_two_seconds(world, caplog):
    fleet = Fleet(world)
    hold = await fleet.lock().acquire()
    with fleet.servers[0].paused(), fleet.servers[1].paused():
        took, error = await timed(hold.release())
    assert took < 2 and error is None
    assert "release failed" in caplog.text
