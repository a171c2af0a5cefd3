"""Cancellation goes on, and leaves nothing behind."""

import asyncio

import anyio
import pytest

from ..support.waiting import cancel, use
from .rig import forever, soon

pytestmark = pytest.mark.usefixtures("no_timer", "quick_sweeps")


async def stay(lock):
    async with lock:
        await forever()


async def test_a_cancelled_body_releases(rig):
    holder, hold = await rig.holder(rig.lock())
    await cancel(holder)
    assert not hold.lost
    assert rig.leftovers() == []


async def test_a_cancelled_waiter_leaves_the_queue(rig):
    rig.needs("interruptible")
    async with rig.rival():
        first, second = [await rig.waiter(rig.lock()) for _ in range(2)]
        await cancel(first)
        assert await rig.waiting() == 1
    await soon(second)
    await rig.until_clean()


async def test_a_waiter_cancelled_at_its_turn_passes_it_on(rig):
    rig.needs("interruptible")
    lock = rig.lock()
    for ticks in range(0, 20, 2):
        hold = await rig.rival().acquire()
        first = rig.spawn(stay(lock))
        await rig.until_waiting(1)
        second = await rig.waiter(rig.rival())
        release = rig.spawn(hold.release())
        for _ in range(ticks):
            await asyncio.sleep(0)
        await cancel(first)
        await soon(asyncio.gather(release, second))
    await rig.until_clean()


@pytest.mark.parametrize("repeatedly", [False, True], ids=["once", "repeatedly"])
async def test_a_cancellation_at_any_tick_goes_on_and_leaves_nothing(rig, repeatedly):
    rig.needs("interruptible")
    passed = []

    async def pass_through():
        async with rig.lock():
            await asyncio.sleep(0)
        passed.append(True)
        await forever()

    ticks = 0
    while not passed:
        task = rig.spawn(pass_through())
        for _ in range(ticks):
            rig.ttl()  # a round trip, so that Redis keeps pace with the ticks
            await asyncio.sleep(0)
        while task.cancel() and repeatedly:
            await asyncio.sleep(0)
        await asyncio.wait([task], timeout=10)
        assert task.cancelled()
        await rig.until_clean()
        ticks += 1


async def test_an_acquire_cancelled_before_its_reply_is_undone(rig):
    """Redisson 2714"""
    rig.needs("interruptible")
    entered = []
    await use(rig.lock())
    with rig.paused():
        task = rig.spawn(use(rig.lock(), lambda: entered.append(True)))
        await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.sleep(0.02)
    await asyncio.wait([task])
    assert task.cancelled() and not entered
    await rig.until_clean()


async def by_timeout(lock):
    with pytest.raises(TimeoutError) as caught:
        async with asyncio.timeout(0.05):
            await stay(lock)
    assert caught.type is TimeoutError


async def by_task_group(lock):
    with pytest.raises(ExceptionGroup) as caught:
        async with asyncio.TaskGroup() as group:
            group.create_task(stay(lock))
            await asyncio.sleep(0.05)
            raise ValueError
    assert [type(error) for error in caught.value.exceptions] == [ValueError]


async def by_anyio_scope(lock):
    with anyio.move_on_after(0.05) as scope:
        await stay(lock)
    assert scope.cancelled_caught


@pytest.mark.parametrize("interrupt", [by_timeout, by_task_group, by_anyio_scope])
async def test_a_scope_ends_a_body_and_a_wait(rig, interrupt):
    rig.needs("interruptible")
    await soon(interrupt(rig.lock()))
    async with rig.rival(wait=0):
        await soon(interrupt(rig.lock()))
        assert await rig.waiting() == 0
    await rig.until_clean()


async def test_a_cancelled_reentry_leaves_the_outer_hold(rig):
    rig.needs("interruptible")
    rig.needs("reentrant")
    lock = rig.lock()
    async with lock as outer:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await stay(lock)
        outer.check()
        assert (await lock.info()).holders[0].count == 1
    assert rig.leftovers() == []


async def test_waiting_works_after_cancellations_during_subscribe_and_unsubscribe(rig):
    """Redisson 4064"""
    rig.needs("interruptible")
    lock = rig.lock()
    async with rig.rival():
        for ticks in range(40):
            task = rig.spawn(use(lock))
            for _ in range(ticks):
                await asyncio.sleep(0)
            await cancel(task)
        waiter = await rig.waiter(lock)
    await soon(waiter)
    await rig.until_clean()
