"""How many round trips a multilock of many names takes, and whether it keeps to its `wait`."""

import asyncio
from statistics import median
from time import monotonic
from typing import Any

from aiolock import AsyncRedisLock, AsyncRedisMultiLock

from ..address import Address
from ..children import Parent, children
from ..contenders import default_client
from ..delay import delayed
from ..exclusion import ExclusionError
from ..plan import Plan
from ..report import heading, not_measured, target
from ..servers import open_site

ADDED_ROUND_TRIP = 0.008
WAIT = 0.5
GRACE = 0.25  # for giving back the names that it had got
FEW = 5
ENOUGH = 5  # seconds, after which no more tries begin


async def _try(client: Any, names: list[str]) -> tuple[float, bool]:
    start = monotonic()
    hold = await AsyncRedisMultiLock(client, names).try_acquire(wait=WAIT)
    seconds = monotonic() - start
    if hold is not None:
        await hold.release()
    return seconds, hold is not None


async def _job(parent: Parent, direct: Address, proxied: Address, size: int, tries: int) -> None:
    names = [f"bench:{number:04}" for number in range(size)]
    near, far = default_client(direct), default_client(proxied)
    for client in (near, far):
        await _try(client, ["warm:0", "warm:1"])
    free: list[list[tuple[float, bool]]] = []
    until = monotonic() + ENOUGH
    while len(free) < tries and monotonic() < until:
        free.append([await _try(client, names) for client in (near, far)])
    async with AsyncRedisLock(near, names[-1]):  # the last in order, so that all the others come first
        busy = await asyncio.create_task(_try(far, names))
    parent.finish((free, busy))


def multilock(plan: Plan) -> None:
    size, tries = plan.size((800, 9), (40, 3))
    heading(
        f"A multilock of {size} names, {ADDED_ROUND_TRIP * 1000:g} ms away, with `wait={WAIT}`",
        f"The median of up to {tries} tries. Round trips are the time through the proxy, less the time without it, "
        "over the delay that it adds.\n",
    )
    with (
        open_site() as site,
        delayed(site.address, ADDED_ROUND_TRIP) as proxied,
        children(1, _job, site.address, proxied, size, tries) as child,
    ):
        [(free, (gave_up, granted))] = child.hear(40)
    if all(taken for pair in free for _, taken in pair):
        near, far = (median(seconds for seconds, _ in column) for column in zip(*free, strict=True))
        target("Time to take free names", far * 1000, ("at most", WAIT * 1000), " ms")
        target("The same, without the proxy", near * 1000, unit=" ms")
        if far > near:
            target("Round trips", (far - near) / ADDED_ROUND_TRIP, ("at most", FEW))
        else:
            not_measured("Round trips", "the times varied by more than the proxy adds")
    else:
        not_measured("Time to take free names", "the multilock reported them busy")
    if granted:
        raise ExclusionError("aiolock: a multilock took a name that was held")
    target("Time to give up when the last name is busy", gave_up, ("at most", WAIT + GRACE), " s")
