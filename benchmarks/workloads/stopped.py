"""How long waiters that freeze together delay a live one behind them."""

import asyncio
from contextlib import ExitStack
from time import monotonic

from aiolock import AsyncRedisLock

from ..address import Address
from ..children import Parent, children, in_loops
from ..contenders import default_client
from ..kinds import LONG_LEASE
from ..plan import Plan
from ..queues import Queue
from ..report import cut_off, heading, target
from ..servers import open_site

LONGEST = 8
GIVE_UP = 20


async def _holder(parent: Parent, address: Address, names: list[str]) -> None:
    client = default_client(address)
    holds = [await AsyncRedisLock(client, name, lease=LONG_LEASE).acquire() for name in names]
    await parent.carry_on()
    await asyncio.gather(*(hold.release() for hold in holds))
    parent.finish(None)


async def _doomed(parent: Parent, address: Address, name: str, loops: int) -> None:
    async def wait() -> None:
        await AsyncRedisLock(default_client(address), name).acquire(wait=None)

    in_loops(loops, wait)
    await parent.ready()  # never comes


async def _live(parent: Parent, address: Address, names: list[str]) -> None:
    client = default_client(address)

    async def enter(name: str) -> float:
        async with AsyncRedisLock(client, name, wait=None):
            return monotonic()

    tasks = [asyncio.create_task(enter(name)) for name in names]
    await parent.carry_on()
    await asyncio.wait(tasks, timeout=GIVE_UP)
    parent.finish([task.result() if task.done() else None for task in tasks])


def stopped(plan: Plan) -> None:
    cases = plan.size([(6, 1), (1, 8), (2, 25)], [(2, 1), (1, 2)])  # processes, and the loops of each
    heading(
        "Stopped processes in the queue",
        "One run. Each loop has one waiter, and a live one queues behind them. They get SIGSTOP, and the holder "
        "releases. The cases run side by side, on a name each.\n",
    )
    names = [f"bench:{number}" for number in range(len(cases))]
    with open_site() as site, ExitStack() as stack:
        queues = [Queue(site.servers[0].admin, name) for name in names]
        holder = stack.enter_context(children(1, _holder, site.address, names))
        holder.hear()
        doomed = [
            stack.enter_context(children(processes, _doomed, site.address, name, loops))
            for name, (processes, loops) in zip(names, cases, strict=True)
        ]
        for group, queue, (processes, loops) in zip(doomed, queues, cases, strict=True):
            group.hear()
            queue.wait_for(processes * loops, GIVE_UP, listening=True)
        live = stack.enter_context(children(1, _live, site.address, names))
        live.hear()
        for queue, (processes, loops) in zip(queues, cases, strict=True):
            queue.wait_for(processes * loops + 1, GIVE_UP, listening=True)
        for group in doomed:
            group.freeze()
        released = holder.start()
        live.start()
        holder.hear(GIVE_UP)
        [entries] = live.hear(GIVE_UP + 10)
    for entered, (processes, loops) in zip(entries, cases, strict=True):
        what = f"Delay behind {processes} process{'es' * (processes > 1)} of {loops} loop{'s' * (loops > 1)}"
        if entered is None:
            cut_off(what, GIVE_UP, LONGEST, " s")
        else:
            target(what, entered - released, ("at most", LONGEST), " s")
