"""What keeps a hold alive, and for how long."""

import asyncio
from datetime import timedelta

import pytest

from aiolock import LockLostError

from ..support.waiting import now, until, use
from .rig import BRIEF, SOON, soon
from .virtual import sleeps


async def renewal(rig):
    """Return when the key's TTL has gone up."""
    ttls = [rig.ttl()]

    def rose():
        ttls.append(rig.ttl())
        return ttls[-1] > ttls[-2]

    await until(rose, SOON)


@sleeps
async def test_a_hold_outlives_its_lease_and_the_task_that_returned_it(rig, warnings_logged):
    async def take():
        return await rig.lock(lease=1).acquire()

    hold = await rig.spawn(take())
    assert await rig.rival().try_acquire(wait=1.3) is None
    assert 0 < hold.remaining <= 1
    await hold.release()
    assert warnings_logged() == []


@sleeps
async def test_renewal_stops_at_release(rig):
    async with rig.lock(lease=1):
        await rig.until_held_everywhere()
    await rig.until_clean()
    before = rig.scripts_run()
    await asyncio.sleep(0.45)
    assert rig.scripts_run() <= before  # a Sentinel's INFO can lower the count


async def test_a_flushed_script_cache_and_lost_connections_go_unnoticed(rig, warnings_logged):
    """redlock-rb 148"""
    await use(rig.lock())
    rig.flush_scripts()
    async with rig.lock(lease=1) as hold:
        await hold.extend()
        for disturb in (rig.flush_scripts, rig.cut_connections):
            disturb()
            await renewal(rig)
        await use(rig.unrelated())
        rig.flush_scripts()
    assert rig.leftovers() == warnings_logged() == []


@sleeps
async def test_extend_sets_a_floor_that_nothing_lowers(rig):
    async with rig.lock(lease=1) as hold:
        await hold.extend(timedelta(minutes=1))
        assert 50 < hold.remaining <= 60
        await hold.extend(2)
        await hold.extend()
        await asyncio.sleep(0.4)  # the watchdog's turn
        assert 50 < rig.ttl() <= 60
        assert hold.remaining > 50


@sleeps
async def test_extend_keeps_a_fixed_lease_alive(rig):
    async with rig.lock(lease=1, renew=False) as hold:
        await hold.extend(30)
        assert await rig.rival().try_acquire(wait=1.1) is None
        assert not hold.lost


@sleeps
async def test_max_hold_ends_a_hold_and_caps_its_ttl(rig):
    rig.needs("interruptible")
    started = now()
    with pytest.raises(LockLostError, match="max_hold"):
        async with rig.lock(max_hold=BRIEF) as hold:
            assert rig.ttl() <= BRIEF
            await hold.extend(60)
            assert rig.ttl() <= BRIEF + (now() - started)
            await asyncio.sleep(SOON)
            pytest.fail("the body was not interrupted")
    assert now() - started > BRIEF * 0.9
    await soon(use(rig.rival()))


@sleeps
async def test_max_hold_ends_a_hold_that_is_being_renewed(rig):
    started = now()
    hold = await rig.lock(lease=1, max_hold=1.2).acquire()
    await soon(hold.wait_lost())
    assert now() - started > 1.1
    with pytest.raises(LockLostError, match="max_hold"):
        hold.check()
