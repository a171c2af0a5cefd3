"""Waiting is pushed, and first come, first served."""

import asyncio
from datetime import timedelta
from functools import partial

import pytest

from aiolock import LockTimeoutError

from ..support.waiting import now, use
from .rig import BRIEF, soon
from .virtual import sleeps

pytestmark = pytest.mark.usefixtures("no_timer", "quick_sweeps")


async def test_a_release_wakes_a_waiter(rig):
    async with rig.rival() as first:
        waiter = await rig.waiter(rig.lock())
    assert (await soon(waiter)).fence > first.fence
    await rig.until_clean()


async def test_a_release_is_noticed_at_any_moment_of_starting_to_wait(rig):
    for ticks in range(0, 60, 3):
        async with rig.rival() as first:
            waiter = rig.spawn(use(rig.lock()))
            for _ in range(ticks):
                await asyncio.sleep(0)
        assert (await soon(waiter)).fence > first.fence


async def test_waiters_enter_in_the_order_in_which_they_came(rig):
    rig.needs("fair")
    order = []
    locks = [rig.lock(), rig.rival(), rig.rival(), rig.lock(), rig.lock(), rig.rival()]
    async with rig.lock():
        waiters = [await rig.waiter(lock, partial(order.append, place)) for place, lock in enumerate(locks)]
    await soon(asyncio.gather(*waiters))
    assert order == list(range(6))


async def test_a_holder_that_comes_straight_back_goes_behind_the_waiter(rig):
    rig.needs("fair")
    lock = rig.lock()
    async with lock:
        waiter = await rig.waiter(rig.rival())
    again = await use(lock)
    assert (await waiter).fence < again.fence


@sleeps
async def test_a_waiter_enters_when_the_holders_lease_ends(rig):
    hold = await rig.rival(lease=BRIEF, renew=False).acquire()
    await soon(use(rig.lock()))
    assert hold.lost


@sleeps
async def test_a_waiter_learns_that_the_next_holder_has_a_shorter_lease(rig):
    rig.needs("fair")
    lock = rig.lock()
    async with lock:
        short = rig.spawn(rig.rival(lease=BRIEF, renew=False).acquire())
        await rig.until_waiting(1)
        waiter = await rig.waiter(lock)
    await soon(waiter)
    assert short.result().lost


async def test_a_waiter_that_gives_up_leaves_the_queue(rig):
    lock = rig.lock()
    async with rig.rival():
        patient = await rig.waiter(lock)
        started = now()
        assert await lock.try_acquire(wait=timedelta(milliseconds=100)) is None
        assert now() - started >= 0.1
        assert await lock.try_acquire() is None
        assert await rig.waiting() == 1
    await soon(patient)
    await rig.until_clean()


async def test_the_wait_of_a_call_overrides_the_locks(rig):
    async with rig.rival():
        with pytest.raises(LockTimeoutError):
            await soon(rig.lock(wait=600).acquire(wait=0))
        assert await soon(rig.lock(wait=600).try_acquire()) is None
        waiter = rig.spawn(rig.lock(wait=0).acquire(wait=None))
        await rig.until_waiting(1)
    await (await soon(waiter)).release()


async def test_a_force_release_wakes_a_waiter(rig):
    hold = await rig.rival().acquire()
    waiter = await rig.waiter(rig.lock())
    assert await rig.lock().force_release()
    assert (await soon(waiter)).fence > hold.fence


async def test_a_waiter_rides_out_lost_connections(rig):
    async with rig.rival() as first:
        waiter = await rig.waiter(rig.lock())
        rig.cut_connections()
    assert (await soon(waiter)).fence > first.fence
    await rig.until_clean()
