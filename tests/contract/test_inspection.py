"""locked(), owned(), info() and force_release()."""

import asyncio
import dataclasses
import os
import socket
from datetime import UTC, datetime, timedelta

import pytest

from aiolock import LockLostError, LockTimeoutError

from ..support.waiting import use


async def test_a_free_name_shows_nothing_and_looking_writes_nothing(rig):
    lock = rig.lock()
    assert await lock.info() is None
    assert await lock.locked() is await lock.owned() is await lock.force_release() is False
    assert rig.leftovers() == []


async def test_a_second_client_sees_it_locked_but_not_owned(rig):
    """pottery 701"""
    async with rig.lock():
        assert await rig.rival().locked() is True
        assert await rig.rival().owned() is False
    assert await rig.rival().locked() is False


async def test_owned_goes_by_task_not_by_lock_object(rig):
    lock = rig.lock()

    async def ask():
        return await lock.owned()

    async with lock:
        assert await lock.owned() is await rig.lock().owned() is True
        assert await rig.spawn(ask()) is False
    assert await lock.owned() is False


async def test_locked_and_owned_ask_redis(rig):
    lock = rig.lock()
    await lock.acquire()
    rig.delete_key()
    assert not await lock.locked() and not await lock.owned()
    async with rig.rival():
        assert await lock.locked() and not await lock.owned()


async def test_info_describes_the_holder(rig):
    label = 'nightly "report" für 日本'
    asyncio.current_task().set_name("the holder")
    async with rig.lock(label=label, lease=60) as hold:
        info = await rig.rival().info()
    [holder] = info.holders
    assert (info.name, info.waiting) == (hold.name, 0) == (rig.name, 0)
    assert (holder.owner, holder.fence, holder.count) == (hold.owner, hold.fence, 1)
    assert (holder.host, holder.pid) == (socket.gethostname(), os.getpid())
    assert (holder.task, holder.label) == ("the holder", label)
    assert 50 < holder.remaining <= 60
    assert abs(datetime.now(UTC) - holder.acquired_at) < timedelta(seconds=10)
    for frozen, field in ((info, "waiting"), (holder, "count")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(frozen, field, 2)


async def test_a_timeout_says_who_holds_the_lock(rig):
    async with rig.rival(label="migration"):
        with pytest.raises(LockTimeoutError) as caught:
            await rig.lock().acquire(wait=0)
    assert isinstance(caught.value, TimeoutError)
    for detail in (rig.name, "migration", str(os.getpid())):
        assert detail in str(caught.value)


async def test_force_release_frees_the_name_and_the_holder_finds_out(rig):
    hold = await rig.lock().acquire()
    assert await rig.rival().force_release() is True
    assert not await rig.rival().locked()
    assert await rig.rival().force_release() is False
    with pytest.raises(LockLostError):
        await hold.release()
    await rig.until_clean()


async def test_force_release_with_an_owner_spares_any_other(rig):
    lock = rig.lock()
    earlier = await use(lock)
    hold = await lock.acquire()
    assert await rig.rival().force_release(owner=earlier.owner) is False
    assert await lock.owned()
    assert await rig.rival().force_release(owner=hold.owner) is True
    assert not await lock.locked()


async def test_force_release_removes_every_entry(rig):
    rig.needs("reentrant")
    lock = rig.lock(reentry="task")
    await lock.acquire()
    await lock.acquire()
    assert await rig.rival().force_release()
    assert not await lock.locked()
    assert await rig.rival().try_acquire() is not None
