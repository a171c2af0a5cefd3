"""The locks for threads: cycles a second when nobody waits, and rate and fairness on one name."""

import os
import threading
import traceback
from collections import Counter
from contextlib import ExitStack
from math import inf
from statistics import median
from time import monotonic, sleep

from .. import blocking_contenders as c
from ..address import Address
from ..children import Parent, children
from ..contenders import Contender
from ..exclusion import check_exclusion
from ..plan import Figures, Plan
from ..report import Comparison, heading, percentile
from ..servers import Site, open_site
from . import rate
from .contention import BETWEEN, INSIDE, RATE, WORST, waits_until

PROCESSES, THREADS = 4, 8
LIBRARIES = [c.AIOLOCK, c.REDIS_PY, c.PYTHON_REDIS_LOCK, c.POTTERY]


def _cycle(new_lock: c.NewLock, name: str, until: float) -> int:
    cycles = 0
    while not cycles or monotonic() < until:
        with new_lock(name):
            cycles += 1
    return cycles


def _alone(parent: Parent, key: str, address: Address) -> None:
    new_lock, result = c.CONTENDERS[key].connect(address), None
    _cycle(new_lock, "bench", 0)  # connects, and loads the scripts
    _cycle(new_lock, "bench", monotonic() + 0.1)
    while True:
        start = parent.block_until_start(result)
        result = _cycle(new_lock, "bench", start + rate.SLICE), monotonic() - start


def _round(site: Site, lineup: list[Contender], slices: int) -> dict[Contender, Figures]:
    """A machine's speed drifts within a second, so the contenders take turns in short slices."""
    site.clear()
    totals = {each: Counter[str]() for each in lineup}
    with ExitStack() as stack:
        processes = {}
        for each in lineup:
            processes[each] = stack.enter_context(children(1, _alone, each.key, site.address))
            processes[each].hear()
        for _ in range(slices):
            for each, child in processes.items():
                child.start()
                [(cycles, seconds)] = child.hear()
                totals[each].update(cycles=cycles, seconds=seconds)
    return {each: {rate.RATE: total["cycles"] / total["seconds"]} for each, total in totals.items()}


def uncontended(plan: Plan) -> None:
    slices, lineup = plan.size(6, 1), c.line_up(plan, LIBRARIES)
    heading("One thread, uncontended", f"One process, an empty body, {slices} slices of {rate.SLICE:g} s a run.")
    with open_site() as site:
        rounds = [_round(site, lineup, slices) for _ in range(plan.rounds)]
    result = Comparison({each: [figures[each] for figures in rounds] for each in lineup}, ours=c.AIOLOCK)
    result.show(rate.RATE)
    result.ratio("Rate", rate.RATE, ("at least", 0.65), to=c.REDIS_PY)


def _competing(parent: Parent, key: str, address: Address, seconds: float) -> None:
    new_lock = c.CONTENDERS[key].connect(address)
    turns: list[list[float]] = []  # when it asked, entered and left; inf: not yet
    together = threading.Barrier(THREADS + 1)

    def compete(number: int) -> None:
        try:
            _cycle(new_lock, f"warm:{parent.index}:{number}", monotonic() + 0.1)
            together.wait()  # all are warm
            together.wait()  # the start
            while True:
                turns.append(turn := [monotonic(), inf, inf])
                with new_lock("bench"):
                    turn[1] = monotonic()
                    sleep(INSIDE)
                    turn[2] = monotonic()
                sleep(BETWEEN)
        except Exception:
            traceback.print_exc()
            os._exit(1)  # or the figure would be of fewer threads than it says

    for number in range(THREADS):
        threading.Thread(target=compete, args=[number], daemon=True).start()
    together.wait()
    start = parent.block_until_start()
    together.wait()
    sleep(max(0, start + seconds - monotonic()))
    parent.finish([turn.copy() for turn in turns.copy()])  # the threads are still writing


def measure(site: Site, contender: Contender, seconds: float) -> Figures:
    site.clear()
    with children(PROCESSES, _competing, contender.key, site.address, seconds) as group:
        group.hear()
        end = group.start() + seconds
        turns = [turn for result in group.hear() for turn in result]
    stays = [(entered, min(left, end)) for _, entered, left in turns if entered < end]
    check_exclusion(contender.label, stays)
    waits = waits_until(end, turns)
    return {
        RATE: len(stays) / seconds,
        "median wait, ms": median(waits) * 1000,
        "p99 wait, ms": percentile(waits, 0.99) * 1000,
        WORST: max(waits) * 1000,
    }


def contended(plan: Plan) -> None:
    seconds, lineup = plan.size(5.0, 0.5), c.line_up(plan, [*LIBRARIES, c.REDIS_PY_1MS])
    heading(
        f"One name, {PROCESSES} processes of {THREADS} threads",
        f"{INSIDE * 1000:g} ms inside, {BETWEEN * 1000:g} ms between, {seconds:g} s a run. "
        "Waits that are pending at the end count. Exclusion is checked in every run.",
    )
    with open_site() as site:
        result = Comparison(plan.interleave(lineup, lambda each: measure(site, each, seconds)), ours=c.AIOLOCK)
    result.show(RATE)
    result.ratio("Rate", RATE, ("at least", 1))
    result.ratio("Worst wait", WORST, ("at most", 1 / 8))
