"""What it costs to keep many locks alive."""

import asyncio
import gc
from time import monotonic, process_time

from aiolock import AsyncRedisLock, Hold

from ..address import Address
from ..children import Parent, children, resident_bytes
from ..contenders import default_client
from ..plan import Plan
from ..report import heading, target
from ..servers import open_site

LEASE = 3
TASKS = 100
PULSE = 0.005
SETTLING = 1  # the last holds begin to listen


async def _longest_stall(until: float) -> float:
    longest = 0.0
    while (before := monotonic()) < until:
        await asyncio.sleep(PULSE)
        longest = max(longest, monotonic() - before - PULSE)
    return longest


async def _job(parent: Parent, address: Address, locks: int, seconds: float) -> None:
    client = default_client(address)
    names = [f"bench:{number}" for number in range(locks)]
    holds: list[Hold] = []

    async def take(share: list[str]) -> None:
        for name in share:
            holds.append(await AsyncRedisLock(client, name, lease=LEASE).acquire())

    async with AsyncRedisLock(client, "warm"):
        await client.ping()
    memory = resident_bytes()
    await asyncio.gather(*(take(names[task::TASKS]) for task in range(TASKS)))
    start, cpu = monotonic(), process_time()
    collections = gc.get_stats()[-1]["collections"]
    stalls = await _longest_stall(start + SETTLING), await _longest_stall(start + seconds)
    collections = gc.get_stats()[-1]["collections"] - collections
    load = (process_time() - cpu) / (monotonic() - start)
    memory = resident_bytes() - memory
    lost = max(locks - await client.exists(*names), sum(hold.lost for hold in holds))
    cpu = process_time()
    gc.collect()
    parent.finish((lost, memory / locks, load, stalls, collections, process_time() - cpu))


def held(plan: Plan) -> None:
    locks, seconds = plan.size((10_000, 15), (1000, LEASE + 1))
    heading(
        f"{locks:,} locks held with a {LEASE} s lease for {seconds} s",
        f"One run. {TASKS} tasks take them with `acquire()`. Memory is the growth of the resident set. "
        f"The processor time includes a probe that looks for stalls every {PULSE * 1000:g} ms.\n",
    )
    with open_site() as site, children(1, _job, site.address, locks, seconds) as child:
        [(lost, memory, load, stalls, collections, collecting)] = child.hear()
    target("Lost, by the client's account or the server's", lost, ("at most", 0))
    target("Client memory a lock", memory / 1024, unit=" KiB")
    target("Share of a core", load * 100, ("at most", 15), "%")
    target("Longest stall of the loop", max(stalls) * 1000, ("at most", 50), " ms")
    target(f"The same, after the first {SETTLING} s", stalls[1] * 1000, unit=" ms")
    target("Full garbage collections", collections)
    target("Processor time of one that is forced afterwards", collecting * 1000, unit=" ms")
