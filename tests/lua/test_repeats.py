"""Every script may run twice, or late."""

import asyncio

import hiredis
import pytest

from aiolock import AsyncRedisLock, LockLostError

from ..support.queues import until_listening
from ..support.redisson import RedissonLock
from ..support.waiting import LONG, until, until_waiting, use

SCRIPT = b"EVAL"


@pytest.fixture
def sent(proxy):
    """sent() returns the scripts that went through the proxy since the last call."""
    proxy.recording = []
    reader = hiredis.Reader()

    def take():
        while proxy.recording:
            reader.feed(proxy.recording.pop(0))
        scripts = [command for command in iter(reader.gets, False) if command[0].startswith(SCRIPT)]
        assert scripts
        return scripts

    return take


def replay(server, scripts):
    for script in scripts:
        server.admin.execute_command(script[0].decode(), *script[1:])


async def test_a_lost_reply_to_an_acquire_gives_one_hold_and_one_fence(server, proxy, flaky, rival):
    """Redisson 7367: a re-sent acquire counted twice, so the lock was never freed."""
    proxy.lose_reply_to = SCRIPT
    hold = await AsyncRedisLock(flaky, "job").try_acquire()
    assert proxy.replies_lost == 1
    (holder,) = (await AsyncRedisLock(rival, "job").info()).holders
    assert (holder.owner, holder.count, holder.fence) == (hold.owner, 1, hold.fence)
    await hold.release()
    assert not server.admin.exists("job")


async def test_lost_replies_to_a_reentry_and_its_exit_count_once(server, proxy, flaky):
    """Redisson 7367."""
    lock = AsyncRedisLock(flaky, "job", lease=LONG)
    async with lock as outer:
        proxy.lose_reply_to = SCRIPT
        async with lock as inner:
            assert (server.admin.hget("job", outer.owner), inner.fence) == ("2", outer.fence)
            proxy.lose_reply_to = SCRIPT
        assert server.admin.hget("job", outer.owner) == "1"
    assert proxy.replies_lost == 2
    assert not server.admin.exists("job")


async def test_a_lost_reply_to_a_release_is_no_loss(server, proxy, flaky, rival, warnings_logged):
    """Redisson 7367: the second copy found nothing, and that was reported as an error."""
    async with AsyncRedisLock(flaky, "job", lease=LONG) as hold:
        successor = asyncio.create_task(AsyncRedisLock(rival, "job").acquire())
        await until_listening(server.admin, "job")
        proxy.lose_reply_to = SCRIPT
    assert (proxy.replies_lost, hold.lost, warnings_logged()) == (1, False, [])
    await (await successor).release()


async def test_a_lost_reply_to_a_renewal_is_no_loss(server, proxy, flaky):
    async with AsyncRedisLock(flaky, "job", lease=LONG) as hold:
        proxy.lose_reply_to = SCRIPT
        await hold.extend(2 * LONG)
        assert proxy.replies_lost == 1
        assert hold.remaining > LONG


async def test_lost_replies_to_a_waiter_give_one_place_and_one_hold(server, proxy, client, flaky, no_timer):
    lock = AsyncRedisLock(client, "job", lease=LONG)
    async with lock:
        proxy.lose_reply_to = SCRIPT
        waiter = asyncio.create_task(use(AsyncRedisLock(flaky, "job", lease=LONG)))
        await until_listening(server.admin, "job")
        assert (proxy.replies_lost, (await lock.info()).waiting) == (1, 1)
        proxy.lose_reply_to = SCRIPT
    await asyncio.wait_for(waiter, 30)
    assert proxy.replies_lost == 2
    assert await lock.info() is None


async def test_a_release_that_finds_nothing_the_first_time_is_a_loss_even_on_a_new_connection(server, proxy, flaky):
    with pytest.raises(LockLostError):
        async with AsyncRedisLock(flaky, "job", lease=LONG):
            proxy.cut()
            server.admin.delete("job")
            await AsyncRedisLock(flaky, "other").locked()


async def test_a_repeated_acquire_keeps_the_count_and_the_fence(server, flaky, rival, sent):
    async with AsyncRedisLock(flaky, "job", lease=LONG) as hold:
        replay(server, sent() * 2)
        (holder,) = (await AsyncRedisLock(rival, "job").info()).holders
        assert (holder.count, holder.fence) == (1, hold.fence)
    assert not server.admin.exists("job")


async def test_no_late_script_shortens_a_hold(server, flaky, sent):
    lock = AsyncRedisLock(flaky, "job", lease=10)
    async with lock as hold:
        await use(lock)
        await hold.extend(1)
        early = sent()
        await hold.extend(LONG)
        for script in early:
            replay(server, [script])
            assert server.admin.pttl("job") > (LONG - 60) * 1000


async def test_the_late_scripts_of_one_holder_leave_the_next_alone(server, flaky, sent):
    lock = AsyncRedisLock(flaky, "job", lease=10)
    async with lock as first:
        await use(lock)
        await first.extend(2 * LONG)
    late = sent()
    async with AsyncRedisLock(flaky, "job", lease=LONG):
        before = server.admin.hgetall("job")
        for script in late:
            replay(server, [script])
            assert server.admin.hgetall("job") == before
            assert (LONG - 60) * 1000 < server.admin.pttl("job") <= LONG * 1000


async def test_a_late_renewal_revives_nothing(server, flaky, sent):
    async with AsyncRedisLock(flaky, "job") as hold:
        sent()
        await hold.extend()
        renewal = sent()
    replay(server, renewal)
    assert not server.admin.exists("job")


async def test_an_acquire_that_lands_after_its_release_is_an_orphan_for_one_lease(server, flaky, rival, sent):
    async with AsyncRedisLock(flaky, "job", lease=1):
        acquire = sent()
    replay(server, acquire)
    assert 0 < server.admin.pttl("job") <= 1000
    await use(AsyncRedisLock(rival, "job", wait=30))


async def test_a_repeated_force_release_spares_the_next_holder(server, proxy, client, rival, flaky, sent):
    first = await AsyncRedisLock(client, "job", lease=LONG).acquire()
    waiter = asyncio.create_task(AsyncRedisLock(rival, "job", lease=LONG).acquire())
    await until_waiting(AsyncRedisLock(client, "job"), 1)
    proxy.lose_reply_to = first.owner.encode()
    assert await AsyncRedisLock(flaky, "job").force_release()
    assert proxy.replies_lost == 1
    second = await waiter
    replay(server, sent())
    assert server.admin.hexists("job", second.owner)
    await second.release()


async def test_force_release_spares_a_holder_that_came_after_its_look(server, proxy, flaky):
    first, second = (RedissonLock(server.admin, "job", LONG) for _ in range(2))
    assert first.try_lock()
    before = server.scripts_run()
    proxy.reply_delay = 0.3
    eviction = asyncio.create_task(AsyncRedisLock(flaky, "job").force_release())
    await until(lambda: server.scripts_run() > before)
    assert first.unlock() and second.try_lock()
    assert await eviction is False
    assert server.admin.hexists("job", second.owner)
