"""Each window that stays open ends where docs/guarantees.md says, and each protection costs no more than it says.

Seeds excuse an overlap anywhere inside a window, and seldom come near its edge. These tests stand at the edge.
"""

import asyncio

import pytest

from aiolock import AsyncRedisLock, LockLostError

from . import Process, Replica, simulated


async def work(client, seconds, **options):
    """A body that takes no notice of a loss."""
    hold = await AsyncRedisLock(client, "job", cancel_on_loss=False, **options).acquire()
    await asyncio.sleep(seconds)
    await asyncio.gather(hold.release(), return_exceptions=True)


async def entry(world, client):
    """The true time at which a rival gets in."""
    async with AsyncRedisLock(client, "job"):
        return world.now


async def start_holder(world, client, age, seconds=5, **options):
    holder = Process(world, "holder")
    holder.spawn(work(client, seconds, **options))
    await asyncio.sleep(age)
    return holder


@pytest.mark.parametrize("flushed_at", [0.01, 0.26])
@simulated
async def test_a_rival_after_the_first_quarter_second_waits(world, server, client, rival, flushed_at):
    await start_holder(world, client, flushed_at)
    server.admin.flushall()
    await asyncio.sleep(0.26 - flushed_at)
    assert 5 < await entry(world, rival) < 5.07


@simulated
async def test_a_holder_that_is_paused_for_under_three_quarters_of_a_second_is_waited_for(world, server, client, rival):
    holder = await start_holder(world, client, 1)
    server.admin.flushall()
    holder.pause(0.74)
    assert 5 < await entry(world, rival) < 5.07


@simulated
async def test_a_holder_that_is_back_soon_after_a_restart_is_waited_for(world, server, proxy, flaky, rival):
    await start_holder(world, flaky, 1)
    proxy.refusing = True
    server.kill()
    server.start()
    world.after(0.1, setattr, proxy, "refusing", False)
    assert 5 < await entry(world, rival) < 5.07


@simulated
async def test_a_vanished_holder_is_waited_for_until_its_deadline_and_no_longer(world, server, client, rival):
    await start_holder(world, client, 0.5, seconds=60, lease=3)
    server.admin.flushall()
    assert 3 * 0.99 - 0.021 < await entry(world, rival) < 3.1


@pytest.mark.parametrize(("works_until", "free_at"), [(1.3, 1.3), (1.74, 1.74), (60, 1.75)])
@simulated
async def test_a_force_release_waits_three_quarters_of_a_second_at_most(world, client, rival, works_until, free_at):
    await start_holder(world, client, 1, seconds=works_until)
    await AsyncRedisLock(rival, "job").force_release()
    assert free_at < await entry(world, rival) < free_at + 0.02


@simulated
async def test_a_clock_step_takes_no_more_than_its_size_off_that_wait(world, server, client, rival):
    await start_holder(world, client, 1, seconds=60)
    await AsyncRedisLock(rival, "job").force_release()
    server.clock.step(0.3)
    assert 1.45 < await entry(world, rival) < 1.47


@simulated
async def test_a_frozen_holder_delays_its_successors_once(world, client, rival):
    holder = await start_holder(world, client, 0.5, lease=3)
    holder.pause(600)
    assert 3 < await entry(world, rival) < 3 + 0.75 + 0.07
    for _ in range(10):
        await asyncio.sleep(30)
        began = world.now
        assert await entry(world, rival) - began < 0.01


@pytest.mark.parametrize(("age", "delay"), [(0, 0.35), (2, 0)])
@simulated
async def test_only_a_server_that_has_just_started_holds_the_first_acquire_back(world, server, rival, age, delay):
    server.kill()
    server.start()
    await asyncio.sleep(age)
    assert await entry(world, rival) == pytest.approx(age + delay, abs=0.01)


@pytest.mark.parametrize("begins_at", [0.1, 0.11, 0.12, 0.13])
@simulated
async def test_a_short_lease_outlasts_a_stall_that_another_write_began(world, server, proxy, flaky, begins_at):
    replica, proxy.latency = Replica(server), 0.004
    await entry(world, flaky)
    replica.freeze()
    other = asyncio.create_task(entry(world, flaky))
    await asyncio.sleep(begins_at)
    async with AsyncRedisLock(flaky, "short", lease=0.15) as hold:
        await asyncio.sleep(1)
        assert not hold.lost
    await other


@pytest.mark.parametrize("trouble", [Replica.freeze, Replica.kill])
@simulated
async def test_a_failed_replica_costs_one_stall(world, server, rival, trouble):
    replica, _ = Replica(server), Replica(server)
    await entry(world, rival)
    trouble(replica)
    stalled = 0
    for _ in range(50):
        began = world.now
        stalled += await entry(world, rival) - began
        await asyncio.sleep(0.2)
    assert stalled < 0.5 + 50 * 0.002


@simulated
async def test_a_short_suspend_does_not_put_off_the_end_of_a_lease(world, server):
    process = Process(world, "laptop")

    async def sleep_inside():
        with pytest.raises(LockLostError):
            async with AsyncRedisLock(server.client(), "job", lease=5.1, renew=False):
                await asyncio.sleep(60)
        return world.now

    began, ending = world.now, process.spawn(sleep_inside())
    await asyncio.sleep(1.5)
    process.suspend(0.7)
    await asyncio.sleep(10)
    assert ending.result() - began < 5.1


@simulated
async def test_a_write_that_is_out_of_time_waits_for_one_slice_only(world, server, proxy, flaky):
    replica, proxy.latency = Replica(server), 0.004
    await entry(world, flaky)
    replica.freeze()
    began = world.now
    async with AsyncRedisLock(flaky, "short", lease=0.15):
        assert world.now - began < 0.075


@simulated
async def test_no_slice_is_begun_that_would_end_past_a_writes_share(world, server, flaky):
    replica = Replica(server)
    await entry(world, flaky)
    replica.freeze()
    began = world.now
    async with AsyncRedisLock(flaky, "short", lease=0.4):
        assert world.now - began < 0.1
