"""A token works from any process, and each call by token may be sent twice."""

import asyncio
import json
import os
import re
import socket

import pytest
from redis.exceptions import LockNotOwnedError

from aiolock import AsyncRedisLock
from aiolock.compat import AsyncLock

from ..support.processes import program, says
from ..support.queues import until_listening
from ..support.topologies import ClusterGroup
from ..support.waiting import until
from ..verification.simulator import simulated
from .sides import Side

DIGEST_OF_ABC = "ba7816bf8f01cfea414140de5dae2223"


def bearer(client, token=b"t"):
    lock = client.lock("job", timeout=100, lock_class=AsyncLock)
    lock.local.token = token
    return lock


async def test_a_token_is_written_in_format_2(server, client):
    asyncio.current_task().set_name("job")
    lock = bearer(client)
    await lock.acquire(token="abc")
    [holder] = (await AsyncRedisLock(client, "job").info()).holders
    who = f'["{socket.gethostname()}",{os.getpid()},"job",null,{{"token":"{DIGEST_OF_ABC}","added":""}}]'
    stored = server.admin.hgetall("job")
    assert stored.pop("aiolock:holder").split(" ", 2)[::2] == [str(holder.fence), who]
    assert stored == {holder.owner: "1"} and (holder.task, holder.label) == ("job", None)
    for _ in range(20):
        await lock.extend(1)
    fifth = json.loads(server.admin.hget("job", "aiolock:holder").split(" ", 2)[2])[4]
    assert fifth["token"] == DIGEST_OF_ABC and re.fullmatch("([0-9a-f]{12} ){16}", fifth["added"])


async def test_a_stored_token_is_honoured(server, client):
    about = f'1767225600000123 1767225600000 ["web-1", 4711,"Task-3",null,{{"token":"{DIGEST_OF_ABC}","added":""}}]'
    server.admin.hset("job", mapping={"0b9d4c1e-5a57-8f0b-9c53-2f6f1d8e7a10:7": "1", "aiolock:holder": about})
    server.admin.expire("job", 100)
    await bearer(client, b"abc").release()
    assert not server.admin.exists("job")


async def test_a_label_cannot_pass_for_a_token(client):
    async with AsyncRedisLock(client, "job", label=f',{{"token":"{DIGEST_OF_ABC}","added":""}}]'):
        assert not await bearer(client, b"abc").owned()


async def test_another_process_extends_and_passes_the_name_on(server, side):
    lines = (
        "from aiolock.compat import AsyncLock",
        "await client.lock('job', timeout=100, lock_class=AsyncLock).acquire(token='t')",
        "print('held')",
        "await client.aclose()",
    )
    async with program(server.url, *lines) as process:
        await says(process, "held")
        assert await process.wait() == 0
    lock, next_one = side.ours(timeout=300), side.ours(timeout=100)
    await lock.set_token(b"t")
    assert await lock.owned() and await lock.reacquire() and await lock.extend(100)
    assert 350 < server.admin.ttl("job") <= 400
    waiter = asyncio.create_task(next_one.acquire())
    await until_listening(server.admin, "job")
    await lock.release()
    assert server.admin.exists("job")  # reserved for the waiter, or already its
    assert await waiter


@simulated
async def test_an_extension_from_elsewhere_outlasts_the_first_lease(server, client, rival):
    lock = bearer(client)
    await lock.acquire(token="t")
    await bearer(rival).extend(100)
    await asyncio.sleep(150)
    await lock.release()
    assert not server.admin.exists("job")


async def test_a_repeated_extension_adds_once_even_after_another(server, proxy, flaky, rival):
    lock = bearer(flaky)
    await lock.acquire(token="t")
    proxy.lose_reply_to, proxy.reply_delay = b"\r\nadd\r\n", 0.05
    first = asyncio.create_task(lock.extend(1000))
    await until(lambda: server.admin.ttl("job") > 1000)
    await bearer(rival).extend(1000)
    assert await first and proxy.replies_lost == 1
    assert 2000 < server.admin.ttl("job") <= 2100


async def test_a_repeated_release_spares_the_next_holder_of_the_same_token(server, proxy, flaky, client, rival):
    await bearer(client).acquire(token="t")
    [owner] = set(server.admin.hkeys("job")) - {"aiolock:holder"}
    waiter = asyncio.create_task(bearer(rival).acquire(token="t"))
    await until_listening(server.admin, "job")
    proxy.lose_reply_to, proxy.request_delay = owner.encode(), 0.05
    await bearer(flaky).release()
    assert await waiter and proxy.replies_lost == 1
    assert await bearer(rival).owned()


async def test_a_repeated_deletion_of_a_string_is_a_success(server, proxy, flaky):
    server.admin.set("job", "t")
    proxy.lose_reply_to = b"\r\nfind\r\n"
    await bearer(flaky).release()
    assert proxy.replies_lost == 1 and not server.admin.exists("job")


async def test_a_full_server_still_extends(server, client):
    lock = bearer(client)
    await lock.acquire()
    server.admin.config_set("maxmemory", 1)
    assert await lock.extend(100)
    await bearer(client, lock.local.token).release()
    with pytest.raises(LockNotOwnedError):
        await lock.release()


async def test_a_failed_release_may_be_only_logged(server, side, warnings_logged):
    lock = side.ours(timeout=100)
    lock.lock.raise_on_release_error = False
    async with lock:
        server.admin.delete("job")
    assert warnings_logged() == ["lock 'job': can't release it, as it is no longer owned"]


@pytest.mark.full
async def test_on_cluster():
    with ClusterGroup() as group:
        for blocking in False, True:
            async with Side(group.masters[0].port, blocking, cluster=True) as side:
                for master in group.masters:
                    name = group.name_on(master)
                    first, elsewhere, second = (side.ours(name, timeout=100) for _ in range(3))
                    await first.acquire(token="t")
                    waiter = asyncio.create_task(second.acquire())
                    await until_listening(master.admin, name)
                    await elsewhere.set_token(b"t")
                    assert await elsewhere.extend(100) and master.admin.ttl(name) > 100
                    await elsewhere.release()
                    assert await waiter and await second.owned() and not await first.owned()
                    await second.release()
