"""Whether a grant costs more when the queue is longer."""

import asyncio
from time import monotonic

from ..address import Address, NewLock
from ..children import Parent, children
from ..contenders import AIOLOCK
from ..exclusion import Stay, check_exclusion
from ..plan import Figures, Plan
from ..report import heading, middle, table, target
from ..servers import Site, open_site

TIME, COMMANDS, CONNECTIONS = "µs a grant", "commands a grant", "connections"


async def _wave(new_lock: NewLock, name: str, waiters: int) -> list[Stay]:
    async def take_a_turn() -> Stay:
        async with new_lock(name):
            entered = monotonic()
            await asyncio.sleep(0)  # lets a second holder show itself
            return entered, monotonic()

    return await asyncio.gather(*(take_a_turn() for _ in range(waiters)))


async def _job(parent: Parent, address: Address, waiters: int, waves: int) -> None:
    async with AIOLOCK.connect(address) as new_lock:
        await _wave(new_lock, "warm", 100)
        start = await parent.ready()
        stays = [stay for wave in range(waves) for stay in await _wave(new_lock, f"bench:{wave}", waiters)]
        parent.finish((stays, monotonic() - start))


def _measure(site: Site, waiters: int, waves: int) -> Figures:
    site.clear()
    with children(1, _job, site.address, waiters, waves) as child:
        child.hear()
        opened_early = site.connections()
        site.restart_counting()
        child.start()
        [(stays, elapsed)] = child.hear()
    check_exclusion(AIOLOCK.label, stays)
    return {
        TIME: elapsed / len(stays) * 1e6,
        COMMANDS: site.commands(AIOLOCK) / len(stays),
        CONNECTIONS: opened_early + site.connections(),
    }


def waiters(plan: Plan) -> None:
    sizes, grants = plan.size(((100, 1000, 10_000), 3000), ((10, 100, 1000), 300))
    heading(
        "Many waiters on one name",
        "The tasks of one process ask at once, for a name not used before. The time covers joining the queue too. "
        f"A short queue is repeated up to {grants:,} grants.",
    )
    with open_site() as site:
        runs = plan.interleave(sizes, lambda size: _measure(site, size, max(1, grants // size)))
    table("Waiters", {f"{size:,}": runs[size] for size in sizes})
    for what, column in (("Time", TIME), ("Commands", COMMANDS)):
        medians = [middle(runs[size], column) for size in sizes]
        target(f"{what} a grant, highest over lowest", max(medians) / min(medians), ("at most", 1.5), "x")
    target("Connections", max(run[CONNECTIONS] for size in sizes for run in runs[size]), ("at most", 2))
