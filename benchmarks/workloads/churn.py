"""Whether names that are used once leave anything behind."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from time import monotonic, sleep

from ..address import Address, NewLock
from ..children import Parent, children, resident_bytes
from ..contenders import AIOLOCK
from ..plan import Plan
from ..report import heading, table, target
from ..servers import open_site

TASKS = 100
FLAT = 16  # bytes a name: less than any Python object
ABOUT_A_MINUTE = 70


async def _use(new_lock: NewLock, numbers: Iterator[int]) -> None:
    for number in numbers:
        async with new_lock(f"bench:{number}"):
            pass


async def _job(parent: Parent, address: Address, names: int) -> None:
    memory = {}
    async with AIOLOCK.connect(address) as new_lock:
        for first, end in pairwise(names * quarter // 4 for quarter in range(5)):
            numbers = iter(range(first, end))
            await asyncio.gather(*(_use(new_lock, numbers) for _ in range(TASKS)))
            memory[end] = resident_bytes()
        parent.finish((memory, monotonic()))


def churn(plan: Plan) -> None:
    names = plan.size(200_000, 20_000)
    heading(f"{names:,} names used once each", f"One run, {TASKS} tasks. The first quarter is the warm-up.")
    with open_site() as site, children(1, _job, site.address, names) as child:
        [(memory, ended)] = child.hear()
        table("Names used", {f"{used:,}": [{"resident set, MiB": size / 2**20}] for used, size in memory.items()})
        warm = min(memory)
        growth = (memory[names] - memory[warm]) / (names - warm)
        target("Growth of client memory a name", growth, ("under", FLAT), " bytes")
        admin = site.servers[0].admin
        target("Keys in Redis at the end", admin.dbsize())
        if plan.quick:
            print("- A quick run doesn't wait for them to expire.")
            return
        while admin.dbsize() and monotonic() < ended + ABOUT_A_MINUTE:
            sleep(0.5)
        target(f"Keys in Redis {monotonic() - ended:.0f} s later", admin.dbsize(), ("at most", 0))
