"""How long a process whose loop turns are slow keeps a name from a quick one."""

import asyncio
import random
from itertools import pairwise
from statistics import median
from time import monotonic, sleep

from ..address import Address
from ..children import Parent, children
from ..contenders import AIOLOCK
from ..exclusion import Stay, check_exclusion
from ..plan import Plan
from ..report import heading, target
from ..servers import open_site
from ..unmeasured import Unmeasured
from .rate import warm_up

TURN = 0.02
QUICK_STAYS = 12, 13  # in turns: the slow one has queued again, and the release falls anywhere in a turn of its


async def _job(parent: Parent, address: Address, seconds: float) -> None:
    is_slow, loop, chance = parent.index == 0, asyncio.get_running_loop(), random.Random(0)
    stays: list[Stay] = []
    turns: list[float] = []

    def drag() -> None:
        turns.append(monotonic())
        sleep(TURN)
        loop.call_soon(drag)

    async with AIOLOCK.connect(address) as new_lock:
        await warm_up(new_lock, [f"warm:{parent.index}"] * 2)  # two tasks, so that it has subscribed once
        end = await parent.ready() + seconds
        if is_slow:
            drag()
        while monotonic() < end:
            async with new_lock("bench"):
                entered = monotonic()
                if not is_slow:
                    await asyncio.sleep(TURN * chance.uniform(*QUICK_STAYS))
                stays.append((entered, monotonic()))
        parent.finish((stays, turns))


def slow(plan: Plan) -> None:
    seconds = plan.size(6.0, 2.0)
    heading(
        "A process whose loop turns are slow, sharing a name",
        f"One run of {seconds:g} s. Each turn of one process blocks for {TURN * 1000:g} ms, and its body is empty. "
        "The figure is the time from a quick process's release to its next entry, with one grant to the slow one "
        "in between, over the length of a turn.\n",
    )
    with open_site() as site, children(2, _job, site.address, seconds) as pair:
        pair.hear()
        pair.start()
        (slow_stays, turns), (quick_stays, _) = pair.hear(seconds + 15)
    check_exclusion(AIOLOCK.label, slow_stays + quick_stays)
    gaps = [
        back - left
        for (_, left), (back, _) in pairwise(quick_stays)
        if sum(left < entered < back for entered, _ in slow_stays) == 1
    ]
    if not gaps:
        raise Unmeasured("the two processes never took turns")
    turn = median(later - earlier for earlier, later in pairwise(turns))
    target(f"Turns a grant, median of {len(gaps)}", median(gaps) / turn, ("at most", 4))
    target("Turns a grant, highest", max(gaps) / turn)
