"""Cycles a second when nobody waits: each task has a name of its own."""

import asyncio
from collections import Counter
from contextlib import ExitStack
from time import monotonic

from .. import contenders as c
from ..address import Address, NewLock
from ..children import Parent, children
from ..plan import Figures, Plan
from ..report import Comparison, heading, target
from ..servers import Site, open_site

RATE, COMMANDS = "cycles/s", "commands a cycle"
SLICE = 0.15
# Polling plays no part here, so each library runs with its default.
LIBRARIES = [c.AIOLOCK, c.REDIS_PY, c.REDIS_LOCK_PY, c.COREDIS, c.POTTERY]


async def cycle(new_lock: NewLock, names: list[str], until: float) -> int:
    async def repeat(name: str) -> int:
        cycles = 0
        while not cycles or monotonic() < until:
            async with new_lock(name):
                cycles += 1
        return cycles

    return sum(await asyncio.gather(*map(repeat, names)))


async def warm_up(new_lock: NewLock, names: list[str]) -> None:
    """Fill the pool and load the scripts, then let the interpreter specialise."""
    await cycle(new_lock, names, 0)
    await cycle(new_lock, names, monotonic() + 0.1)


async def _job(parent: Parent, key: str, address: Address, tasks: int) -> None:
    names = [address.name(f"bench:{task}") for task in range(tasks)]
    async with c.CONTENDERS[key].connect(address) as new_lock:
        await warm_up(new_lock, names)
        result = None
        while True:
            start = await parent.ready(result)
            result = await cycle(new_lock, names, start + SLICE), monotonic() - start


def _round(site: Site, lineup: list[c.Contender], tasks: int, slices: int) -> dict[c.Contender, Figures]:
    """A machine's speed drifts within a second, so the contenders take turns in short slices."""
    site.clear()
    totals = {each: Counter[str]() for each in lineup}
    with ExitStack() as stack:
        processes = {}
        for each in lineup:
            processes[each] = stack.enter_context(children(1, _job, each.key, site.address, tasks))
            processes[each].hear()
        for _ in range(slices):
            for each, child in processes.items():
                site.restart_counting()
                child.start()
                [(cycles, seconds)] = child.hear()
                totals[each].update(cycles=cycles, seconds=seconds, commands=site.commands(each))
    return {
        each: {RATE: total["cycles"] / total["seconds"], COMMANDS: total["commands"] / total["cycles"]}
        for each, total in totals.items()
    }


def _compare(
    plan: Plan, title: str, lineup: list[c.Contender], tasks: int, cluster: bool, replica: bool = False
) -> Comparison:
    slices, lineup = plan.size(6, 1), plan.chosen(lineup)
    heading(title + " on Cluster" * cluster, f"One process, an empty body, {slices} slices of {SLICE:g} s a run.")
    with open_site(cluster, replica) as site:
        rounds = [_round(site, lineup, tasks, slices) for _ in range(plan.rounds)]
    result = Comparison({each: [figures[each] for figures in rounds] for each in lineup})
    result.show(RATE)
    return result


def uncontended(plan: Plan, cluster: bool = False) -> None:
    extras = [c.REDIS_PY_NO_POOL, c.REDIS_PY_DEFAULTS, c.WITHOUT_TELEMETRY, c.FLOOR, c.PLAIN_FLOOR]
    result = _compare(plan, "One task, uncontended", LIBRARIES if cluster else LIBRARIES + extras, 1, cluster)
    result.ratio("Rate", RATE, None if cluster else ("at least", 1.1))
    if cluster:
        return
    result.ratio("Rate", RATE, ("at least", 1.2), to=c.REDIS_PY)
    target("Commands a cycle", round(result.median(COMMANDS), 1), ("at most", 2))  # and one INFO a second
    for floor in c.FLOOR, c.PLAIN_FLOOR:  # beside the same scripts, what is left is the client's own cost
        if floor in result.runs:
            slower = result.median(RATE, floor) / result.median(RATE)
            target(f"Time a cycle, against the {floor.label}", slower, unit="x")
    result.ratio("Rate with OpenTelemetry installed but not configured", RATE, ("at least", 0.98), c.WITHOUT_TELEMETRY)


def many_names(plan: Plan, cluster: bool = False) -> None:
    lineup = LIBRARIES if cluster else [*LIBRARIES, c.REDIS_PY_NO_POOL]
    result = _compare(plan, "100 tasks, 100 names", lineup, 100, cluster)
    result.ratio("Rate", RATE, ("at least", 3.5 if cluster else 4.2))


def beside_a_replica(plan: Plan) -> None:
    """By default aiolock's grant waits until the replica has it. No peer's does."""
    for title, tasks in ("One task", 1), ("100 tasks, 100 names", 100):
        result = _compare(plan, f"{title}, beside a replica", [c.AIOLOCK, c.REDIS_PY], tasks, False, replica=True)
        result.ratio("Rate", RATE, None)
