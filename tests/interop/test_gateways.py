"""Other servers, proxies and libraries."""

import asyncio
import re
import uuid

import pytest
import redis.asyncio

from aiolock import (
    AsyncRedisLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    LockOutcomeUnknownError,
    LockUnavailableError,
)

from ..support.intercepting import intercepting
from ..support.redisson import read_write_lock_would_enter
from ..support.topologies import SentinelGroup
from ..support.waiting import use
from ..verification.simulator import simulated
from ..verification.simulator.harness import engine

SHARED = {
    "read": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).read,
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).write,
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "n", 2, **options),
}
KINDS = SHARED | {"mutex": lambda client, **options: AsyncRedisLock(client, "n", **options)}


@pytest.mark.parametrize("make", SHARED.values(), ids=SHARED)
async def test_redissons_read_write_lock_is_kept_out(server, client, make):
    async with make(client):
        assert not read_write_lock_would_enter(server.admin, "n")
    assert read_write_lock_would_enter(server.admin, "n")


async def test_a_redisson_holder_may_have_a_negative_thread_id(server, client):
    server.admin.hset("n", owner := f"{uuid.uuid4()}:-17", 1)
    server.admin.expire("n", 600)
    lock = AsyncRedisLock(client, "n")
    assert await lock.try_acquire() is None
    assert (await lock.info()).holders[0].owner == owner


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


@pytest.mark.parametrize(
    "interference",
    [{b"INCRBY": b"-unsupported command\r\n"}, {b"EXEC": b"-upstream failure\r\n"}],
    ids=["one write", "the reply"],
)
@simulated
async def test_a_transaction_that_a_proxy_interferes_with_has_an_unknown_outcome(server, client, interference):
    written = []

    def interfere(link, words):
        written.append(words[0])
        return interference.get(words[0]) if b"SET" in written else None

    async with AsyncRedisLock(client, "n") as hold:
        with intercepting(server, interfere), pytest.raises(LockOutcomeUnknownError):
            async with hold.transaction() as tx:
                tx.set("a", 1).incr("b")
        await asyncio.sleep(60)
        assert server.admin.exists("n"), "renewals went to a connection that was still inside MULTI"
    assert written.count(b"SET") == 1


@simulated
async def test_a_server_that_aborts_every_transaction_gets_a_clear_error(server, client):
    def touch_the_lock(link, words):
        if words[0] == b"EXISTS":
            server.admin.pexpire("n", 30_000)

    async with AsyncRedisLock(client, "n") as hold:
        with intercepting(server, touch_the_lock), pytest.raises(LockUnavailableError, match="aborted") as raised:
            async with hold.transaction() as tx:
                tx.set("a", 1)
    assert raised.type is LockUnavailableError and not server.admin.exists("a")


@simulated
async def test_a_proxy_that_hangs_up_on_subscribers_gives_one_warning(server, client, flaky, warnings_logged):
    hang_ups = []

    def hang_up(link, words):
        if words[0] != b"subscribe":
            return None
        hang_ups.append(link.abort())
        return b""

    with intercepting(server, hang_up):
        async with AsyncRedisLock(client, "n"):
            waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "n")))
            await asyncio.sleep(60)
        await asyncio.wait_for(waiter, 0.2)
    assert [bool(re.search("waiters will poll", each)) for each in warnings_logged()] == [True]
    assert len(hang_ups) < 2 * 20  # the holder listens too, for a force release


@simulated
async def test_a_waiter_is_warned_at_once_where_its_clients_holder_has_been_hung_up_on(server, client, warnings_logged):
    """The holder tries more often, so the waiter may never have a subscription of its own to lose."""

    def hang_up(link, words):
        if words[0] != b"subscribe":
            return None
        link.abort()
        return b""

    with intercepting(server, hang_up):
        async with AsyncRedisLock(client, "n"):
            await asyncio.sleep(20)
            assert warnings_logged() == []
            waiter = asyncio.create_task(use(AsyncRedisLock(client, "n")))
            await asyncio.sleep(0.5)
            assert sum("waiters will poll" in each for each in warnings_logged()) == 1
        await waiter


@pytest.mark.full
async def test_a_discovery_service_need_not_give_an_epoch(closing, monkeypatch):

    masters = redis.asyncio.Redis.sentinel_masters

    async def without_epochs(client):
        states = await masters(client)
        return {name: {k: v for k, v in state.items() if k != "config-epoch"} for name, state in states.items()}

    monkeypatch.setattr(redis.asyncio.Redis, "sentinel_masters", without_epochs)
    with SentinelGroup() as group:
        assert not (await use(AsyncRedisLock(closing(group.client()), "n"))).lost
