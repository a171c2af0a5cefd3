"""scan() finds locks, and nothing else."""

import asyncio

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    LockUnavailableError,
    scan,
)

from ..support.redisson import RedissonLock
from ..support.topologies import ClusterGroup
from ..support.waiting import cancel, until_waiting, use
from ..verification.simulator import simulated

LONG = 600


async def names(client, *pattern):
    return sorted([info.name async for info in scan(client, *pattern)])


async def keep(client, *lock_names):
    await asyncio.gather(*(use(AsyncRedisLock(client, name, min_hold=LONG)) for name in lock_names))


async def test_every_kind_of_lock_is_found_with_its_holders_and_waiters(server, client, rival):
    assert RedissonLock(server.admin, "java", LONG).try_lock()
    mutex, semaphore = AsyncRedisLock(client, "mutex"), AsyncRedisSemaphore(client, "semaphore", 3)
    async with mutex as hold, semaphore, semaphore, AsyncRedisReadWriteLock(client, "shared").read:
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "mutex")))
        await until_waiting(mutex, 1)
        found = {info.name: info async for info in scan(rival)}
        assert await names(rival, "s*") == ["semaphore", "shared"]
        await cancel(waiter)
    counts = {name: (len(info.holders), info.waiting) for name, info in found.items()}
    assert counts == {"java": (1, 0), "mutex": (1, 1), "semaphore": (2, 0), "shared": (1, 0)}
    assert found["mutex"].holders[0].fence == hold.fence
    assert await names(rival) == ["java"]


@simulated
async def test_a_name_whose_holder_has_vanished_is_listed_while_it_is_waited_for(server, client, rival):
    every = ["a", "a{tag}", "ab", "b}", "{c"]
    holds = [await AsyncRedisLock(client, name).acquire() for name in every]
    await asyncio.sleep(1)
    server.admin.flushall()
    for name in every:
        assert await AsyncRedisLock(rival, name).try_acquire() is None
    server.admin.zadd("data{other}:aiolock:vanished", {"member": 2**52})
    found = {info.name: [each.owner for each in info.holders] async for info in scan(rival)}
    assert found == {hold.name: [hold.owner] for hold in holds}
    assert await names(rival, "a") == ["a"]
    assert await names(rival, "a?*") == ["ab", "a{tag}"]
    assert await names(rival, "*}") == ["a{tag}", "b}"]
    assert await names(rival, "*vanished") == []
    assert all(hold.lost for hold in holds)
    await asyncio.sleep(0.01)
    assert await names(rival) == []


@pytest.mark.parametrize("decode_responses", [False, True])
async def test_application_data_is_neither_listed_nor_changed(server, client, closing, decode_responses):
    hashes = ["user", "session", "counter", b"\xff\xfe", "", "x" * 5000]
    for key in hashes:
        await client.hset(key, mapping={"visits": 1} if key == "counter" else {"name": b"\xff", b"\xfe": 1})
        if key != "user":
            await client.expire(key, LONG)
    await client.set("string", "token", ex=LONG)
    await client.rpush("list", "item")
    await keep(client, "clé")
    changes = server.admin.info("persistence")["rdb_changes_since_last_save"]
    assert await names(closing(server.client(decode_responses=decode_responses))) == ["clé"]
    assert server.admin.info("persistence")["rdb_changes_since_last_save"] == changes


async def test_many_locks_among_many_keys_are_each_listed_once_in_small_steps(server, client):
    server.admin.eval("for i = 1, 20000 do redis.call('set', 'data:' .. i, '') end", 0)
    expected = sorted(f"lock:{number}" for number in range(1100))
    await keep(client, *expected)
    assert await names(client) == expected
    stats = server.admin.info("commandstats")
    assert "cmdstat_keys" not in stats and stats["cmdstat_scan"]["calls"] > 20


async def test_a_user_limited_to_a_prefix_sees_its_own_locks(server, client, closing):
    await keep(client, "lock:ours", "theirs")
    server.admin.execute_command("ACL", "SETUSER", "shop", "on", ">secret", "~lock:*", "+@all")
    assert await names(closing(server.client(username="shop", password="secret"))) == ["lock:ours"]


@pytest.mark.parametrize("rule", ["-scan", "-@scripting", "-hgetall"])
async def test_a_refusal_is_an_error_and_not_an_empty_list(server, client, closing, rule):
    await keep(client, "job")
    # The server's refusal quotes the user's name, which must not pass for a word about keys.
    server.admin.execute_command("ACL", "SETUSER", "turnkey", "on", ">secret", "~*", "+@all", rule)
    with pytest.raises(LockUnavailableError):
        await names(closing(server.client(username="turnkey", password="secret")))


async def test_a_server_that_is_down_is_unavailable(server, closing):
    server.kill()
    with pytest.raises(LockUnavailableError):
        await names(closing(server.client(retry=None)))


async def test_bad_arguments_are_named(server, client):
    with pytest.raises(TypeError, match="client"):
        await names(server.admin)
    with pytest.raises(TypeError, match="pattern"):
        await names(client, b"*")


async def test_every_cluster_master_is_scanned():
    with ClusterGroup() as group:
        expected = sorted([*(group.name_on(master) for master in group.masters), "lock:{tag}"])
        async with group.client() as client:
            await keep(client, *expected, "other")
            for key in ("lock:data", "lock:{", b"lock:\xff"):
                await client.hset(key, "field", "value")
        for decode_responses in (False, True):
            client = group.client(decode_responses=decode_responses)  # not yet initialised
            try:
                assert await names(client, "lock:*") == expected
            finally:
                await client.aclose()
