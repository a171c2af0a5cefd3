"""Thousands ask at once for a name that has room for them all."""

import asyncio
from time import monotonic

from aiolock import Hold, LockError

from ..address import Address
from ..children import Parent, children
from ..contenders import default_client
from ..kinds import BYSTANDER_LEASE, SHARED, bystander, outlast_bystander, shared_lock
from ..plan import Plan
from ..report import cut_off, heading, not_measured, target
from ..servers import open_site

WITHIN = 10


async def _job(parent: Parent, address: Address, kind: str, size: int) -> None:
    client = default_client(address)
    mutex = await bystander(client)
    holds: list[Hold] = []

    async def enter() -> None:
        try:
            holds.append(await shared_lock(kind, client, "bench", size, cancel_on_loss=False).acquire())
        except LockError:
            return  # shows as one that did not enter

    start = monotonic()
    _, pending = await asyncio.wait([asyncio.create_task(enter()) for _ in range(size)], timeout=WITHIN)
    seconds, entered = monotonic() - start, len(holds)
    await outlast_bystander()
    parent.finish((entered, len(pending), seconds, sum(hold.lost for hold in holds), int(mutex.lost)))


def crowd(plan: Plan) -> None:
    size = plan.size(4000, 100)
    heading(
        f"{size:,} permits or readers at once",
        f"One run. The tasks of one process ask at once, stay inside, and have {WITHIN} s. "
        f"The same client holds an unrelated mutex with a {BYSTANDER_LEASE} s lease.\n",
    )
    for kind in SHARED:
        with open_site() as site, children(1, _job, site.address, kind, size) as child:
            [(entered, pending, seconds, lost, mutex_lost)] = child.hear(WITHIN + 20)
        target(f"{kind.title()}s granted", entered, ("at least", size))
        what = f"Time until all {kind}s were granted"
        if pending:
            cut_off(what, seconds, WITHIN, " s")
        elif entered < size:
            not_measured(what, f"{size - entered:,} failed")
        else:
            target(what, seconds, ("under", WITHIN), " s")
        target(f"{kind.title()}s lost", lost, ("at most", 0))
        target(f"Unrelated mutexes lost beside the {kind}s", mutex_lost, ("at most", 0))
