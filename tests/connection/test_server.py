"""A server that restarts, is full, or takes no writes."""

import asyncio

import hiredis
import pytest
import redis

from aiolock import AsyncRedisLock, LockLostError, LockUnavailableError

from ..support.queues import no_polling, pushed_hand_off, until_listening, within
from ..support.servers import HOST, Server, free_port
from ..support.waiting import LONG, cancel, until, until_waiting, use


def restart(server):
    server.kill()
    server.start()


def fill(server):
    server.admin.config_set("maxmemory", 1)
    with pytest.raises(redis.ResponseError, match="maxmemory"):
        server.admin.set("anything", "more")


async def test_after_an_empty_restart_the_holder_is_told_and_fences_still_rise(server, client):
    lock = AsyncRedisLock(client, "job", lease=4.5)
    with pytest.raises(LockLostError, match="no longer has it"):
        async with lock as first:
            restart(server)
            await asyncio.sleep(30)
    assert not server.admin.exists("job")
    assert (await use(lock)).fence > first.fence


async def test_a_hold_survives_a_restart_that_keeps_the_data(server, client):
    async with AsyncRedisLock(client, "job", lease=LONG) as hold:
        server.admin.save()
        restart(server)
        await hold.extend(2 * LONG)
        assert server.admin.pttl("job") > LONG * 1000
    assert not server.admin.exists("job")


async def test_waiters_ride_out_a_restart_and_are_pushed_again(server, client, rival, no_timer):
    first = await AsyncRedisLock(client, "job", lease=LONG).acquire()
    waiters = asyncio.gather(*(use(AsyncRedisLock(each, "job", lease=LONG)) for each in [client, rival] * 3))
    await until_listening(server.admin, "job", 6)
    server.kill()
    await asyncio.sleep(0.3)
    server.start()
    await first.wait_lost()
    fences = {hold.fence for hold in await asyncio.wait_for(waiters, 30)}
    assert len(fences) == 6 and min(fences) > first.fence
    with pytest.raises(LockLostError):
        await first.release()
    await pushed_hand_off(server.admin, client, rival, "next")


async def test_a_full_server_refuses_a_new_hold_and_keeps_nothing_of_it(server, client):
    fill(server)
    with within(2), pytest.raises(LockUnavailableError, match="maxmemory"):
        await AsyncRedisLock(client, "job").try_acquire()
    assert server.admin.keys() == []


async def test_a_full_server_still_renews_reenters_and_releases(server, client, warnings_logged):
    lock = AsyncRedisLock(client, "job", lease=1.5)
    async with lock as hold:
        fill(server)
        server.admin.script_flush()
        async with lock:
            await asyncio.sleep(2)
        assert server.admin.hexists("job", hold.owner)
    assert not server.admin.exists("job")
    assert warnings_logged() == []


async def test_a_full_server_still_serves_its_queue(server, client, rival, no_timer):
    order, waiters = [], []
    lock = AsyncRedisLock(rival, "job", lease=LONG)
    with no_polling():
        async with AsyncRedisLock(client, "job", lease=LONG) as hold:
            for number in range(4):
                waiters.append(asyncio.create_task(use(lock, lambda n=number: order.append(n))))
                await until_listening(server.admin, "job", number + 1)
            fill(server)
            await hold.extend(2 * LONG)
            await cancel(waiters.pop(1))
            await until_waiting(lock, 3)
        await asyncio.wait_for(asyncio.gather(*waiters), 30)
    assert order == [0, 2, 3]
    assert await lock.info() is None


async def test_a_full_server_still_lets_a_waiter_in_after_an_expiry(server, client, rival):
    await AsyncRedisLock(client, "job", lease=LONG).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, "job")))
    await until_listening(server.admin, "job")
    fill(server)
    server.admin.pexpire("job", 1)
    server.admin.execute_command("CLIENT", "KILL", "TYPE", "pubsub")  # makes the waiter look now
    await asyncio.wait_for(waiter, 30)


async def test_a_full_server_still_answers_an_operator(server, client, rival):
    hold = await AsyncRedisLock(client, "job", lease=LONG).acquire()
    await until(lambda: server.admin.pubsub_channels("*:evicted"))  # a full Redis 8 refuses new subscriptions
    fill(server)
    lock = AsyncRedisLock(rival, "job")
    assert (await lock.info()).holders[0].owner == hold.owner
    assert await lock.force_release()
    await hold.wait_lost()
    await until(lambda: not server.admin.exists("job"))


async def test_subscriptions_that_a_full_server_refused_are_made_once_it_has_room(
    server, client, rival, monkeypatch, warnings_logged
):
    refusal, refused = b"return redis.error_reply('OOM command not allowed')", set()

    def as_on_a_full_redis_8(subscription, connection):
        refused.add(subscription.channel.rpartition(b":")[2])
        return hiredis.pack_command((b"EVAL", refusal, b"0"))

    with monkeypatch.context() as patch:
        patch.setattr("aiolock._net.subscriber._Subscription.pack", as_on_a_full_redis_8)
        hold = await AsyncRedisLock(client, "job", lease=LONG).acquire()
        waiter = asyncio.create_task(use(AsyncRedisLock(rival, "job")))
        await until(lambda: {b"evicted", b"queue"} <= refused)
    await until(lambda: server.admin.pubsub_channels("*:held:0"))
    await until_listening(server.admin, "job")
    await hold.release()
    await waiter
    assert warnings_logged() == []


@pytest.mark.parametrize("taken", [False, True])
async def test_a_read_only_replica_is_unavailable_never_busy(server, client, closing, taken):
    with Server(f"replicaof {HOST} {server.port}") as replica:
        if taken:
            await AsyncRedisLock(client, "job", lease=LONG).acquire()
            await until(lambda: replica.admin.exists("job"))
        lock = AsyncRedisLock(closing(replica.client()), "job")
        for wait in (0, None):
            with within(2), pytest.raises(LockUnavailableError, match=r"read.only"):
                await lock.try_acquire(wait=wait)


async def test_a_holder_whose_server_turns_read_only_is_told_in_time(server, client):
    with pytest.raises(LockLostError, match=r"read.only"):
        async with AsyncRedisLock(client, "job", lease=1.5):
            server.admin.replicaof(HOST, free_port())
            await asyncio.sleep(30)


async def test_a_hold_survives_a_short_refusal_of_its_renewals(server, client):
    async with AsyncRedisLock(client, "job", lease=3) as hold:
        server.admin.execute_command("ACL", "SETUSER", "default", "-@scripting")
        await until(lambda: hold.remaining < 1.7)  # past the first renewal
        server.admin.execute_command("ACL", "SETUSER", "default", "+@all")
        await until(lambda: hold.remaining > 2.2)
