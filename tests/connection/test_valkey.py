"""Where valkey-py differs from redis-py."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import valkey.asyncio

import aiolock
from aiolock import AsyncRedisLock

from ..support.internals import subscribed_waiters
from ..support.observing import until_extended
from ..support.servers import HOST
from ..support.topologies import SentinelGroup, wait_for_replicas
from ..support.waiting import until, use

PROGRAM = """
import redis, redis.asyncio, valkey, valkey.asyncio
from aiolock import AsyncRedisLock, AsyncRedlock, scan
from aiolock._api.clients import asyncio_twin

AsyncRedisLock(valkey.asyncio.Valkey(), "job")
AsyncRedlock([valkey.asyncio.ValkeyCluster(), redis.asyncio.Redis()], "job")
scan(valkey.asyncio.Valkey())
asyncio_twin(valkey.Valkey())
asyncio_twin(valkey.ValkeyCluster())
AsyncRedisLock(valkey.Valkey(), "job")  # type: ignore[arg-type]
AsyncRedisLock(redis.Redis(), "job")  # type: ignore[arg-type]
AsyncRedisLock("redis://", "job")  # type: ignore[arg-type]
asyncio_twin(valkey.asyncio.Valkey())  # type: ignore[arg-type]
"""


async def test_a_transaction_has_valkeys_commands(server, closing):
    async with AsyncRedisLock(closing(valkey.asyncio.Valkey(host=HOST, port=server.port)), "job") as hold:
        assert hold.transaction().set.__func__ is valkey.asyncio.Valkey.set


async def test_a_client_side_cache_stays_with_the_client(server, closing, no_timer):
    one, other = (
        closing(valkey.asyncio.Valkey(host=HOST, port=server.port, protocol=3, cache_enabled=True)) for _ in range(2)
    )
    async with AsyncRedisLock(one, "job"):
        waiter = asyncio.create_task(use(AsyncRedisLock(other, "job")))
        await until(lambda: subscribed_waiters("job"))
        assert not any("t" in each["flags"] for each in server.admin.client_list())
    await waiter


@pytest.mark.full
async def test_a_failover_is_followed(flavour):
    with SentinelGroup(down_after_ms=600_000) as group:
        async with AsyncRedisLock(flavour.client(group), "job", lease=60) as hold:
            await asyncio.to_thread(wait_for_replicas, group.master, 1)
            await until_extended(await asyncio.to_thread(group.fail_over), hold)


@pytest.mark.full
def test_a_users_program_passes_mypy():
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "--follow-imports=silent", "-c", PROGRAM]
    done = subprocess.run(command, cwd=Path(aiolock.__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
