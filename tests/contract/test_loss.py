"""Loss is announced in time."""

import asyncio
import time

import pytest

from aiolock import LockLostError

from ..support.waiting import cancel, use
from .rig import BRIEF, SOON, soon
from .virtual import sleeps


async def lose(rig, hold):
    """Take the key away, and have the hold find out now. Call this from outside the body's task, or be cancelled."""
    rig.delete_key()
    with pytest.raises(LockLostError):
        await hold.extend()


@sleeps
async def test_a_vanished_key_interrupts_the_body_at_the_next_renewal(rig):
    rig.needs("interruptible")
    with pytest.raises(LockLostError, match="no longer has it") as caught:
        async with rig.lock(lease=1.5) as hold:
            rig.delete_key()
            await asyncio.sleep(SOON)
            pytest.fail("the body was not interrupted")
    assert caught.type is LockLostError and rig.name in str(caught.value)
    assert hold.lost and hold.remaining == 0
    assert asyncio.current_task().cancelling() == 0
    await rig.until_clean()


@sleeps
async def test_a_fixed_lease_interrupts_the_body(rig):
    rig.needs("interruptible")
    with pytest.raises(LockLostError, match="lease"):
        async with rig.lock(lease=BRIEF, renew=False):
            await asyncio.sleep(SOON)
            pytest.fail("the body was not interrupted")


@sleeps
async def test_a_silent_server_does_not_delay_the_news(rig):
    rig.needs("interruptible")
    holder, hold = await rig.holder(rig.lock(lease=BRIEF))
    with rig.paused(), pytest.raises(LockLostError, match="renewed"):
        await soon(holder)
    assert hold.lost
    await rig.until_clean()


async def test_a_blocked_loop_finds_the_loss_on_resuming_and_retakes_nothing(rig):
    """python-redis-lock 85"""
    rig.needs("interruptible")
    with pytest.raises(LockLostError):
        async with rig.lock(lease=BRIEF) as hold:
            successor = rig.acquire_in_another_loop()
            assert hold.lost, "before the loop has run again"
            time.sleep(BRIEF)
            await asyncio.sleep(SOON)
            pytest.fail("the body was not interrupted")
    assert [holder.owner for holder in (await rig.lock().info()).holders] == [successor.owner]


async def test_exit_reports_a_loss_that_nothing_had_noticed(rig):
    with pytest.raises(LockLostError):
        async with rig.lock() as hold:
            rig.delete_key()
            successor = await rig.rival().acquire(wait=0)
    assert hold.lost
    await successor.extend()


async def test_exit_reports_a_loss_whose_cancellation_the_body_swallowed(rig):
    rig.needs("interruptible")
    with pytest.raises(LockLostError):
        async with rig.lock() as hold:
            rig.spawn(lose(rig, hold))
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(SOON)
            await asyncio.sleep(0.02)  # there is no second cancel
    assert asyncio.current_task().cancelling() == 0


async def test_without_cancel_on_loss_the_body_runs_to_its_end(rig):
    finished = False
    with pytest.raises(LockLostError):
        async with rig.lock(cancel_on_loss=False) as hold:
            await lose(rig, hold)
            await asyncio.sleep(0.02)
            finished = True
    assert finished


async def test_after_a_bare_acquire_nobody_is_cancelled_and_release_raises(rig):
    lock = rig.lock()
    hold = await lock.acquire()
    watcher = rig.spawn(hold.wait_lost())
    await asyncio.to_thread(hold.check)
    assert not watcher.done()
    await lose(rig, hold)
    await soon(watcher)
    await soon(hold.wait_lost())
    with pytest.raises(LockLostError):
        await asyncio.to_thread(hold.check)
    with pytest.raises(LockLostError):
        await hold.extend(60)
    assert rig.ttl() == 0
    with pytest.raises(LockLostError):
        await lock.release()
    assert not (await use(lock)).lost


async def test_a_lost_hold_cannot_be_entered(rig):
    hold = await rig.lock().acquire()
    await lose(rig, hold)
    with pytest.raises(LockLostError):
        async with hold:
            pytest.fail("the body ran")


@pytest.mark.parametrize("loss", ["none", "known", "found at exit"])
async def test_the_bodys_own_exception_comes_out_unchanged(rig, warnings_logged, loss):
    """coredis 370"""
    error = ValueError("the body's")
    with pytest.raises(ValueError) as caught:
        async with rig.lock(cancel_on_loss=False) as hold:
            if loss == "known":
                await lose(rig, hold)
            elif loss == "found at exit":
                rig.delete_key()
            raise error
    assert caught.value is error
    assert rig.losses_in(warnings_logged()) == (loss != "none")
    await rig.until_clean()


async def test_an_exception_raised_on_being_interrupted_comes_out_unchanged(rig):
    """coredis 370"""
    rig.needs("interruptible")
    with pytest.raises(ValueError, match="rollback"):
        async with rig.lock() as hold:
            rig.spawn(lose(rig, hold))
            try:
                await asyncio.sleep(SOON)
            except asyncio.CancelledError:
                raise ValueError("rollback") from None
    assert asyncio.current_task().cancelling() == 0


async def test_a_cancellation_from_outside_wins_over_a_loss(rig, warnings_logged):
    holder, _ = await rig.holder(rig.lock())
    rig.delete_key()
    await cancel(holder)
    assert rig.losses_in(warnings_logged()) == 1


async def test_a_timeout_that_fires_while_the_body_is_being_interrupted_wins(rig):
    rig.needs("interruptible")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, rig.lock() as hold:
            rig.spawn(lose(rig, hold))
            try:
                await asyncio.sleep(SOON)
            finally:
                timeout.reschedule(0)
                await asyncio.sleep(SOON)
    assert hold.lost and asyncio.current_task().cancelling() == 0
