"""Whose hold it is."""

import asyncio

import pytest

from aiolock import LockLostError, LockNotHeldError

from ..support.waiting import cancel, until, use
from .rig import forever, soon
from .virtual import sleeps


async def test_release_without_a_hold_raises(rig):
    lock = rig.lock()
    with pytest.raises(LockNotHeldError):
        await lock.release()
    await lock.acquire()
    await lock.release()
    with pytest.raises(LockNotHeldError):
        await lock.release()


async def test_a_lock_object_releases_only_the_calling_tasks_hold(rig):
    lock = rig.lock()
    _, hold = await rig.holder(lock)
    with pytest.raises(LockNotHeldError):
        await lock.release()
    await hold.extend()


async def test_a_lock_object_releases_only_what_was_taken_through_it(rig):
    async with rig.lock():
        with pytest.raises(LockNotHeldError):
            await rig.lock().release()


async def test_release_takes_the_newest_hold(rig):
    rig.needs("reentrant")
    lock = rig.lock()
    async with lock as outer:
        inner = await lock.acquire()
        await lock.release()
        assert inner.remaining == 0 < outer.remaining


async def test_acquire_and_release_belong_to_the_task_that_calls_them(rig):
    rig.needs("asynchronous")
    lock = rig.lock()
    await soon(lock.acquire())
    assert await lock.owned()
    await soon(lock.release())
    assert rig.leftovers() == []


async def test_any_task_may_release_a_hold_once(rig):
    lock = rig.lock()
    hold = await lock.acquire()
    outcomes = await asyncio.gather(hold.release(), hold.release(), return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} == {type(None), LockNotHeldError}
    assert outcomes[0] is None or not rig.asynchronous  # threads race
    assert rig.leftovers() == []
    with pytest.raises(LockNotHeldError):
        await lock.release()


async def test_a_released_hold_is_spent_but_not_lost(rig):
    hold = await use(rig.lock())
    assert not hold.lost and hold.remaining == 0
    with pytest.raises(LockLostError, match="released"):
        hold.check()
    with pytest.raises(LockNotHeldError):
        await hold.extend()
    with pytest.raises(LockNotHeldError):
        await use(hold)
    assert rig.leftovers() == []


async def test_a_body_may_release_early_without_harming_the_next_holder(rig):
    async with rig.lock() as hold:
        await hold.release()
        successor = await rig.rival().acquire(wait=0)
    await successor.extend()


async def test_entering_a_hold_makes_the_task_its_owner(rig):
    lock = rig.lock()
    hold = await lock.try_acquire()
    worker, entered = await rig.holder(hold)
    assert entered is hold
    assert not await lock.owned()
    with pytest.raises(LockNotHeldError):
        await lock.release()
    await cancel(worker)
    assert rig.leftovers() == []


async def test_a_dispatcher_lets_in_one_worker_at_a_time(rig):
    lock = rig.lock()
    events = []

    async def work(hold):
        async with hold:
            events.append("in")
            await asyncio.sleep(0.01)
            events.append("out")

    workers = [rig.spawn(work(await lock.acquire())) for _ in range(3)]
    await asyncio.gather(*workers)
    assert events == ["in", "out"] * 3


@pytest.mark.parametrize("ending", ["raises", "is cancelled"])
@sleeps
async def test_an_owner_that_fails_without_releasing_loses_the_lock(rig, warnings_logged, ending):
    """Redisson 3521"""
    holds = []

    async def careless():
        holds.append(await rig.lock(lease=1).acquire())
        if ending == "raises":
            raise ValueError
        asyncio.current_task().cancel()
        await forever()

    await asyncio.gather(rig.spawn(careless(), name="careless"), return_exceptions=True)
    await rig.until_held_everywhere()
    ttls = []

    def expired():
        ttls.append(rig.ttl())
        return not ttls[-1]

    await until(expired, 10)
    assert ttls == sorted(ttls, reverse=True), "it was renewed"
    [warning] = await until(warnings_logged, 1)
    assert "careless" in warning and rig.name in warning
    assert holds[0].lost
    await use(rig.rival(wait=5))
