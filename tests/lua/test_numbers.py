"""Numbers reach the server in a form that every version reads."""

import asyncio

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
)

from ..support.waiting import use
from ..verification.simulator import simulated
from ..verification.simulator.harness import engine

SHARED = {
    "read": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).read,
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).write,
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "n", 2, **options),
}
KINDS = SHARED | {"mutex": lambda client, **options: AsyncRedisLock(client, "n", **options)}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
async def test_round_numbers_work(server, client, make):
    """Redis 7.2.0 to 7.2.4 write them as 1e+8. The matrix has one."""
    async with make(client, lease=100_000) as hold:
        await hold.extend(200_000)
        assert server.admin.ttl("n") > 199_000


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@simulated
async def test_no_script_leaves_a_number_for_the_server_to_write(client, rival, make, monkeypatch):
    convert, numbers = engine._convert_redis_arg, []
    monkeypatch.setattr(engine, "_convert_redis_arg", lambda each: numbers.append(each) or convert(each))
    async with make(client) as hold:
        waiter = asyncio.create_task(use(make(rival)))
        await asyncio.sleep(0.1)
        await hold.extend(100)
    await waiter
    assert numbers and all(isinstance(each, bytes) or abs(each) < 10 for each in numbers)
