"""Formats 1 and 2, spelt out. Processes of different releases share them, so these literals must keep passing."""

import asyncio
import os
import re
import socket
from datetime import UTC, datetime

import pytest

from aiolock import AsyncRedisLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore, AsyncRedlock
from aiolock.compat import AsyncLock

from ..support.waiting import cancel, until, use
from ..verification.simulator import simulated

CLIENT = "0b9d4c1e-5a57-4f0b-9c53-2f6f1d8e7a10"
OWNER = f"{CLIENT}:7"
DESCRIPTION = '1767225600000123 1767225600000 ["web-1", 4711,"Task-3","nightly"]'
YEAR_2100_MS = 4102444800000

KINDS = {
    "mutex": lambda client, **options: AsyncRedisLock(client, "n", **options),
    "write": lambda client, **options: AsyncRedisReadWriteLock(client, "n", **options).write,
    "semaphore:1": lambda client, **options: AsyncRedisSemaphore(client, "n", 1, **options),
}


def fields(mode, owner, description, expiry):
    if mode == "mutex":
        return {owner: "1", "aiolock:holder": description}
    return {"aiolock:kind": "read-write" if mode == "write" else mode, owner: f"{expiry} {mode} 1 {description}"}


@pytest.mark.parametrize("mode", KINDS)
async def test_a_hold_and_its_waiter_are_written_in_it(server, client, rival, mode):
    asyncio.current_task().set_name("job")
    async with KINDS[mode](client, label="nightly") as hold:
        waiter = asyncio.create_task(use(KINDS[mode](rival)))
        [entry] = await until(lambda: [e for e in server.admin.zrange("n{n}:aiolock:queue", 0, -1) if e[-1] == "L"])
        assert server.admin.get("n{n}:aiolock:fence") == str(hold.fence)
        stored = {key: re.sub(r"(?<!\S)\d{13} ", "MS ", value) for key, value in server.admin.hgetall("n").items()}
        channels = sorted(server.admin.pubsub_channels())
        await cancel(waiter)

    description = f'{hold.fence} MS ["{socket.gethostname()}",{os.getpid()},"job","nightly"]'
    assert stored.pop("mode", None) == (None if mode == "mutex" else "- - 0 aiolock")  # format 2
    assert stored == fields(mode, hold.owner, description, "MS")
    waiting_client = re.fullmatch(rf"([0-9a-f-]{{36}}):\d+ {mode} L", entry)[1]
    assert channels == ["n{n}:aiolock:queue", f"n{{n}}:aiolock:queue:{waiting_client}"]


@pytest.mark.parametrize("mode", KINDS)
async def test_a_stored_hold_is_read_whole_and_excludes(server, client, mode):
    server.admin.hset("n", mapping=fields(mode, OWNER, DESCRIPTION, YEAR_2100_MS))
    server.admin.pexpireat("n", YEAR_2100_MS)
    lock = KINDS[mode](client)
    assert await lock.try_acquire() is None
    [holder] = (await lock.info()).holders
    assert (holder.owner, holder.count, holder.fence) == (OWNER, 1, 1767225600000123)
    assert holder.acquired_at == datetime(2026, 1, 1, tzinfo=UTC)
    assert (holder.host, holder.pid, holder.task, holder.label) == ("web-1", 4711, "Task-3", "nightly")


@pytest.mark.parametrize(("name", "stem"), [("n", "n{n}"), ("{t}:n", "{t}:n{}")])
async def test_a_stored_waiter_and_fence_are_honoured(server, client, name, stem):
    server.admin.set(f"{stem}:aiolock:fence", YEAR_2100_MS * 1000)
    with server.admin.pubsub() as listener:
        listener.subscribe(f"{stem}:aiolock:queue:{CLIENT}")
        assert listener.get_message(timeout=30)["type"] == "subscribe"
        async with AsyncRedisLock(client, name) as hold:
            server.admin.zadd(f"{stem}:aiolock:queue", {f"{OWNER} mutex L": 5})
        assert server.admin.hgetall(name) == {"aiolock:turn": OWNER}
        assert listener.get_message(timeout=30)["data"] == OWNER
    assert server.admin.zscore(f"{stem}:aiolock:queue", f"{OWNER} mutex L") == -5
    assert hold.fence == YEAR_2100_MS * 1000 + 1


@simulated
async def test_a_roll_call_is_written_in_format_2(server, client):
    answering = CLIENT.replace("-4f0b-", "-8f0b-")
    async with AsyncRedisLock(client, "n") as hold:
        assert hold.owner[14] == "8"
        server.admin.zadd("n{n}:aiolock:queue", {f"{answering}:7 mutex L": 5, f"{answering[:-1]}1:7 mutex P": 6})
    assert server.admin.hgetall("n") == {"aiolock:turn": f"{answering}:7"} and server.admin.pttl("n") <= 400
    [(field, called)] = server.admin.hgetall("n{n}:aiolock:roll").items()
    assert field == "called" and int(called) > hold.fence


async def test_a_redlocks_dibs_are_written_in_format_2(server, client, rival):
    async with AsyncRedlock([client], "n", lease=2) as hold:
        waiter = asyncio.create_task(use(AsyncRedlock([rival], "n")))
        dibs = await until(lambda: server.admin.hgetall("n{n}:aiolock:dibs"))
        await cancel(waiter)
    assert list(dibs) == ["ticket"] and int(dibs["ticket"]) > hold.fence
    assert not server.admin.exists("n{n}:aiolock:dibs")


@simulated
async def test_a_weighted_hold_and_its_waiter_are_written_in_format_2(server, client, rival):
    async with AsyncRedisSemaphore(client, "n", 5, permits=3) as hold:
        waiter = asyncio.create_task(use(AsyncRedisSemaphore(rival, "n", 6, permits=4, resizable=True)))
        [entry] = await until(lambda: [e for e in server.admin.zrange("n{n}:aiolock:queue", 0, -1) if e[-1] == "L"])
        stored = server.admin.hgetall("n")
        await cancel(waiter)
    assert re.fullmatch(rf"\d{{13}} weighted:5:3 1 {hold.fence} \d{{13}} \[.*\]", stored.pop(hold.owner))
    assert stored == {"aiolock:kind": "weighted:5", "mode": "- - 0 aiolock"}
    assert entry.endswith(" weighted:6:4 L")


@simulated
async def test_a_resizable_hold_stores_its_own_limit_and_leaves_the_kind(server, client):
    async with AsyncRedisSemaphore(client, "n", 1), AsyncRedisSemaphore(client, "n", 2, resizable=True) as hold:
        assert server.admin.hget("n", "aiolock:kind") == "semaphore:1"
        assert server.admin.hget("n", hold.owner).split()[1] == "semaphore:2"


@pytest.mark.parametrize(("permits", "summary"), [(None, "0 - 0 "), (2, "0 - 0 52")])
@simulated
async def test_an_index_is_written_in_format_2(server, client, permits, summary):
    holds = [await AsyncRedisSemaphore(client, "n", 99, permits=permits).acquire() for _ in range(26)]
    stored = server.admin.hgetall("n")
    assert stored["aiolock:indexed"] == summary
    index = dict(server.admin.zrange("n{n}:aiolock:index", 0, -1, withscores=True))
    assert index == {hold.owner: int(stored[hold.owner].split()[0]) for hold in holds}


@simulated
async def test_an_adopted_and_a_downgraded_hold_are_stored_as_any_other(server, client):
    first = await KINDS["write"](client).acquire()
    granted = server.admin.hget("n", first.owner).split()[4]
    async with await KINDS["write"](client).adopt(await first.detach()) as hold:
        await hold.downgrade()
        stored = server.admin.hgetall("n")
    assert stored.pop(hold.owner).split()[1:5] == ["read", "1", str(hold.fence), granted]
    assert stored == {"aiolock:kind": "read-write", "mode": "- - 0 aiolock"}


@pytest.mark.parametrize(
    ("mode", "seal"), [("mutex", "9ef2083d0d"), ("write", "9807964f0d"), ("semaphore:1", "1dcc243911")]
)
async def test_a_token_that_waited_in_a_job_queue_is_adopted(server, client, mode, seal):
    server.admin.hset("n", mapping=fields(mode, OWNER, DESCRIPTION, YEAR_2100_MS))
    server.admin.pexpireat("n", YEAR_2100_MS)
    async with await KINDS[mode](client).adopt(f"{OWNER}.1767225600000123.{YEAR_2100_MS}.0.{seal}") as hold:
        assert [holder.owner for holder in (await KINDS[mode](client).info()).holders] == [hold.owner]


@pytest.mark.parametrize("mode", KINDS)
async def test_the_end_of_a_hold_is_published_in_format_2(server, client, mode):
    left, evicted = "n{n}:aiolock:queue:left", "n{n}:aiolock:queue:evicted"
    with server.admin.pubsub() as listener:
        listener.subscribe(left, evicted)
        assert [listener.get_message(timeout=30)["type"] for _ in range(2)] == ["subscribe"] * 2
        await use(KINDS[mode](client))
        hold = await KINDS[mode](client).acquire()
        await KINDS[mode](client).force_release()
        heard = [listener.get_message(timeout=30) for _ in range(3)]
    assert [(each["channel"], each["data"]) for each in heard] == [(left, "0"), (left, "0"), (evicted, hold.owner)]


async def test_a_redis_py_token_is_written_in_format_2(server, client):
    lock = client.lock("n", timeout=30, lock_class=AsyncLock)
    assert await lock.acquire(token="abc")
    digest = "ba7816bf8f01cfea414140de5dae2223"
    assert server.admin.hget("n", "aiolock:holder").endswith(f',{{"token":"{digest}","added":""}}]')
    await lock.extend(5)
    assert re.search(rf',{{"token":"{digest}","added":"[0-9a-f]+ "}}]$', server.admin.hget("n", "aiolock:holder"))
    await lock.release()
