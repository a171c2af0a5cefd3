"""Scripts may run twice or late, and nothing hangs."""

import asyncio

import pytest

from aiolock import LockUnavailableError

from ..support.clocks import slack
from ..support.waiting import cancel, now, use
from .rig import soon
from .virtual import sleeps


@pytest.mark.parametrize("method", ["acquire", "try_acquire", "locked", "owned", "info", "force_release"])
async def test_a_refused_connection_is_unavailable_never_busy(rig, method):
    with pytest.raises(LockUnavailableError) as caught:
        await soon(getattr(rig.unreachable(wait=600), method)())
    assert caught.value.__cause__ is not None


@sleeps
async def test_nothing_hangs_on_a_stalled_server_and_late_scripts_leave_nothing(rig, quick_sweeps, warnings_logged):
    """Each of these takes most of 2 s, so they share one stall."""

    async def unavailable(call):
        with pytest.raises(LockUnavailableError):
            await call

    hold = await rig.lock().acquire()
    waiter = await rig.waiter(rig.rival())
    with rig.paused():
        started = now()
        calls = [rig.lock().acquire(wait=0.1), rig.unrelated().try_acquire()]
        await soon(asyncio.gather(*map(unavailable, calls), hold.release(), cancel(waiter)))
        assert now() - started < 0.1 + 2 + slack()
    assert not hold.lost
    assert any("release failed" in warning for warning in warnings_logged())
    await rig.until_clean()


async def test_a_connection_cut_at_any_tick_yields_no_false_busy_or_loss(rig):
    await use(rig.lock())
    ticks, cut_in_time = 0, True
    while cut_in_time:
        task = rig.spawn(use(rig.lock(wait=0)))
        for _ in range(ticks):
            rig.ttl()  # a round trip, so that Redis keeps pace with the ticks
            await asyncio.sleep(0)
        cut_in_time = not task.done()
        rig.cut_connections()
        assert not (await soon(task)).lost
        assert await rig.lock().info() is None
        ticks += 1


async def test_scripts_that_run_twice_yield_one_hold_and_no_false_loss(rig):
    lock = rig.lock(wait=0)
    await use(lock)
    hold = await rig.losing_reply(lock.acquire())
    [holder] = (await lock.info()).holders
    assert (holder.owner, holder.count, holder.fence) == (hold.owner, 1, hold.fence)
    await rig.losing_reply(hold.extend(60))
    assert 50 < rig.ttl() <= 60
    await rig.losing_reply(hold.release())
    assert not hold.lost and rig.leftovers() == []
