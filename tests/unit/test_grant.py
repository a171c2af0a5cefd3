"""Renewal, loss and release, as a holder sees them."""

import asyncio
import gc
import logging
import weakref
from unittest.mock import Mock, call

import pytest

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, LockLostError
from aiolock._core.runtime import current_runtime

from ..support.clocks import about, timed
from ..verification.simulator import simulated

GONE = "lock 'job' was lost: Redis no longer has it (force release, eviction, failover or restart)"
MUTEX = {"aiolock.mode": "mutex"}


@pytest.fixture
def telemetry(monkeypatch):
    monkeypatch.setattr("aiolock._core.grant.telemetry", recorder := Mock())
    monkeypatch.setattr("aiolock._core.grant.meters", lambda: True)
    recorder.holding = lambda labels, change: None  # tests/features/test_telemetry.py checks that it adds up
    return recorder


def change_master():
    """What a Sentinel's announcement does. The simulator has no Sentinel."""
    for session in current_runtime().connections.open:
        session.follow_master()


@simulated
async def test_it_renews_once_every_third_of_a_lease_from_the_request(server, proxy, flaky, telemetry):
    async with AsyncRedisLock(flaky, "job", lease=3) as hold:
        await asyncio.sleep(1.5)
        proxy.reply_delay, before = 0.2, server.scripts_run()
        await asyncio.sleep(3)
        assert server.scripts_run() == before + 3
        assert (hold.remaining, server.admin.pttl("job") / 1000) == about((2.449, 2.5))
    assert not server.admin.exists("job")
    assert telemetry.mock_calls == [call.released(MUTEX, about(4.5))]


@simulated
async def test_each_hold_has_its_own_fence_and_renewals(server, client):
    locks = [AsyncRedisLock(client, name, lease=3) for name in "ab"]
    holds = [await lock.acquire() for lock in locks]
    await asyncio.sleep(4)
    for lock, hold in zip(locks, holds, strict=True):
        assert [holder.fence for holder in (await lock.info()).holders] == [hold.fence]


@simulated
async def test_a_vanished_key_interrupts_the_body_at_the_next_renewal(server, client, caplog, telemetry):
    async def work():
        async with AsyncRedisLock(client, "job", lease=3):
            server.admin.delete("job")
            await asyncio.sleep(10)

    took, error = await timed(work())
    assert (took, type(error), str(error)) == (about(0.22), LockLostError, GONE)  # it asks as it starts to listen
    assert caplog.messages == [GONE]
    assert telemetry.mock_calls == [call.lost(MUTEX), call.released(MUTEX, about(0.22))]


@pytest.mark.parametrize(
    ("options", "seconds", "why"), [({"renew": False}, 2.949, "fixed lease"), ({"max_hold": 4}, 3.975, "max_hold")]
)
@simulated
async def test_a_limited_hold_ends_just_before_its_key(server, client, options, seconds, why):
    hold = await AsyncRedisLock(client, "job", lease=3, **options).acquire()
    took, _ = await timed(hold.wait_lost())
    assert took == pytest.approx(seconds, abs=0.03)
    assert 0 < server.admin.pttl("job") < 55
    with pytest.raises(LockLostError, match=why):
        await hold.release()


@simulated
async def test_failed_renewals_are_retried_until_the_deadline(server, client, caplog, telemetry):
    caplog.set_level(logging.INFO, "aiolock")
    hold = await AsyncRedisLock(client, "job", lease=3).acquire()
    server.kill()
    took, _ = await timed(hold.wait_lost())
    assert took == about(2.949)
    retried, lost = caplog.messages
    assert retried.startswith("renewal failed and will be retried: Redis is unavailable for lock 'job'")
    assert "could not be renewed in time" in lost and "Connection refused" in lost and "unavailable" not in lost
    assert 3 <= len(telemetry.renewal_failed.mock_calls) <= 8  # from 1 s on, backing off
    assert telemetry.renewal_failed.mock_calls[0] == call(MUTEX)


@simulated
async def test_an_inner_exit_is_not_taken_for_a_renewal_that_worked(server, client):
    lock = AsyncRedisLock(client, "job", lease=3, reentry="task")
    outer, inner = await lock.acquire(), await lock.acquire()
    data = server.snapshot()
    server.kill()
    await asyncio.sleep(1.05)
    server.start(data)
    await inner.release()
    with server.paused():
        await outer.wait_lost()
    with pytest.raises(LockLostError, match="could not be renewed in time"):
        outer.check()


@simulated
async def test_an_extension_moves_a_fixed_deadline(client):
    hold = await AsyncRedisLock(client, "job", lease=3, renew=False).acquire()
    await hold.extend(10)
    took, _ = await timed(hold.wait_lost())
    assert took == about(9.879)


@simulated
async def test_a_cancelled_extension_counts_once_it_is_answered(server, client):
    hold = await AsyncRedisLock(client, "job", lease=3).acquire()
    with server.paused():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hold.extend(10), 0.1)
        assert hold.remaining == about(2.849)
    await asyncio.sleep(0.1)
    assert hold.remaining == about(9.679)


@simulated
async def test_an_answer_after_the_deadline_does_not_change_the_reason(server, proxy, flaky, process):
    hold = await AsyncRedisLock(flaky, "job", lease=1, renew=False).acquire()
    server.admin.delete("job")
    proxy.reply_delay = 0.1
    process.loop.call_later(0.05, process.block, 1)
    with pytest.raises(LockLostError, match="fixed lease ran out"):
        await hold.extend()


@simulated
async def test_an_answer_after_the_release_reports_no_loss(server, proxy, flaky, caplog):
    hold = await AsyncRedisLock(flaky, "job", lease=3).acquire()
    proxy.reply_delay = 0.2
    await asyncio.sleep(1.1)
    await hold.release()
    await asyncio.sleep(4)
    assert (hold.lost, caplog.messages) == (False, [])


@simulated
async def test_an_inner_exit_lowers_the_count_and_extends_nothing(server, client):
    lock = AsyncRedisLock(client, "job", lease=3, renew=False)
    async with lock as hold:
        async with lock:
            assert server.admin.hget("job", hold.owner) == "2"
            await asyncio.sleep(2.5)
        assert server.admin.hget("job", hold.owner) == "1"
        assert (hold.remaining, server.admin.pttl("job") / 1000) == about((0.449, 0.5))


@simulated
async def test_exits_wait_for_a_stalled_server_for_under_two_seconds(server, client, telemetry):
    lock = AsyncRedisLock(client, "job", reentry="task")
    holds = [await lock.acquire(), await lock.acquire()]
    with server.paused():
        for hold in holds:
            took, error = await timed(hold.release())
            assert 1.5 <= took < 2 and error is None
    telemetry.renewal_failed.assert_not_called()


@simulated
async def test_exits_after_a_blocked_loop_report_the_loss_and_do_not_wait(server, client, process, caplog):
    lock = AsyncRedisLock(client, "job", lease=1, reentry="task")
    holds = [await lock.acquire(), await lock.acquire()]
    process.block(1)
    with server.paused():
        for hold in holds:
            took, error = await timed(hold.release())
            assert (took, type(error)) == (0, LockLostError)
            assert len(caplog.messages) == 1 and "event loop was blocked" in caplog.messages[0]


@pytest.mark.parametrize("failure", [KeyError(), asyncio.CancelledError()], ids=["raised", "cancelled"])
@simulated
async def test_an_owner_that_fails_gets_one_warning_and_its_leases_run_out(server, client, caplog, failure):
    holds = []

    async def work():
        holds.append(await AsyncRedisMultiLock(client, ["a", "b"], lease=3).acquire())
        raise failure

    await asyncio.wait([asyncio.create_task(work(), name="worker")])
    took, _ = await timed(holds[0].wait_lost())
    assert took == about(2.949)
    await asyncio.sleep(0.06)
    assert not server.admin.exists("a", "b")
    [record] = caplog.records
    assert record.message == "task 'worker' ended without releasing lock 'a'; its lease will run out"
    assert (record.exc_info and record.exc_info[1]) is (failure if isinstance(failure, KeyError) else None)


@simulated
async def test_a_multilock_that_lost_a_name_stops_renewing_the_others(server, client, caplog, telemetry):
    await AsyncRedisMultiLock(client, ["job", "other"], lease=3).acquire()
    server.admin.delete("job")
    await asyncio.sleep(4.1)
    assert not server.admin.exists("other")
    assert (caplog.messages, telemetry.mock_calls) == ([GONE], [call.lost(MUTEX)])


@pytest.mark.parametrize("lost", [False, True], ids=["released", "lost"])
@simulated
async def test_a_hold_that_has_ended_is_not_kept_in_memory(server, client, lost):
    hold = await AsyncRedisLock(client, "job").acquire()
    if lost:
        server.admin.delete("job")
    await timed(hold.extend() if lost else hold.release())
    reference = weakref.ref(hold._state.grants[0])
    del hold
    await asyncio.sleep(1)
    gc.collect()
    assert reference() is None


@simulated
async def test_a_new_master_is_told_of_an_extension_that_it_missed(server, client):
    hold = await AsyncRedisLock(client, "job", lease=3, renew=False).acquire()
    await hold.extend(10)
    server.admin.pexpire("job", 1000)
    change_master()
    await asyncio.sleep(0.01)
    assert (hold.remaining, server.admin.pttl("job") / 1000) == about((9.869, 9.968))
    assert server.admin.hget("job", hold.owner) == "1"
    await asyncio.sleep(0.3)  # it asks as it starts to listen
    before = server.scripts_run()
    await asyncio.sleep(0.9)
    assert server.scripts_run() == before


@simulated
async def test_a_new_master_is_asked_until_it_answers(server, client, telemetry):
    hold = await AsyncRedisLock(client, "job", renew=False).acquire()
    server.kill()
    change_master()
    await asyncio.sleep(0.9)
    server.start()
    took, _ = await timed(hold.wait_lost())
    assert took < 0.26
    assert telemetry.mock_calls == [call.lost(MUTEX)]
