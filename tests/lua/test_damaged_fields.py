"""A reply that makes no sense is the trouble of one call."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, LockConflictError, LockUnavailableError

from ..support.waiting import LONG, use


def connections_made(server):
    return server.admin.info("stats")["total_connections_received"]


async def test_a_stray_field_fails_only_the_look_at_its_own_name(server, client):
    semaphore, other = AsyncRedisSemaphore(client, "rows", 2, lease=LONG), AsyncRedisLock(client, "other")
    async with semaphore:
        server.admin.hset("rows", "x", "y")
        before = connections_made(server)
        looked, used = await asyncio.gather(semaphore.info(), use(other), return_exceptions=True)
        assert isinstance(looked, LockConflictError)
        assert not used.lost
    assert connections_made(server) == before


async def test_a_description_that_cannot_be_read_fails_only_the_try_that_met_it(server, client):
    server.admin.hset("job", mapping={"somebody:1": "1", "aiolock:holder": "garbage"})
    server.admin.expire("job", LONG)
    other = AsyncRedisLock(client, "other")
    await use(other)
    before = connections_made(server)
    tried, used = await asyncio.gather(AsyncRedisLock(client, "job").try_acquire(), use(other), return_exceptions=True)
    assert not used.lost
    assert connections_made(server) == before
    with pytest.raises(LockUnavailableError, match="can't be read"):
        raise tried
