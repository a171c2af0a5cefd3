"""The virtual world behaves as the real one does."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from aiolock import AsyncRedisLock, AsyncRedlock, LockLostError, LockUnavailableError
from aiolock._base import clock

from . import Process, Replica, Server, World, simulated


@pytest.mark.parametrize("protocol", [2, 3])
@simulated
async def test_a_lock_is_renewed_for_virtual_minutes_and_handed_on(world, server, rival, protocol):
    async with AsyncRedisLock(server.client(protocol=protocol), "job") as first:
        waiter = asyncio.create_task(AsyncRedisLock(rival, "job").acquire())
        await asyncio.sleep(120)
        assert server.admin.hexists("job", first.owner)
    second = await waiter
    assert second.fence > first.fence
    assert world.now == pytest.approx(120, abs=0.01)
    await second.release()


def test_other_threads_keep_real_time_and_chance():
    with World() as world, ThreadPoolExecutor(1) as thread:
        chance = world.random.getstate()
        assert time.monotonic() <= thread.submit(clock.now).result() <= time.monotonic()
        thread.submit(clock.jitter, 0, 1).result()
        thread.submit(clock.new_id).result()
        assert world.random.getstate() == chance
        assert clock.now() == 0


@simulated
async def test_each_machine_keeps_its_own_time(world):
    fast_server = Server(world, rate=2)
    fast_server.admin.set("key", 1, px=10_000)
    sleeper = Process(world, "slow", rate=0.5).spawn(asyncio.sleep(2))
    await asyncio.sleep(3.9)
    assert not sleeper.done()
    assert fast_server.admin.pttl("key") == pytest.approx(2200, abs=2)
    await asyncio.sleep(1.2)
    assert sleeper.done()
    assert not fast_server.admin.exists("key")


@simulated
async def test_others_go_on_while_a_loop_is_blocked(world, process, client, rival):
    hold = await AsyncRedisLock(client, "job", lease=1).acquire()
    successor = Process(world, "other").spawn(AsyncRedisLock(rival, "job").acquire())
    process.block(1.1)
    assert hold.lost
    assert successor.result().fence > hold.fence


@pytest.mark.parametrize(("silently", "heard"), [(False, 0), (True, 1)])
@simulated
async def test_a_killed_subscriber_is_counted_only_if_its_machine_died(world, server, client, rival, silently, heard):
    async with AsyncRedisLock(client, "job"):
        other = Process(world, "other")
        other.spawn(AsyncRedisLock(rival, "job").acquire())
        await asyncio.sleep(1)
        channel = server.admin.pubsub_channels()[0]
        other.kill(silently)
        await asyncio.sleep(0.01)
        assert server.admin.publish(channel, "") == heard


@simulated
async def test_a_lost_reply_is_to_a_request_that_ran(server, proxy):
    client = proxy.client(retry=None)
    proxy.lose_reply_to = b"counter"
    with pytest.raises(redis.ConnectionError):
        await client.incr("counter")
    assert (server.admin.get("counter"), proxy.replies_lost) == ("1", 1)


@simulated
async def test_silence_loses_a_hold(proxy, flaky):
    with pytest.raises(LockLostError, match="renewed in time"):
        async with AsyncRedisLock(flaky, "job"):
            proxy.silent = True
            await asyncio.sleep(30)


@simulated
async def test_a_paused_server_answers_when_it_resumes(server, client):
    with server.paused():
        reply = asyncio.create_task(client.incr("counter"))
        await asyncio.sleep(1)
        assert not reply.done()
    assert await reply == 1


@simulated
async def test_a_server_comes_back_empty_or_as_a_stale_copy(server, client):
    server.admin.set("key", "old")
    snapshot = server.snapshot()
    server.admin.set("key", "new")
    server.kill()
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, "job").acquire()
    server.start(snapshot)
    assert await client.get("key") == b"old"
    server.kill()
    server.start()
    assert server.admin.keys() == []


@simulated
async def test_a_server_is_old_until_it_restarts(server):
    script = "return redis.call('info', 'server')"
    assert "uptime_in_seconds:86400\r\n" in server.admin.eval(script, 0)
    server.kill()
    server.start()
    await asyncio.sleep(2.5)
    info = server.admin.info("server")
    assert info["uptime_in_seconds"] == 2
    assert info["server_time_usec"] == server.engine.microseconds()


@simulated
async def test_wait_blocks_its_connection_until_replicas_answer_or_it_times_out(world, server, client):
    Replica(server, lag=0.05)
    frozen = Replica(server)
    frozen.freeze()
    for wanted, seconds in (1, 0.1), (2, 2):
        began = world.now
        replies = await client.pipeline(transaction=False).set("key", 1).wait(wanted, 2000).ping().execute()
        assert replies == [True, 1, True]
        assert world.now - began == pytest.approx(seconds, abs=0.01)
    info = server.admin.info("replication")
    assert (info["slave0"]["offset"], info["slave0"]["lag"]) == (info["master_repl_offset"], 0)
    assert (info["slave1"]["state"], info["slave1"]["lag"]) == ("online", 2)
    frozen.thaw()
    assert await client.wait(2, 0) == 2


@simulated
async def test_a_promoted_replica_has_only_what_had_reached_it(server):
    replica = Replica(server, lag=1)
    server.admin.set("early", 1)
    await asyncio.sleep(1.5)
    server.admin.set("late", 1)
    replica.promote()
    await asyncio.sleep(2)
    assert server.admin.keys() == ["early"]
    assert server.admin.info("replication")["connected_slaves"] == 0


@simulated
async def test_timers_stand_still_in_a_suspend_and_the_clock_goes_on(world, process):
    other = Process(world, "other")
    sleeper = other.spawn(asyncio.sleep(2))
    await asyncio.sleep(1)
    other.suspend(10)
    await asyncio.sleep(10.9)
    assert not sleeper.done()
    await asyncio.sleep(0.2)
    assert sleeper.done()
    before = clock.now(), process.loop.time()
    process.suspend(60)
    assert (clock.now() - before[0], process.loop.time() - before[1]) == pytest.approx((60, 0))


@simulated
async def test_a_step_of_a_servers_clock_expires_keys(server):
    server.admin.set("key", 1, ex=30)
    server.clock.step(31)
    assert not server.admin.exists("key")


@simulated
async def test_a_watched_key_that_expires_aborts_the_transaction(client):
    await client.set("key", 1, px=100)
    async with client.pipeline() as pipeline:
        await pipeline.watch("key")
        await asyncio.sleep(0.2)
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            await pipeline.set("other", 1).execute()


@simulated
async def test_a_redlock_tells_the_servers_apart(world, server, proxy):
    async with AsyncRedlock([Server(world).client() for _ in range(3)], "job"):
        pass
    with pytest.raises(ValueError, match="independent"):
        await AsyncRedlock([server.client(), proxy.client(), Server(world).client()], "job").acquire()


@simulated
async def test_a_buffered_protocol_can_take_over_a_connection(server):
    received, lost = bytearray(), asyncio.Event()

    class Reader(asyncio.BufferedProtocol):
        """Takes three bytes at a time."""

        buffer = bytearray(3)

        def get_buffer(self, hint):
            return self.buffer

        def buffer_updated(self, size):
            received.extend(self.buffer[:size])

        def connection_lost(self, error):
            lost.set()

    transport, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, server.host, server.port)
    transport.set_protocol(Reader())
    transport.write(b"*1\r\n$4\r\nPING\r\n")
    await asyncio.sleep(1)
    server.kill()
    await lost.wait()
    assert received == b"+PONG\r\n"
    assert transport.is_closing()
