"""While a holder runs and can reach Redis, nobody enters until it has left or its deadline has passed."""

import asyncio

import pytest

from aiolock import LockLostError

from ..support.clocks import slack
from ..support.waiting import now, until, use
from .rig import soon
from .virtual import sleeps

LONGER_THAN_SILENCE = 1.0  # a listener that doesn't answer is passed after 0.75 s
MISHAPS = pytest.mark.parametrize("mishap", ["delete_key", "wipe"])


async def heedless(rig, lock):
    """Start a body that ignores a loss, and works until the event is set. Returns its task, its hold and that."""
    entered, done = asyncio.get_running_loop().create_future(), asyncio.Event()

    async def work():
        with pytest.raises(LockLostError):
            async with lock as hold:
                entered.set_result(hold)
                await done.wait()

    return rig.spawn(work()), await soon(entered), done


async def audible(rig, **options):
    worker = await heedless(rig, rig.lock(cancel_on_loss=False, **options))
    await rig.until_audible()
    return worker


@MISHAPS
@sleeps
async def test_the_next_enters_only_once_the_holder_has_left(rig, mishap):
    holder, hold, done = await audible(rig)
    getattr(rig, mishap)()
    successor = rig.spawn(use(rig.rival()))
    await until(lambda: hold.lost, 5)  # long before a renewal would tell it
    await asyncio.sleep(LONGER_THAN_SILENCE)
    assert not successor.done()
    assert await rig.rival().try_acquire() is None
    assert await rig.rival().locked()
    assert [each.owner for each in (await rig.rival().info()).holders] == [hold.owner]
    done.set()
    left = now()
    await soon(holder)
    assert (await soon(successor)).fence > hold.fence
    assert now() - left < 0.06 + slack()
    await rig.until_clean()


async def test_a_vanished_holder_is_told_and_waited_for(rig):
    holder, hold, done = await audible(rig)
    rig.wipe()
    assert await rig.rival().try_acquire() is None
    await until(lambda: hold.lost, 5)
    done.set()
    await soon(holder)
    await soon(use(rig.rival()))
    await rig.until_clean()


@sleeps
async def test_an_interrupted_body_finishes_its_clean_up_first(rig):
    rig.needs("interruptible")
    events = []

    async def work():
        with pytest.raises(LockLostError):
            async with rig.lock():
                try:
                    await asyncio.Event().wait()
                finally:
                    await asyncio.sleep(LONGER_THAN_SILENCE)
                    events.append("left")

    holder = rig.spawn(work())
    await rig.until_audible()
    rig.wipe()
    await soon(use(rig.rival(), lambda: events.append("entered")))
    await holder
    assert events == ["left", "entered"]


@sleeps
async def test_a_holder_that_never_leaves_is_waited_for_until_its_deadline(rig):
    holder, hold, done = await audible(rig, lease=3, renew=False)
    deadline = now() + hold.remaining
    rig.wipe()
    await soon(use(rig.rival()))
    assert deadline <= now() < deadline + 0.1 + slack()
    done.set()
    await holder


@sleeps
async def test_the_queue_keeps_its_order_through_a_flush(rig):
    rig.needs("fair")
    holder, hold, done = await audible(rig)
    order = []
    waiters = [await rig.waiter(rig.rival(), lambda place=place: order.append(place)) for place in range(3)]
    rig.wipe()
    waiters.append(rig.spawn(use(rig.lock(), lambda: order.append(3))))
    await rig.until_waiting(4)
    await until(lambda: hold.lost)
    done.set()
    await soon(asyncio.gather(holder, *waiters))
    assert order == [0, 1, 2, 3]


@pytest.mark.parametrize("how", ["lost", "check", "wait_lost"])
async def test_a_bare_hold_has_left_once_its_code_has_seen_the_loss(rig, how):
    hold = await rig.lock().acquire()
    await rig.until_audible()
    rig.wipe()
    successor = rig.spawn(use(rig.rival()))
    await until(lambda: hold.remaining == 0)
    assert await rig.rival().try_acquire() is None and not successor.done()
    if how == "lost":
        assert hold.lost
    elif how == "check":
        with pytest.raises(LockLostError):
            hold.check()
    else:
        await hold.wait_lost()
    await soon(successor)
    await rig.until_clean()


async def test_a_hold_that_nothing_can_release_delays_nobody(rig):
    rig.needs("asynchronous")  # the adapter for threads keeps every hold
    await rig.lock().acquire()
    await rig.until_audible()
    rig.wipe()
    await soon(use(rig.rival()))
    await rig.until_clean()


async def test_a_hold_that_only_its_lock_object_can_release_is_waited_for(rig):
    lock = rig.lock()
    await lock.acquire()
    await rig.until_audible()
    rig.wipe()
    assert await rig.rival().try_acquire() is None
    with pytest.raises(LockLostError):
        await lock.release()
    await soon(use(rig.rival()))


@pytest.mark.parametrize("known", [False, True])
async def test_a_task_never_waits_for_its_own_lost_hold(rig, known):
    hold = await rig.lock().acquire()
    await rig.until_audible()
    rig.wipe()
    if known:
        assert await rig.rival().try_acquire() is None
    async with rig.lock(wait=5) as again:
        assert again.fence > hold.fence and hold.lost


@pytest.mark.parametrize("asked", [False, True])
async def test_force_release_ends_the_wait_for_a_vanished_holder(rig, asked):
    holder, hold, done = await audible(rig)
    rig.wipe()
    if asked:
        assert await rig.rival().try_acquire() is None
    assert await rig.rival().force_release()
    await soon(use(rig.rival()))
    await until(lambda: hold.lost)
    done.set()
    await soon(holder)


@pytest.mark.parametrize("age", [0, 0.5])
@sleeps
async def test_after_a_force_release_the_name_is_free_once_the_holder_has_left(rig, age):
    holder, hold, done = await heedless(rig, rig.lock(cancel_on_loss=False))
    await asyncio.sleep(age)
    forced = now()
    assert await rig.rival().force_release()
    trying = rig.spawn(rig.rival().try_acquire())
    await until(lambda: hold.remaining == 0)
    assert now() - forced < max(0.25 - age, 0) + slack()
    assert not trying.done() or now() - forced >= 0.74
    done.set()
    left = now()
    await soon(holder)
    await (await soon(trying)).release()
    assert now() - left < 0.06 + slack()
    await rig.until_clean()


@sleeps
async def test_a_holder_that_ignores_a_force_release_has_only_a_moment(rig):
    holder, _, done = await audible(rig)
    forced = now()
    assert await rig.rival().force_release()
    successor = await rig.rival().try_acquire()
    if successor is None and now() - forced >= 1:  # the machine stalled until a try has no time to look again
        successor = await rig.rival().try_acquire()
    assert successor is not None and 0.74 <= now() - forced < 0.76 + slack()
    await successor.release()
    await soon(use(rig.rival(wait=0)))
    done.set()
    await soon(holder)
    await rig.until_clean()
