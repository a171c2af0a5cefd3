"""Whether a permit or a read costs the server more when more hold the name."""

import asyncio
from collections.abc import Callable
from functools import partial
from statistics import median
from time import monotonic
from typing import Any

from aiolock import Hold

from ..address import Address
from ..children import Parent, children
from ..contenders import default_client
from ..kinds import LONG_LEASE, SHARED, shared_lock
from ..plan import Plan
from ..report import heading, not_measured, table, target
from ..servers import open_site

BATCH = 50
SLICE = 0.03
FILL_WITHIN = 10


async def _script_time(client: Any) -> int:
    stats = await client.info("commandstats")
    return sum(counts["usec"] for command, counts in stats.items() if command.startswith("cmdstat_eval"))


async def _slice(client: Any, new_lock: Callable[[], Any]) -> float:
    before, cycles, until = await _script_time(client), 0, monotonic() + SLICE
    while not cycles or monotonic() < until:
        async with new_lock():
            cycles += 1
    return (await _script_time(client) - before) / cycles


async def _job(parent: Parent, address: Address, kind: str, sizes: tuple[int, ...], slices: int) -> None:
    client, until = default_client(address), monotonic() + FILL_WITHIN
    holds: dict[int, list[Hold]] = {size: [] for size in sizes}
    full = {}

    async def take(new_lock: Callable[[], Any]) -> Any:
        return await new_lock().acquire()  # called in a task of its own, or a read would re-enter

    for size, taken in holds.items():
        new_lock = partial(shared_lock, kind, client, f"bench:{size}", 2 * size, lease=LONG_LEASE)
        while len(taken) < size and monotonic() < until:
            taken += await asyncio.gather(*(take(new_lock) for _ in range(min(BATCH, size - len(taken)))))
        if len(taken) == size and len((await new_lock().info()).holders) == size:
            full[size] = new_lock
    times: dict[int, list[float]] = {size: [] for size in full}
    for _ in range(slices):  # in turns, since a machine's speed drifts
        for size, new_lock in full.items():
            times[size].append(await _slice(client, new_lock))
    parent.finish(times)


def holders(plan: Plan) -> None:
    sizes, slices = plan.size(((10, 1000, 10_000), 15), ((10, 50, 200), 3))
    heading(
        "A permit or a read beside many holders",
        f"One run. One task takes and releases, on each name in turn, for {slices} slices of {SLICE:g} s. "
        "The time is that of the scripts, from `commandstats`. A semaphore's limit is twice its holders.",
    )
    for kind in SHARED:
        with open_site() as site, children(1, _job, site.address, kind, sizes, slices) as child:
            [times] = child.hear(FILL_WITHIN + 20)
        if times:
            table("Holders", {f"{size:,}": [{f"server µs a {kind}": each} for each in times[size]] for size in times})
        for size in sizes[1:]:
            what = f"Server time of a {kind} beside {size:,}, against {sizes[0]}"
            if size in times and sizes[0] in times:
                target(what, median(times[size]) / median(times[sizes[0]]), ("at most", 1.5), "x")
            else:
                not_measured(what, f"that many did not hold the name after {FILL_WITHIN} s")
