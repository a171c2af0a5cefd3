"""`aiolock list`, `show` and `release`."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import os
import re
import signal
from datetime import datetime

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, Holder, __version__

from ..support.waiting import cancel, until, until_waiting, use
from .tools import LONG


async def test_list_and_show_describe_the_holder(aiolock, client, rival):
    await client.hset("job:data", "field", "value")
    await use(AsyncRedisLock(client, "kept", min_hold=LONG))
    async with (lock := AsyncRedisLock(client, "job", lease=LONG, label="nightly")) as hold:
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "job")))
        await until_waiting(lock, 1)
        (holder,) = (await lock.info()).holders
        table, array, one, free = await asyncio.gather(
            aiolock("list"), aiolock("list", "j*", "--json"), aiolock("show", "job"), aiolock("show", "no", "--json")
        )
        await cancel(waiter)

    header, job, kept = table.out.splitlines()
    assert header.split() == ["NAME", "HOLDER", "LABEL", "AGE", "LEFT", "FENCE", "WAITING", "LONGEST"]
    assert job.split()[:4] == ["job", holder.host, "pid", str(os.getpid())]
    assert job.split()[-3:-1] == [str(hold.fence), "1"] and job.split()[-4].startswith("9m") and "nightly" in job
    assert re.fullmatch(r"[\dm.]+s", job.split()[-1]) and re.search(r"longest wait +[\dm.]+s", one.out)
    assert "kept by min_hold" in kept and kept.split()[-2:] == ["0", "-"]
    assert "permits" not in one.out
    assert all(str(fact) in one.out for fact in (hold.owner, hold.fence, holder.host, holder.task, "nightly"))
    assert free.json() == {"name": "no", "holders": [], "waiting": 0, "longest_wait": None}

    (listed,) = array.json()
    (fields,) = listed.pop("holders")
    assert listed.pop("longest_wait") > 0
    assert listed == {"name": "job", "waiting": 1} and LONG / 2 < fields["remaining"] <= LONG
    fields["acquired_at"] = datetime.fromisoformat(fields["acquired_at"])
    assert Holder(**fields) == dataclasses.replace(holder, remaining=fields["remaining"])


async def test_version_needs_no_server(aiolock):
    assert await aiolock("--version", url=None) == (0, f"aiolock {__version__}\n", "")


async def test_list_sorts_by_name_age_or_waiting(aiolock, client, rival):
    await client.hset("a-foreign", "0b9d4c1e-5a57-4f0b-9c53-2f6f1d8e7a10:1", 1)  # as Redisson's, which gives no age
    await client.expire("a-foreign", LONG)
    locks = {name: AsyncRedisLock(client, name, lease=LONG) for name in "cdb"}
    waiters = []
    async with contextlib.AsyncExitStack() as holds:
        for lock in locks.values():
            await holds.enter_async_context(lock)
            await until(functools.partial(has_aged, lock))
        for name, place in ("d", 1), ("c", 1), ("b", 1), ("b", 2):
            waiters.append(asyncio.create_task(use(AsyncRedisLock(rival, name))))
            await until_waiting(locks[name], place)
            await until(functools.partial(has_waited, locks[name]))
        default, age, waiting, table, bad = await asyncio.gather(
            aiolock("list", "--json"),
            aiolock("list", "--json", "--sort", "age"),
            aiolock("list", "--json", "--sort", "waiting"),
            aiolock("list", "--sort", "waiting"),
            aiolock("list", "--sort", "size"),
        )
        await cancel(*waiters)
    orders = ["".join(info["name"][0] for info in result.json()) for result in (default, age, waiting)]
    assert orders == ["abcd", "cdba", "bdca"]
    assert [line[0] for line in table.out.splitlines()[1:]] == list("bdca")
    assert bad.refused(2, "--sort")


async def has_aged(lock):
    """For long enough that a later grant is in another millisecond."""
    return (await lock.info()).holders[0].remaining < LONG - 0.002


async def has_waited(lock):
    """For long enough that a later waiter's wait is shorter, to the millisecond."""
    return (await lock.info()).longest_wait > 0.1


async def test_show_gives_the_permits_of_a_weighted_hold(aiolock, client):
    async with AsyncRedisSemaphore(client, "budget", 10, permits=7, lease=LONG):
        text, data = await asyncio.gather(aiolock("show", "budget"), aiolock("show", "budget", "--json"))
    assert re.search(r"^permits +7 *$", text.out, re.MULTILINE) and data.json()["holders"][0]["permits"] == 7


async def test_release_promises_a_prompt_end_only_of_our_own_holders(aiolock, client):
    await client.hset("theirs", "0b9d4c1e-5a57-4f0b-9c53-2f6f1d8e7a10:1", 1)
    await client.expire("theirs", LONG)
    hold = await AsyncRedisLock(client, "ours", lease=LONG).acquire()
    ours, theirs = await asyncio.gather(aiolock("release", "ours", "--yes"), aiolock("release", "theirs", "--yes"))
    await until(lambda: hold.lost)  # long before its first renewal
    assert ours.status == theirs.status == 0
    assert "within about a second" in ours.out and "after 0.75 s" in ours.out and "is not told" in theirs.out


async def test_show_and_release_know_a_vanished_holder(aiolock, server, client, rival):
    hold = await AsyncRedisLock(client, "job", lease=LONG).acquire()
    await until(lambda: server.admin.pubsub_channels("*:held:*"))
    server.admin.flushall()
    waiter = asyncio.create_task(use(lock := AsyncRedisLock(rival, "job")))

    async def has_answered():
        return (info := await lock.info()) and [holder.owner for holder in info.holders] == [hold.owner]

    await until(has_answered)
    shown = await aiolock("show", "job")
    assert f"owner {hold.owner} (its key has vanished" in shown.out and "another library" not in shown.out
    assert not waiter.done()
    released = await aiolock("release", "job", "--yes")
    assert released.status == 0 and "no longer waited for" in released.out
    await asyncio.wait_for(waiter, 20)


async def test_names_and_labels_print_as_inert_text(aiolock, client):
    text = "[red]é[/bold]:smile:\x1b[2J\x9b\r\n\x07\u202e"
    spelt = r"[red]é[/bold]:smile:\x1b[2J\x9b\r\n\x07\u202e"
    async with AsyncRedisLock(client, text, lease=LONG, label=text):
        table, one, data = await asyncio.gather(aiolock("list"), aiolock("show", text), aiolock("show", text, "--json"))
    assert table.out.count(spelt) == one.out.count(spelt) == 2
    assert data.json()["name"] == text
    assert all(result.out.replace("\n", "").isprintable() for result in (table, one, data))


@pytest.mark.full
async def test_watch_follows_changes_until_ctrl_c(start, client):
    piped, live = await asyncio.gather(start("list", "--watch", "--json"), start("list", "--watch", terminal=True))
    assert await piped.line() == "[]"
    await live.shows("WAITING")
    async with AsyncRedisLock(client, "newcomer", lease=LONG):
        while not (locks := json.loads(await piped.line())):
            pass
        assert locks[0]["name"] == "newcomer"
        await live.shows("newcomer")
    live.type("\x03")
    result = await live.result()
    assert result.status == -signal.SIGINT and "Traceback" not in result.out


async def test_a_closed_pipe_ends_it_quietly(aiolock):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        assert await aiolock("list", "--watch", stdout=closed) == (128 + signal.SIGPIPE, "", "")


async def test_release_needs_consent_and_among_several_holders_an_owner(aiolock, client):
    semaphore = AsyncRedisSemaphore(client, "pool", 2, lease=LONG)
    first, second = await semaphore.acquire(), await semaphore.acquire()
    several, unasked, stranger = await asyncio.gather(
        aiolock("release", "pool", "--yes"),
        aiolock("release", "pool", "--owner", first.owner),
        aiolock("release", "pool", "--owner", "nobody", "--yes"),
    )
    assert several.refused(1, "--owner") and first.owner in several.out and second.owner in several.out
    assert unasked.refused(1, "--yes") and stranger.refused(1, "does not hold")
    assert len((await semaphore.info()).holders) == 2

    done = await aiolock("release", "pool", "--owner", first.owner, "--yes")
    assert done.status == 0 and "within about a second" in done.out and second.owner not in done.out
    assert [holder.owner for holder in (await semaphore.info()).holders] == [second.owner]


@pytest.mark.full
async def test_release_asks_and_frees_only_the_holder_shown(start, client):
    locks = {name: AsyncRedisLock(client, name, lease=LONG) for name in ("agreed", "declined", "changed")}
    holds = [await lock.acquire() for lock in locks.values()]
    commands = [await start("release", name, terminal=True) for name in locks]
    for command, hold in zip(commands, holds, strict=True):
        await command.shows("[y/N]")
        assert hold.owner in command.screen()
    await holds[2].release()
    await locks["changed"].acquire()
    for command, answer in zip(commands, ("y\n", "\n", "y\n"), strict=True):
        command.type(answer)
    assert [(await command.result()).status for command in commands] == [0, 1, 1]
    assert [await lock.locked() for lock in locks.values()] == [False, True, True]


async def test_release_leaves_data_alone(aiolock, client):
    await client.set("string", "private")
    await client.hset("hash", "field", "private")
    string, table = await asyncio.gather(aiolock("release", "string", "--yes"), aiolock("release", "hash", "--yes"))
    assert string.refused(65, "left alone") and table.refused(65, "a hash")
    assert "private" not in str((string, table)) and await client.exists("string", "hash") == 2
