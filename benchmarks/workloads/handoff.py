"""Two processes pass one name back and forth: the time from the end of one body to the start of the next."""

import asyncio
import random
from collections.abc import MutableSequence
from itertools import count, pairwise
from time import monotonic

from .. import contenders as c
from ..address import Address
from ..children import SPAWN, Parent, children
from ..exclusion import Stay, check_exclusion
from ..plan import Figures, Plan
from ..report import Comparison, heading, percentile
from ..servers import Site, open_site
from .rate import warm_up

P50, P99 = "p50, ms", "p99, ms"
LINEUP = [c.AIOLOCK, c.REDIS_LOCK_PY, c.REDIS_PY_1MS, c.REDIS_PY]
SETTLE = 0.005  # for the waiter to subscribe: redis-lock-py misses a release that comes sooner
WARM_TURNS = 2  # each side's first wait opens a connection
ASKED, ENTERED, LAST = range(3)  # numbers of turns, in shared memory


async def _job(parent: Parent, key: str, address: Address, seconds: float, board: MutableSequence[int]) -> None:
    contender, chance = c.CONTENDERS[key], random.Random(parent.index)
    stays: list[Stay] = []

    async def until(mark: int, turn: int) -> None:
        while board[mark] < turn:
            await asyncio.sleep(0.002)

    async with contender.connect(address) as new_lock:
        await warm_up(new_lock, [f"warm:{parent.index}"])
        end = await parent.ready() + seconds
        for turn in count(1 + parent.index, 2):
            await until(ENTERED, turn - 1)  # so that nobody takes the lock back
            if board[LAST]:
                break
            board[ASKED] = turn
            async with new_lock("bench"):
                entered = monotonic()
                board[LAST] = last = entered > end and turn > WARM_TURNS + 2
                board[ENTERED] = turn
                if not last:
                    await until(ASKED, turn + 1)
                    # The release falls anywhere in a poller's sleep.
                    await asyncio.sleep(SETTLE + chance.uniform(0, max(contender.poll, 0.002)))
                stays.append((entered, monotonic()))
            if last:
                break
        parent.finish(stays)


def _measure(site: Site, contender: c.Contender, seconds: float) -> Figures:
    site.clear()
    with children(2, _job, contender.key, site.address, seconds, SPAWN.RawArray("i", 3)) as pair:
        pair.hear()
        pair.start()
        stays = sorted(stay for result in pair.hear() for stay in result)
    check_exclusion(contender.label, stays)
    gaps = [(entered - left) * 1000 for (_, left), (entered, _) in pairwise(stays[WARM_TURNS:])]
    return {P50: percentile(gaps, 0.5), P99: percentile(gaps, 0.99), "hand-offs": len(gaps)}


def handoff(plan: Plan) -> None:
    seconds = plan.size(2.5, 0.4)
    heading("Hand-off between two processes", f"From release to entry, with the other waiting; {seconds:g} s a run.")
    with open_site() as site:
        result = Comparison(plan.interleave(plan.chosen(LINEUP), lambda each: _measure(site, each, seconds)))
    result.show(P50)
    result.ratio("p50", P50, ("at most", 1), to=c.REDIS_LOCK_PY)
    result.ratio("p99", P99, ("at most", 1), to=c.REDIS_LOCK_PY)
