"""Re-entry."""

import asyncio

import pytest

from aiolock import LockLostError, LockTimeoutError

from ..support.waiting import until, use
from .rig import soon


@pytest.fixture(autouse=True)
def only_reentrant_kinds(rig):
    rig.needs("reentrant")


async def count(lock):
    return (await lock.info()).holders[0].count


@pytest.mark.parametrize("same_object", [True, False])
async def test_a_task_reenters_inside_its_own_block(rig, same_object):
    lock = rig.lock(wait=0)
    async with lock as outer:
        await rig.until_held_everywhere()  # a server that is late with the grant misses the count
        async with lock if same_object else rig.lock(wait=0) as inner:
            assert inner is not outer
            assert (inner.fence, inner.owner) == (outer.fence, outer.owner)
            assert await count(lock) == 2
        assert await count(lock) == 1
        outer.check()
        assert await rig.rival().try_acquire() is None
    assert rig.leftovers() == []


async def test_reentry_does_not_queue_behind_waiters(rig):
    async with rig.lock() as outer:
        waiter = await rig.waiter(rig.rival())
        assert (await use(rig.lock(wait=0))).fence == outer.fence
        assert not waiter.done()
    await soon(waiter)


async def test_another_client_is_another_owner(rig):
    async with rig.lock():
        assert await rig.rival().try_acquire() is None


async def test_a_bare_acquire_is_not_reentered_by_default(rig):
    lock = rig.lock()
    await lock.acquire()
    assert await lock.try_acquire() is None


async def test_reentry_by_task_counts_bare_acquires(rig):
    lock = rig.lock(reentry="task", wait=0)
    holds = [await lock.acquire()]
    await rig.until_held_everywhere()
    holds += [await lock.acquire() for _ in range(2)]
    assert len({hold.fence for hold in holds}) == 1
    for left in (3, 2, 1):
        assert await count(lock) == left
        await lock.release()
    assert rig.leftovers() == []


async def test_the_name_stays_held_until_the_last_entry_ends_in_any_order(rig):
    lock = rig.lock(wait=0)
    async with lock:
        inner = await lock.acquire()
    assert await rig.rival().try_acquire() is None
    await inner.release()
    assert rig.leftovers() == []


@pytest.mark.parametrize("reentry", ["nested", "task"])
async def test_a_child_task_is_another_owner(rig, reentry):
    lock = rig.lock(reentry=reentry, wait=0)
    async with lock:
        with pytest.raises(LockTimeoutError):
            await rig.spawn(use(lock))
        # gather() runs each acquire in a task of its own, so they can't all get in as the caller.
        assert await asyncio.gather(lock.try_acquire(), lock.try_acquire()) == [None, None]


async def test_waiting_for_the_spawning_task_warns_once(rig, warnings_logged):
    rig.needs("asynchronous")
    async with rig.lock():
        children = [await rig.waiter(rig.lock()) for _ in range(3)]
    await soon(asyncio.gather(*children))
    [warning] = warnings_logged()
    assert rig.name in warning and "deadlock" in warning


async def test_waiting_for_oneself_warns_once(rig, warnings_logged):
    lock = rig.lock()
    await lock.acquire()
    assert await lock.try_acquire(wait=0.2) is None
    [warning] = warnings_logged()
    assert "deadlock" in warning


async def test_waiting_for_a_sibling_does_not_warn(rig, warnings_logged):
    lock = rig.lock()
    await rig.holder(lock)
    rig.spawn(use(lock))
    await rig.until_waiting(1)
    assert warnings_logged() == []


async def test_reentry_refreshes_the_lease_with_the_outer_options(rig):
    async with rig.lock(lease=30, renew=False) as outer:
        await until(lambda: rig.ttl() < 29.9)
        asked = asyncio.get_running_loop().time()
        async with rig.lock(lease=600):
            ttl = rig.ttl()
            assert 30 - (asyncio.get_running_loop().time() - asked) - 0.002 <= ttl <= 30
            assert outer.remaining <= 30


@pytest.mark.parametrize("known", [True, False], ids=["known loss", "loss not yet noticed"])
async def test_reentering_a_lost_hold_raises_and_retakes_nothing(rig, known):
    lock = rig.lock(cancel_on_loss=False)
    with pytest.raises(LockLostError):
        async with lock as outer:
            rig.delete_key()
            if known:
                with pytest.raises(LockLostError):
                    await outer.extend()
            with pytest.raises(LockLostError):
                async with lock:
                    pytest.fail("the body ran")
            assert outer.lost and rig.ttl() == 0
    assert (await use(rig.lock(wait=0))).fence > outer.fence


async def test_a_loss_leaves_nested_blocks_as_one_plain_error(rig):
    rig.needs("interruptible")
    lock = rig.lock(lease=1)
    with pytest.raises(LockLostError):
        async with lock as outer, lock as inner:
            rig.delete_key()
            await asyncio.sleep(10)
            pytest.fail("the body was not interrupted")
    assert outer.lost and inner.lost
    assert asyncio.current_task().cancelling() == 0
