"""Stand-ins for proxies and discovery services that differ from Redis."""

import asyncio
import re

import pytest
import redis.asyncio

from aiolock import (
    AsyncRedisLock,
    LockOutcomeUnknownError,
    LockUnavailableError,
)

from ..support.intercepting import intercepting
from ..support.topologies import SentinelGroup
from ..support.waiting import use
from ..verification.simulator import simulated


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
