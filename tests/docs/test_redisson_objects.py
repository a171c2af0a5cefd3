"""The table of Redisson's data objects in docs/migrating.md. The comments name Redisson's methods."""

import contextlib
import re
from pathlib import Path

import pytest
from redis.asyncio import Redis

from aiolock import AsyncRedisLock

from .test_docs import ROOT


@pytest.fixture
async def redis(server):
    async with Redis.from_url(server.url, decode_responses=True) as redis:
        yield redis


def test_each_call_in_the_table_is_made_here():
    section = (ROOT / "docs/migrating.md").read_text().partition("### Data objects")[2]
    cells = re.findall(r"^\|.*?\|(.*)\|$", section, re.MULTILINE)
    calls = re.findall(r"`(?:hold\.)?([a-z_]+)(?:\(\))?`", "".join(cells))
    source = Path(__file__).read_text()
    assert calls and [call for call in calls if f".{call}(" not in source] == []


async def test_keys_by_pattern(redis):
    await redis.mset({"user:1": "a", "user:2": "b", "team:1": "c"})
    keys = {key async for key in redis.scan_iter(match="user:*")}  # getKeys(KeysScanOptions); SCAN may repeat a key
    assert keys == {"user:1", "user:2"}
    assert await redis.unlink(*keys) == 2  # unlinkByPattern; it needs at least one key


async def test_bucket(redis):
    assert await redis.set("mode", "draft", nx=True, ex=60)  # setIfAbsent(value, Duration)
    assert not await redis.set("mode", "other", nx=True)
    assert await redis.set("mode", "review", get=True) == "draft"  # getAndSet

    async def compare_and_set(key: str, expected: str, value: str) -> bool:
        """Atomic among the writers that take this lock."""
        async with AsyncRedisLock(redis, f"{{{key}}}:lock") as hold:
            if await redis.get(key) != expected:
                return False
            async with hold.transaction() as tx:
                tx.set(key, value)
            return True

    assert await compare_and_set("mode", "review", "live")
    assert not await compare_and_set("mode", "review", "draft")
    assert await redis.getdel("mode") == "live"  # getAndDelete


async def test_atomic_long(redis):
    assert await redis.incr("visits") == 1  # incrementAndGet
    assert await redis.incrby("visits", 10) == 11  # addAndGet
    assert await redis.decr("visits") == 10  # decrementAndGet
    assert int(await redis.get("visits") or 0) == 10  # get


async def test_topic(redis):
    async with redis.pubsub() as topic:
        await topic.subscribe("news")  # addListener
        messages = topic.listen()
        assert (await anext(messages))["type"] == "subscribe"  # nothing published before this arrives
        assert await redis.publish("news", "hello") == 1  # publish
        assert (await anext(messages))["data"] == "hello"


async def test_map(redis):
    await redis.hset("stock", mapping={"apple": 3, "pear": 5})  # putAll
    assert not await redis.hsetnx("stock", "apple", 9)  # fastPutIfAbsent
    assert await redis.hincrby("stock", "apple", 1) == 4  # addAndGet
    assert await redis.hget("stock", "pear") == "5"  # get
    assert await redis.hdel("stock", "pear") == 1  # fastRemove
    assert await redis.hgetall("stock") == {"apple": "4"}  # readAllMap


async def test_set(redis):
    assert await redis.sadd("tags", "red", "blue", "red") == 2  # addAllCounted
    assert await redis.sismember("tags", "red")  # contains
    assert await redis.srem("tags", "red") == 1  # remove
    assert set(await redis.smembers("tags")) == {"blue"}  # readAll


async def test_sorted_sets(redis):
    await redis.zadd("fruit", dict.fromkeys(["pear", "apple", "fig"], 0))  # RSortedSet.addAll
    assert await redis.zrange("fruit", 0, -1) == ["apple", "fig", "pear"]

    await redis.zadd("points", {"red": 10, "blue": 30, "green": 20})  # RScoredSortedSet.addAll
    assert await redis.zincrby("points", 25, "red") == 35  # addScore
    assert await redis.zrank("points", "green") == 0  # rank
    assert await redis.zrange("points", 0, 1, desc=True) == ["red", "blue"]  # valueRangeReversed


async def test_queue_and_deque(redis):
    await redis.rpush("jobs", "a", "b", "c")  # offer, addLast
    await redis.lpush("jobs", "urgent")  # addFirst
    assert await redis.lindex("jobs", 0) == "urgent"  # peek
    assert await redis.lpop("jobs") == "urgent"  # poll, pollFirst
    assert await redis.rpop("jobs") == "c"  # pollLast
    popped = await redis.blpop(["jobs"], timeout=2)  # RBlockingQueue.poll(2, SECONDS)
    assert popped[1] == "a"


async def test_bounded_queue(redis):
    async def offer(queue: str, item: str, capacity: int) -> bool:
        async with AsyncRedisLock(redis, f"{{{queue}}}:lock") as hold:
            if await redis.llen(queue) >= capacity:
                return False
            async with hold.transaction() as tx:
                tx.rpush(queue, item)
            return True

    assert [await offer("inbox", item, capacity=2) for item in "abc"] == [True, True, False]
    assert await redis.lpop("inbox") == "a"
    assert await offer("inbox", "c", capacity=2)


async def test_priority_queue(redis):
    await redis.zadd("tickets", {"typo": 3, "outage": 1, "slow page": 2})  # addAll
    [(first, _)] = await redis.zpopmin("tickets", 1)  # poll, pollFirst
    [(last, _)] = await redis.zpopmax("tickets", 1)  # pollLast
    popped = await redis.bzpopmin("tickets", timeout=2)  # RPriorityBlockingQueue.poll(2, SECONDS)
    assert (first, last, popped[1]) == ("outage", "typo", "slow page")


async def test_transaction(redis):
    async with AsyncRedisLock(redis, "{cart:7}:lock") as hold:
        async with hold.transaction() as tx:
            tx.hset("{cart:7}:items", "apple", 2)
            tx.incrby("{cart:7}:total", 80)
            assert (
                await redis.get("{cart:7}:total") is None
            )  # unlike RTransaction's, reads don't see the block's writes
        assert tx.results == [1, 80]

        with contextlib.suppress(ValueError):
            async with hold.transaction() as tx:
                tx.incrby("{cart:7}:total", 1000)
                raise ValueError("over the limit")

    assert await redis.get("{cart:7}:total") == "80"
