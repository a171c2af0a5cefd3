"""A name that holds the application's data is a conflict, and the data stays as it is."""

import asyncio
import uuid

import pytest

from aiolock import AsyncRedisLock, LockConflictError, LockLostError

from ..support.queues import until_listening
from ..support.redisson import channel_of
from ..support.waiting import LONG

REDISSON_FIELD = f"{uuid.UUID(int=1)}:1"
DATA = {
    "list": [("RPUSH", "job", "a")],
    "set": [("SADD", "job", "a")],
    "sorted set": [("ZADD", "job", 1, "a")],
    "stream": [("XADD", "job", "*", "a", "b")],
    "list with a TTL": [("RPUSH", "job", "a"), ("EXPIRE", "job", LONG)],
    "hash": [("HSET", "job", "stock", 1)],
    "hash with a TTL": [("HSET", "job", "stock", 1), ("EXPIRE", "job", LONG)],
    "counter by id": [("HSET", "job", "12:34", 1), ("EXPIRE", "job", LONG)],
    "lock's field without a TTL": [("HSET", "job", REDISSON_FIELD, 1)],
    "lock's field with text": [("HSET", "job", REDISSON_FIELD, "text"), ("EXPIRE", "job", LONG)],
    "lock's field among others": [("HSET", "job", REDISSON_FIELD, 1, "stock", 1), ("EXPIRE", "job", LONG)],
}


def store(server, commands):
    """Put data at the name, in one step. Returns a check that it is still as it was."""
    with server.admin.pipeline() as transaction:
        for command in [("DEL", "job"), *commands]:
            transaction.execute_command(*command)
        transaction.execute()

    def state():
        ttl = server.admin.ttl("job")
        return server.admin.dump("job"), "long" if LONG - 60 < ttl <= LONG else ttl

    before = state()
    return lambda: state() == before


@pytest.mark.parametrize("commands", DATA.values(), ids=DATA)
async def test_other_data_is_a_conflict_and_stays_as_it_is(server, lock, commands):
    unharmed = store(server, commands)
    calls = [lock.acquire, lock.try_acquire, lock.info, lock.locked, lock.force_release]
    for call in [*calls, lambda: lock.force_release(owner=REDISSON_FIELD), lambda: lock.force_release(owner="stock")]:
        with pytest.raises(LockConflictError, match="job"):
            await call()
    assert unharmed()
    assert server.admin.keys() == ["job"]


@pytest.mark.parametrize("ending", ["extend", "release"])
@pytest.mark.parametrize("commands", [[("SET", "job", "text")], DATA["list"], DATA["hash with a TTL"]], ids=str)
async def test_data_that_replaced_a_hold_is_a_loss_and_stays_as_it_is(server, client, lock, commands, ending):
    with pytest.raises(LockLostError):
        async with lock as hold:
            unharmed = store(server, commands)
            if ending == "extend":
                await hold.extend(2 * LONG)
    await AsyncRedisLock(client, "other").locked()  # behind the release, which isn't awaited after a loss
    assert unharmed()


async def test_data_that_appears_during_a_wait_is_a_conflict_for_every_waiter(server, lock, java, no_timer):
    assert java.try_lock()
    waiters = asyncio.gather(*(lock.acquire() for _ in range(3)), return_exceptions=True)
    await until_listening(server.admin, "job", 3)
    await asyncio.sleep(0.2)  # for the last answers, and the poll that was due before the subscription
    unharmed = store(server, DATA["list"])
    server.admin.publish(channel_of("job"), 0)
    assert [type(outcome) for outcome in await asyncio.wait_for(waiters, 10)] == [LockConflictError] * 3
    assert unharmed()
    assert server.admin.keys() == ["job"]
