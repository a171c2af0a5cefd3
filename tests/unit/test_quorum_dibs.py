"""The precedence that a Redlock's waiter gets by waiting long, as its servers see it."""

import asyncio

import pytest

from ..support.clocks import about, timed
from ..verification.simulator import simulated
from .test_quorum import THEM, Fleet

DIBS = "job{job}:aiolock:dibs"


def dibs(fleet):
    return [server.admin.hget(DIBS, "ticket") for server in fleet.servers]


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
    assert dibs(fleet) == [None] * 3
    await look_again(fleet, 0.15)
    [ticket] = set(dibs(fleet))
    assert ticket is not None
    return fleet, waiter


@pytest.mark.parametrize("end", ["granted", "timed out", "cancelled"])
@simulated
async def test_a_waiter_has_dibs_from_half_a_second_until_its_wait_ends(world, end):
    fleet, waiter = await starving(world, wait=1)
    before = dibs(fleet)
    await look_again(fleet, 0.1)
    assert dibs(fleet) == before
    if end == "granted":
        for server in fleet.servers:
            server.admin.delete("job")
        await look_again(fleet, 0)
        assert waiter.result()
    elif end == "cancelled":
        waiter.cancel()
    await asyncio.wait([waiter])
    await asyncio.sleep(0.01)
    assert dibs(fleet) == [None] * 3


@simulated
async def test_a_cancelled_waiter_has_dropped_its_dibs_when_the_call_ends(world):
    fleet, waiter = await starving(world, wait=60)
    for proxy in fleet.proxies:
        proxy.request_delay = 0.1
    waiter.cancel()
    took, _ = await timed(asyncio.wait([waiter]))
    assert (took, dibs(fleet)) == (about(0.1), [None] * 3)


@simulated
async def test_a_newcomer_is_refused_a_free_name_on_which_another_has_dibs(world):
    fleet, waiter = await starving(world, wait=60)
    for server in fleet.servers:
        server.admin.delete("job")
    assert await fleet.rival().try_acquire() is None
    assert await waiter


@simulated
async def test_a_waiter_without_a_majority_drops_its_dibs_and_must_earn_them_again(world):
    fleet, waiter = await starving(world, wait=60)
    for proxy in fleet.proxies[1:]:
        proxy.refusing = True
        proxy.cut()
    await look_again(fleet, 0)
    await asyncio.sleep(3)
    assert dibs(fleet)[0] is None
    for proxy in fleet.proxies:
        proxy.refusing = False
    await look_again(fleet, 5)
    assert all(dibs(fleet))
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
