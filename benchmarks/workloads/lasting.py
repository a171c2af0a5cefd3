"""What a hold costs when it lasts long enough for aiolock to listen for rivals."""

import asyncio
from time import process_time

from .. import contenders as c
from ..address import Address, NewLock
from ..children import Parent, children
from ..plan import Figures, Plan
from ..report import Comparison, heading
from ..servers import Site, open_site
from .rate import warm_up

TASKS, HOLD = 200, 0.5
CLIENT, SERVER = "client µs a hold", "server µs a hold"


async def _job(parent: Parent, key: str, address: Address, holds: int) -> None:
    names = [f"bench:{task}" for task in range(TASKS)]

    async def repeat(new_lock: NewLock, task: int) -> None:
        await asyncio.sleep(HOLD * task / TASKS)  # spread out, as unrelated jobs are
        for _ in range(holds):
            async with new_lock(names[task]):
                await asyncio.sleep(HOLD)

    async with c.CONTENDERS[key].connect(address) as new_lock:
        await warm_up(new_lock, names)
        await parent.ready()
        before = process_time()
        await asyncio.gather(*(repeat(new_lock, task) for task in range(TASKS)))
        parent.finish(process_time() - before)


def _measure(site: Site, contender: c.Contender, holds: int) -> Figures:
    site.clear()
    with children(1, _job, contender.key, site.address, holds) as child:
        child.hear()
        site.restart_counting()
        before = site.processor_time()
        child.start()
        [client] = child.hear()
        server = site.processor_time() - before
    count = TASKS * holds
    commands = site.commands(contender)
    return {CLIENT: client / count * 1e6, SERVER: server / count * 1e6, "commands a hold": commands / count}


def lasting(plan: Plan) -> None:
    holds = plan.size(4, 1)
    heading(
        f"Holds of {HOLD:g} s",
        f"{TASKS} tasks, each with a name of its own, which it holds {holds} times. Times are processor time.",
    )
    with open_site() as site:
        runs = plan.interleave(plan.chosen([c.AIOLOCK, c.REDIS_PY]), lambda each: _measure(site, each, holds))
    result = Comparison(runs)
    result.show(CLIENT)
    result.ratio("Client time", CLIENT, None)
