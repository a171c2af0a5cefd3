"""Locks as decorators and as base classes, and what their errors say."""

import contextlib
import functools
import inspect
import pickle

import pytest
import redis

import aiolock
from aiolock import AsyncRedisLock, LockError, LockTimeoutError
from aiolock.blocking import RedisLock

from ..support.servers import HOST


async def test_a_lock_decorates_its_own_kind_of_function(server, client):
    async def later(item: int, *, count=1) -> int:
        return server.admin.exists("n") * item * count

    def now(item: int, *, count=1) -> int:
        return server.admin.exists("n") * item * count

    def rows():
        yield

    async def more_rows():
        yield

    with redis.Redis(HOST, server.port) as sync:
        ours, theirs = AsyncRedisLock(client, "n"), RedisLock(sync, "n")
        assert (await ours(later)(2, count=3), theirs(now)(2, count=3)) == (6, 6) and not server.admin.exists("n")
        assert inspect.signature(ours(later)) == inspect.signature(later) == inspect.signature(theirs(now))
        assert await ours(functools.partial(later, 4))() == 4
        others = rows, more_rows, contextlib.contextmanager(rows), int, None
        for lock, wrong in (
            (ours, now),
            (theirs, later),
            *((each, other) for each in (ours, theirs) for other in others),
        ):
            with pytest.raises(TypeError, match="decorates"):
                lock(wrong)


async def test_errors_name_their_lock_and_its_holder_through_pickle(client, rival):
    async with AsyncRedisLock(client, "n", label="nightly") as hold:
        with pytest.raises(LockTimeoutError) as busy:
            await AsyncRedisLock(rival, "n").acquire(wait=0)
    copy = pickle.loads(pickle.dumps(busy.value))
    assert (copy.name, copy.holder.owner, copy.holder.label, str(copy)) == ("n", hold.owner, "nightly", str(busy.value))
    for call in hold.release, AsyncRedisLock(client, "n").release:
        with pytest.raises(LockError) as raised:
            await call()
        assert raised.value.name == "n"
    assert (LockTimeoutError("mine").name, LockTimeoutError("mine").holder) == (None, None)


async def test_the_exported_types_are_the_real_ones(client):
    async with (lock := AsyncRedisLock(client, "n")) as hold:
        assert isinstance(hold.transaction(), aiolock.Transaction) and isinstance(lock, aiolock.AsyncBaseLock)
