"""Whether a short lease makes a contended name noisier."""

import asyncio
from time import monotonic, sleep

from aiolock import AsyncRedisLock

from ..address import Address
from ..children import Parent, children, in_loops
from ..contenders import default_client
from ..exclusion import Stay, check_exclusion
from ..plan import Figures, Plan
from ..report import heading, table, target
from ..servers import open_site
from ..unmeasured import Unmeasured

SHORT, LONG = 3, 30
INSIDE = 0.001
BYTES = "bytes a grant"
WITHIN = 15


async def _job(parent: Parent, address: Address, loops: int, lease: float) -> None:
    stays: list[Stay] = []
    served: list[object] = []

    async def compete() -> None:
        client, turns = default_client(address), 0
        while True:
            async with AsyncRedisLock(client, "bench", lease=lease, wait=None):
                entered = monotonic()
                await asyncio.sleep(INSIDE)
                stays.append((entered, monotonic()))
            if (turns := turns + 1) == 2:  # by now it has connected and subscribed
                served.append(client)

    await parent.ready()
    in_loops(loops, compete)
    while len(served) < loops:
        await asyncio.sleep(0.05)
    await parent.carry_on()
    parent.pipe.send(stays.copy())
    await asyncio.Event().wait()  # dying now would hold up the siblings


def _measure(processes: int, loops: int, lease: float, seconds: float) -> Figures:
    with open_site() as site, children(processes, _job, site.address, loops, lease) as group:
        group.hear()
        group.start()
        group.hear(WITHIN)
        site.restart_counting()
        start = monotonic()
        sleep(seconds)
        size, end = site.traffic(), monotonic()
        group.start()
        stays = [stay for result in group.hear(WITHIN) for stay in result]
    check_exclusion("aiolock", stays)
    if not (grants := sum(start <= entered < end for entered, _ in stays)):
        raise Unmeasured(f"nobody entered in {seconds:g} s with a {lease} s lease")
    return {BYTES: size / grants, "grants/s": grants / (end - start)}


def traffic(plan: Plan) -> None:
    processes, loops, seconds = plan.size((4, 25, 3.0), (2, 5, 0.5))
    heading(
        f"{processes * loops} clients on one name, with a {SHORT} s lease against {LONG} s",
        f"One run of {seconds:g} s each. {processes} processes of {loops} loops, each with a client and one task that "
        f"spends {INSIDE * 1000:g} ms inside. Bytes are all that the server reads and writes.",
    )
    runs = {lease: _measure(processes, loops, lease, seconds) for lease in (SHORT, LONG)}
    table("Lease", {f"{lease} s": [figures] for lease, figures in runs.items()})
    target("Bytes a grant, short lease over long", runs[SHORT][BYTES] / runs[LONG][BYTES], ("at most", 1.5), "x")
