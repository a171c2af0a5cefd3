"""AsyncRedisReadWriteLock: many readers or one writer, in arrival order."""

import asyncio
import random

import pytest

from aiolock import AsyncRedisReadWriteLock, LockConflictError, LockLostError, LockTimeoutError

from ..support.processes import program, says
from ..support.queues import until_listening
from ..support.sites import SOON, keys, leave_lost, owners, queue_up, soon, take
from ..support.waiting import LONG, cancel, until, until_waiting

NAME = "book"


def rw(client, lease=LONG, **options):
    return AsyncRedisReadWriteLock(client, NAME, lease=lease, **options)


@pytest.mark.parametrize("wanted", ["read", "write"])
@pytest.mark.parametrize("held", ["read", "write"])
async def test_only_readers_share(site, held, wanted):
    async with getattr(rw(site.client), held) as first:
        for client in site.client, site.rival:
            second = await soon(getattr(rw(client), wanted).try_acquire())
            assert (second is not None) == (held == wanted == "read")
            if second:
                assert second.fence > first.fence
                await second.release()
    assert site.keys() == []


async def test_arrival_order_with_adjacent_readers_together(site, spawn, no_timer):
    locks = [rw(site.client), rw(site.rival)]
    inside = [await take(locks[0].write)]
    groups = [["read"] * 3, ["write"], ["write"], ["read"] * 2, ["write"], ["read"]]
    queued = [[await queue_up(spawn, getattr(locks[i % 2], mode)) for i, mode in enumerate(each)] for each in groups]
    for tasks in queued:
        for hold in inside:
            assert not any(task.done() for task in tasks)
            await hold.release()
        fence = max(hold.fence for hold in inside)
        inside = await soon(asyncio.gather(*tasks))
        assert sorted(await owners(locks[0].read)) == sorted(hold.owner for hold in inside)
        assert min(hold.fence for hold in inside) > fence
    await inside[0].release()
    assert site.keys() == []


async def test_a_new_reader_does_not_pass_a_waiting_writer(site, spawn):
    async with rw(site.client).read:
        writer = await queue_up(spawn, rw(site.rival).write)
        assert await rw(site.rival).read.try_acquire() is None
    await (await soon(writer)).release()


async def test_a_reader_reenters_although_a_writer_waits(site, spawn):
    lock = rw(site.client, wait=0)
    async with lock.read as outer:
        writer = await queue_up(spawn, rw(site.rival).write)
        async with lock.read as inner:
            assert inner.fence == outer.fence
            assert [holder.count for holder in (await lock.read.info()).holders] == [2]
        assert not writer.done()
    await (await soon(writer)).release()


async def test_a_seeded_crowd_never_mixes_a_writer_with_anybody(site, no_timer):
    inside, crowds = [], set()

    async def work(seed):
        chance, lock = random.Random(seed), rw([site.client, site.rival][seed % 2])
        for _ in range(15):
            mode = chance.choice(["read", "read", "write"])
            if hold := await getattr(lock, mode).try_acquire(wait=chance.choice([0, 0.005, None, None])):
                async with hold:
                    inside.append(mode)
                    crowds.add(tuple(inside))
                    await asyncio.sleep(chance.random() * 0.003)
                    inside.remove(mode)

    await soon(asyncio.gather(*map(work, range(10))))
    assert {crowd for crowd in crowds if "write" in crowd} == {("write",)}
    assert ("read", "read") in crowds
    assert site.keys() == []


async def test_a_cancelled_writer_lets_in_the_readers_behind_it(site, spawn, no_timer):
    async with rw(site.client).read:
        writer = await queue_up(spawn, rw(site.client).write)
        readers = [await queue_up(spawn, rw(site.rival).read) for _ in range(2)]
        await until_listening(site.admin(NAME), NAME, 3)
        await cancel(writer)
        for hold in await soon(asyncio.gather(*readers)):
            await hold.release()
    assert site.keys() == []


async def test_a_writer_that_times_out_lets_in_the_reader_behind_it(client, rival, spawn, no_timer):
    async with rw(client).read:
        writer = spawn(take(rw(rival, wait=1).write))
        await until_waiting(rw(client).read, 1)
        await (await soon(take(rw(rival).read))).release()
        with pytest.raises(LockTimeoutError):
            await writer


async def test_a_writer_killed_in_the_queue_does_not_keep_readers_out(server, client, rival, monkeypatch):
    """A dead process delays the queue by 8 s at most, however long the present reader stays."""
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 0.5)
    async with rw(client).read:
        async with program(server.url, f"await AsyncRedisReadWriteLock(client, {NAME!r}).write.acquire()"):
            await until_listening(server.admin, NAME)
        hold = await rw(rival).read.try_acquire(wait=9)
        assert hold is not None
        await hold.release()


async def test_a_killed_reader_is_not_kept_alive_by_the_others(server, client, rival, spawn, no_timer):
    lines = f"await AsyncRedisReadWriteLock(client, {NAME!r}, lease=1).read.acquire()", "print('in')"
    async with rw(client).read as living:
        async with program(server.url, *lines, "await asyncio.sleep(600)") as process:
            await says(process, "in")
            writer = await queue_up(spawn, rw(rival).write)
            assert len(await owners(rw(client).read)) == 2

        async def alone():
            await living.extend()
            return await owners(rw(client).read) == [living.owner]

        await until(alone, SOON)
        assert not writer.done()
    await (await soon(writer)).release()
    assert keys(server) == []


async def test_a_writer_enters_as_the_last_readers_own_lease_ends(site, spawn, no_timer):
    async with rw(site.client).read:
        silent = await soon(take(rw(site.client, lease=1, renew=False).read))
        writer = await queue_up(spawn, rw(site.rival).write)
    assert site.admin(NAME).pttl(NAME) <= 2000  # the silent reader's lease, or the writer's turn
    hold = await soon(writer)
    assert silent.lost
    await hold.release()


async def test_a_short_lease_does_not_shorten_another_readers(site):
    async with rw(site.client).read as long:
        async with rw(site.rival, lease=5).read as short:
            await short.extend()
            assert site.admin(NAME).ttl(NAME) > LONG / 2
        assert await owners(rw(site.rival).read) == [long.owner]


async def test_a_writer_nests_a_read_and_still_excludes_readers(site):
    lock = rw(site.client, wait=0)
    async with lock.write as outer:
        async with lock.read as inner, lock.write:
            assert inner.fence == outer.fence
            assert await rw(site.rival).read.try_acquire() is None
        assert await rw(site.rival).read.try_acquire() is None
    assert site.keys() == []


async def test_a_nested_read_that_outlasts_its_writer_still_excludes_writers(client, rival):
    lock = rw(client, wait=0)
    async with lock.write:
        reading = await lock.read.acquire()
    assert await rw(rival).write.try_acquire() is None
    await reading.release()
    assert await lock.read.info() is None


@pytest.mark.parametrize("reentry", ["nested", "task"])
async def test_an_upgrade_raises_at_once_and_keeps_the_read(site, reentry):
    lock, another = (rw(site.client, reentry=reentry, wait=SOON) for _ in range(2))

    async def upgrade():
        for attempt in lock.write.acquire, another.write.try_acquire:
            with pytest.raises(LockConflictError, match="upgrade"):
                await attempt()
        assert await lock.read.owned() and site.keys() == [NAME]

    async with lock.read:
        await upgrade()
    await lock.read.acquire()
    await upgrade()
    await lock.read.release()
    async with lock.write:
        assert await lock.write.owned()


async def test_owned_tells_reading_from_writing(site):
    lock = rw(site.client)
    async with lock.read:
        assert (await lock.read.owned(), await lock.write.owned()) == (True, False)
        assert not await rw(site.rival).read.owned()
    async with lock.write:
        assert (await lock.read.owned(), await lock.write.owned()) == (True, True)


async def test_info_lists_each_reader_with_its_own_lease(site, spawn):
    first = await take(rw(site.client, label="first").read)
    second = await take(rw(site.rival, lease=60, label="second").read)
    await queue_up(spawn, rw(site.rival).write)
    info = await rw(site.client).write.info()
    assert [(each.owner, each.fence, each.label) for each in info.holders] == [
        (first.owner, first.fence, "first"),
        (second.owner, second.fence, "second"),
    ]
    assert info.holders[1].remaining <= 60 < info.holders[0].remaining
    assert info.waiting == 1


async def test_force_release_takes_one_reader_or_all(site, spawn, no_timer):
    lock = rw(site.rival)
    first, *others = [await take(rw(site.client).read) for _ in range(3)]
    writer = await queue_up(spawn, lock.write)
    assert await lock.read.force_release(owner=first.owner)
    with pytest.raises(LockLostError):
        await first.extend()
    assert await owners(lock.read) == [hold.owner for hold in others]
    assert await lock.read.force_release()
    await soon(writer)
    for hold in others:
        with pytest.raises(LockLostError):
            await hold.release()
    assert await owners(lock.read) == [writer.result().owner]
    assert await lock.write.force_release()
    await leave_lost(site, writer.result())
