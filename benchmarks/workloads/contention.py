"""One name that every task of several processes wants: rate, commands and fairness."""

import asyncio
from collections import defaultdict
from contextlib import nullcontext
from math import inf
from statistics import median
from time import monotonic

from .. import contenders as c
from ..address import Address, NewLock
from ..chart import draw_waits
from ..children import Parent, children
from ..delay import delayed, round_trip
from ..exclusion import check_exclusion
from ..plan import Figures, Plan
from ..report import Comparison, heading, percentile, target
from ..servers import Site, open_site
from .rate import warm_up

PROCESSES, TASKS = 4, 25
INSIDE = BETWEEN = ADDED_ROUND_TRIP = 0.001
RATE, COMMANDS, WORST = "grants/s", "commands a grant", "worst wait, ms"
TITLE = f"One name, {PROCESSES} processes of {TASKS} tasks"
LINEUP = [c.AIOLOCK, c.REDIS_PY, c.REDIS_PY_1MS, c.REDIS_LOCK_PY, c.COREDIS, c.COREDIS_1MS, c.POTTERY]


async def _job(parent: Parent, key: str, address: Address, seconds: float) -> None:
    name = address.name("bench")
    turns: list[list[float]] = []  # when it asked, entered and left; inf: not yet

    async def compete(new_lock: NewLock) -> None:
        while True:
            turns.append(turn := [monotonic(), inf, inf])
            async with new_lock(name):
                turn[1] = monotonic()
                await asyncio.sleep(INSIDE)
                turn[2] = monotonic()
            await asyncio.sleep(BETWEEN)

    async with c.CONTENDERS[key].connect(address) as new_lock, asyncio.TaskGroup() as tasks:
        await warm_up(new_lock, [address.name(f"warm:{parent.index}:{task}") for task in range(TASKS)])
        start = await parent.ready()
        for _ in range(TASKS):
            tasks.create_task(compete(new_lock))
        await asyncio.sleep(start + seconds - monotonic())
        parent.finish(turns)


def waits_until(end: float, turns: list[list[float]]) -> list[float]:
    """A wait that is pending at `end` counts with its length so far."""
    return [min(entered, end) - asked for asked, entered, _ in turns if asked < end]


def measure(site: Site, address: Address, contender: c.Contender, seconds: float) -> tuple[Figures, list[float]]:
    site.clear()
    probed = {}
    with children(PROCESSES, _job, contender.key, address, seconds) as group:
        group.hear()
        site.restart_counting()
        end = group.start() + seconds
        if address != site.address:
            probed["round trip under load, ms"] = round_trip(address, end, pause=0.05) * 1000
        turns = [turn for result in group.hear() for turn in result]
    stays = [(entered, min(left, end)) for _, entered, left in turns if entered < end]
    check_exclusion(contender.label, stays)
    waits = waits_until(end, turns)
    figures = {
        RATE: len(stays) / seconds,
        COMMANDS: site.commands(contender) / max(1, sum(entered < inf for _, entered, _ in turns)),
        "median wait, ms": median(waits) * 1000,
        "p99 wait, ms": percentile(waits, 0.99) * 1000,
        WORST: max(waits) * 1000,
    }
    return figures | probed, waits


def contended(plan: Plan, cluster: bool = False, delay: float = 0.0) -> None:
    # A starved task's wait can't exceed the run, so a short run flatters an unfair lock.
    seconds = plan.size(2.0 if cluster else 5.0, 0.5)
    heading(
        TITLE + " on Cluster" * cluster + f", {delay * 1000:g} ms added to the round trip" * bool(delay),
        f"{INSIDE * 1000:g} ms inside, {BETWEEN * 1000:g} ms between, {seconds:g} s a run. "
        "Waits that are pending at the end count. Exclusion is checked in every run.",
    )
    all_waits: dict[str, list[float]] = defaultdict(list)
    with open_site(cluster) as site, delayed(site.address, delay) if delay else nullcontext(site.address) as address:
        if delay:
            direct, proxied = (round_trip(way, monotonic() + 0.2, 0.001) * 1000 for way in (site.address, address))
            print(f"Measured when idle, the round trip is {proxied:.2f} ms by the proxy and {direct:.2f} ms without.")

        def run(contender: c.Contender) -> Figures:
            figures, waits = measure(site, address, contender, seconds)
            all_waits[contender.label] += waits
            return figures

        lineup = plan.chosen(LINEUP, on_request=[c.REDIS_PY_1MS, c.COREDIS_1MS] if cluster or delay else [])
        result = Comparison(plan.interleave(lineup, run))
    result.show(RATE)
    result.ratio("Rate", RATE, None if cluster else ("at least", 1.1 if delay else 1.65))
    result.ratio("Worst wait", WORST, None if cluster else ("at most", 1 / 8))
    in_rounds = median(run[WORST] / 1000 * run[RATE] / (PROCESSES * TASKS) for run in result.runs[c.AIOLOCK])
    target("Worst wait, against tasks / rate", in_rounds, None if cluster else ("at most", 1.5 if delay else 1.1), "x")
    if not cluster and not delay:
        target("Commands a grant", result.median(COMMANDS), ("at most", 4))
        if plan.chart:
            draw_waits(all_waits, TITLE, plan.chart)


def distant(plan: Plan) -> None:
    contended(plan, delay=ADDED_ROUND_TRIP)
