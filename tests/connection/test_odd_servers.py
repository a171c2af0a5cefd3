"""Servers that refuse to publish, that are monitored, or that answer nonsense."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, AsyncRedlock, LockOutcomeUnknownError, LockUnavailableError

from ..support.processes import program
from ..support.queues import until_listening
from ..support.waiting import until, use
from ..verification.simulator import simulated

KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "job", **options),
    "semaphore": lambda client, **options: AsyncRedisSemaphore(client, "job", 1, **options),
    "redlock": lambda client, **options: AsyncRedlock([client], "job", **options),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@each_kind
async def test_where_publishing_is_refused_waiters_poll_with_one_warning(
    server, client, rival, make, no_timer, warnings_logged
):
    server.admin.execute_command("ACL", "SETUSER", "default", "-publish")
    for _ in range(2):
        async with make(client, lease=600):
            waiter = asyncio.create_task(use(make(rival)))
            await until(lambda: any("refuses to publish" in each for each in warnings_logged()))
            await asyncio.sleep(0.05)
        await asyncio.wait_for(waiter, 10)
    assert sum("poll" in each for each in warnings_logged()) == 1


async def test_a_pattern_subscriber_does_not_keep_a_dead_waiter_alive(server, client):
    with server.admin.pubsub() as monitor:
        monitor.psubscribe("*")
        assert monitor.get_message(timeout=30)["type"] == "psubscribe"
        async with AsyncRedisLock(client, "job", lease=600):
            async with program(server.url, "await AsyncRedisLock(client, 'job').acquire()"):
                await until_listening(server.admin, "job", 1)
            await until(lambda: not server.admin.pubsub_channels("*:queue"))
        assert server.admin.pttl("job") <= 400


@pytest.mark.parametrize("number", [0, 1])
@simulated
async def test_a_number_that_is_no_fence_is_no_grant(client, monkeypatch, number):
    monkeypatch.setattr("tests.verification.simulator.harness.engine.Session.eval", lambda *_: number)
    with pytest.raises(LockUnavailableError, match="can't be read"):
        await AsyncRedisLock(client, "job").try_acquire()


@simulated
async def test_an_unknown_outcome_comes_out_of_a_task_group_as_itself(proxy, flaky):
    async def write(hold):
        async with hold.transaction() as transaction:
            transaction.incr("sold")

    with pytest.raises(LockOutcomeUnknownError):
        async with AsyncRedisLock(flaky, "job") as hold, asyncio.TaskGroup() as tasks:
            proxy.lose_reply_to = b"sold"
            tasks.create_task(write(hold))
