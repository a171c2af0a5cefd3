"""One holder."""

import asyncio
from math import inf, nan

import pytest

from aiolock import LockLostError, LockTimeoutError

from ..support.waiting import now, until
from .rig import BRIEF, soon
from .virtual import sleeps


async def test_tasks_of_two_clients_never_overlap(rig):
    total = 0

    async def add(lock):
        nonlocal total
        for _ in range(5):
            async with lock:
                seen = total
                await asyncio.sleep(0.001)
                total = seen + 1

    shared = rig.lock()
    await asyncio.gather(*map(add, [shared, shared, shared, rig.lock(), rig.rival(), rig.rival()]))
    assert total == 30


async def test_one_of_many_simultaneous_tries_wins(rig):
    tries = await asyncio.gather(*(rig.lock().try_acquire() for _ in range(10)))
    assert sum(hold is not None for hold in tries) == 1


async def test_a_name_is_busy_until_it_is_released(rig):
    async with rig.lock():
        assert await rig.rival().try_acquire() is None
    hold = await rig.rival().try_acquire()
    await hold.release()
    assert rig.leftovers() == []


async def test_names_are_independent(rig):
    async with rig.rival(), rig.unrelated(wait=0) as hold:
        assert hold.name != rig.name


@pytest.mark.parametrize("wait", [0, 0.1])
@sleeps
async def test_a_busy_lock_raises_and_skips_the_body(rig, wait):
    """redis-py 621"""
    async with rig.rival():
        started = now()
        with pytest.raises(LockTimeoutError):
            async with rig.lock(wait=wait):
                pytest.fail("the body ran")
        assert now() - started >= wait


@sleeps
async def test_a_late_exit_spares_its_successor_on_a_shared_object(rig):
    """aioredis 1076"""
    lock = rig.lock(lease=1, renew=False, cancel_on_loss=False)
    inside = set()

    async def follow():
        async with lock as hold:
            assert first.lost and not inside
            inside.add(hold)
            if not successor.done():
                successor.set_result(hold)
                await late_one_left.wait()
            assert await lock.owned()
            inside.remove(hold)

    successor = asyncio.get_running_loop().create_future()
    late_one_left = asyncio.Event()
    with pytest.raises(LockLostError):
        async with lock as first:
            followers = [rig.spawn(follow()) for _ in range(19)]
            await soon(successor)
    assert [holder.owner for holder in (await lock.info()).holders] == [successor.result().owner]
    late_one_left.set()
    await soon(asyncio.gather(*followers))


@sleeps
async def test_a_hold_ends_before_its_key_does(rig):
    hold = await rig.lock(lease=BRIEF, renew=False).acquire()
    ttl = rig.ttl()
    assert hold.remaining <= ttl
    await until(rig.rival().try_acquire)
    assert hold.lost


@pytest.mark.parametrize("lease", [0.25, 1.1])
async def test_a_lease_keeps_its_milliseconds(rig, lease):
    """python-redis-lock 113"""
    started = now()
    await rig.lock(lease=lease, renew=False).acquire()
    ttl = rig.ttl()
    assert lease - (now() - started) - 0.002 <= ttl <= lease + 0.001


@pytest.mark.parametrize("lease", [0.0001, 0, -1, nan, inf])
async def test_a_bad_lease_is_refused_before_any_write(rig, lease):
    """python-redis-lock 113"""
    with pytest.raises(ValueError, match="lease"):
        rig.lock(lease=lease)
    async with rig.lock() as hold:
        with pytest.raises(ValueError, match="lease"):
            await hold.extend(lease)
        assert 20 < rig.ttl() <= 30
