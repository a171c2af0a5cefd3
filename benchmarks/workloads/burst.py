"""Whether a burst of waiters costs a bystander its lock."""

import asyncio
from time import monotonic

from aiolock import AsyncRedisLock

from ..address import Address
from ..children import Parent, children
from ..contenders import default_client
from ..kinds import BYSTANDER_LEASE, bystander, occupy, outlast_bystander
from ..plan import Plan
from ..queues import Queue
from ..report import heading, not_measured, target
from ..servers import open_site
from ..unmeasured import Unmeasured

WITHIN = 20


async def _job(parent: Parent, address: Address, waiters: int) -> None:
    client = default_client(address)
    _busy = await occupy(client, "bench")
    mutex = await bystander(client)

    async def wait() -> None:
        await AsyncRedisLock(client, "bench").acquire(wait=None)

    await parent.carry_on()
    tasks = [asyncio.create_task(wait()) for _ in range(waiters)]
    await parent.carry_on()
    for _ in range(2):  # waiters may ask again once they have subscribed
        await outlast_bystander()
    parent.finish((int(mutex.lost), sum(task.done() for task in tasks)))


def burst(plan: Plan) -> None:
    waiters = plan.size(50_000, 500)
    heading(
        f"{waiters:,} waiters arrive in a burst",
        "One run. The tasks of one process are all created in one turn of its loop, and ask for a busy name. "
        f"The same client holds an unrelated mutex with a {BYSTANDER_LEASE} s lease, "
        "until two leases after the last has queued.\n",
    )
    with open_site() as site, children(1, _job, site.address, waiters) as child:
        child.hear()
        start, queued = child.start(), True
        child.hear(WITHIN)
        try:
            Queue(site.servers[0].admin, "bench").wait_for(waiters, WITHIN)
            target("Time until all had queued", monotonic() - start, unit=" s")
        except Unmeasured as why:
            not_measured("Time until all had queued", why)
            queued = False
        child.start()
        [(lost, failed)] = child.hear(WITHIN)
    target("Waiters that failed", failed, ("at most", 0))
    if queued or lost:
        target("Bystanders lost", lost, ("at most", 0))
    else:
        not_measured("Bystanders lost", "it had outlived only a part of the burst")
