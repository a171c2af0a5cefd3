"""The priority that a Redlock's waiter gets by waiting long, as its servers see it."""

import asyncio

import pytest

from ..support.clocks import about, timed
from ..verification.simulator import simulated
from .test_redlock import THEM, Fleet

PRIORITY = "job{job}:aiolock:dibs"


def priorities(fleet):
    return [server.admin.hget(PRIORITY, "ticket") for server in fleet.servers]


async def look_again(fleet, after):
    """Wake the waiters as a release would."""
    await asyncio.sleep(after)
    fleet.servers[0].admin.publish("redisson_lock__channel:{job}", 0)
    await asyncio.sleep(0.01)


async def starving(world, **options):
    fleet = Fleet(world)
    await fleet.warm_up()
    fleet.occupy(THEM, THEM, THEM)
    waiter = asyncio.create_task(fleet.lock().try_acquire(**options))
    await look_again(fleet, 0.4)
    assert priorities(fleet) == [None] * 3
    await look_again(fleet, 0.15)
    [ticket] = set(priorities(fleet))
    assert ticket is not None
    return fleet, waiter


@pytest.mark.parametrize("end", ["granted", "timed out", "cancelled"])
@simulated
async def test_a_waiter_has_priority_from_half_a_second_until_its_wait_ends(world, end):
    fleet, waiter = await starving(world, wait=1)
    before = priorities(fleet)
    await look_again(fleet, 0.1)
    assert priorities(fleet) == before
    if end == "granted":
        for server in fleet.servers:
            server.admin.delete("job")
        await look_again(fleet, 0)
        assert waiter.result()
    elif end == "cancelled":
        waiter.cancel()
    await asyncio.wait([waiter])
    await asyncio.sleep(0.01)
    assert priorities(fleet) == [None] * 3


@simulated
async def test_a_cancelled_waiter_has_dropped_its_priority_when_the_call_ends(world):
    fleet, waiter = await starving(world, wait=60)
    for proxy in fleet.proxies:
        proxy.request_delay = 0.1
    waiter.cancel()
    took, _ = await timed(asyncio.wait([waiter]))
    assert (took, priorities(fleet)) == (about(0.1), [None] * 3)


@simulated
async def test_a_newcomer_is_refused_a_free_name_on_which_another_has_priority(world):
    fleet, waiter = await starving(world, wait=60)
    for server in fleet.servers:
        server.admin.delete("job")
    assert await fleet.rival().try_acquire() is None
    assert await waiter


@simulated
async def test_a_waiter_without_a_majority_drops_its_priority_and_must_earn_it_again(world):
    fleet, waiter = await starving(world, wait=60)
    for proxy in fleet.proxies[1:]:
        proxy.refusing = True
        proxy.cut()
    await look_again(fleet, 0)
    await asyncio.sleep(3)
    assert priorities(fleet)[0] is None
    for proxy in fleet.proxies:
        proxy.refusing = False
    await look_again(fleet, 5)
    assert all(priorities(fleet))
    waiter.cancel()
    await asyncio.wait([waiter])


@simulated
async def test_a_force_release_is_heard_from_the_servers_until_the_hold_ends(world):
    fleet = Fleet(world)
    hold = await fleet.lock(renew=False).acquire()
    await asyncio.sleep(2)
    await fleet.rival().force_release()
    took, _ = await timed(hold.wait_lost())
    await asyncio.sleep(0.01)
    assert took < 0.01 and not any(server.admin.pubsub_channels() for server in fleet.servers)
