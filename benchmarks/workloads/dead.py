"""How long one script blocks the server when dead clients stand ahead of a long queue."""

import asyncio
from time import monotonic, sleep

from aiolock import AsyncRedisLock

from ..address import Address
from ..children import Parent, children
from ..contenders import default_client
from ..exclusion import Stay, check_exclusion
from ..kinds import occupy
from ..plan import Plan
from ..queues import Queue
from ..report import heading, not_measured, target
from ..servers import Site, open_site

WITHIN = 12
LOGGED_FROM = 50  # µs: keeps most calls made inside scripts out of the log
LONGEST = 20


async def _job(parent: Parent, address: Address, waiters: int) -> None:
    client = default_client(address)
    hold = await occupy(client, "bench")
    stays: list[Stay] = []

    async def take_a_turn() -> None:
        async with AsyncRedisLock(client, "bench", wait=None):
            entered = monotonic()
            await asyncio.sleep(0)  # lets a second holder show itself
            stays.append((entered, monotonic()))

    tasks = [asyncio.create_task(take_a_turn()) for _ in range(waiters)]
    await parent.carry_on()
    await hold.release()
    await asyncio.wait(tasks, timeout=WITHIN)
    parent.finish(stays)


def _measure(site: Site, version: int, clients: int, waiters: int) -> None:
    admin = site.servers[0].admin
    queue = Queue(admin, "bench")
    with children(1, _job, site.address, waiters) as child:
        child.hear()
        queue.wait_for(waiters, WITHIN)
        sleep(0.3)  # for the subscription
        queue.plant_dead(clients, version)
        admin.config_set("slowlog-max-len", 1_000_000)
        admin.config_set("slowlog-log-slower-than", LOGGED_FROM)
        admin.slowlog_reset()
        start = child.start()
        [stays] = child.hear(WITHIN + 20)
    check_exclusion("aiolock", stays)
    log = admin.execute_command("SLOWLOG", "GET", -1)
    times = [micros / 1000 for _, _, micros, command, *_ in log if command[0].lower().startswith("eval")]
    what = f"Version {version}: longest script"
    if not times:
        not_measured(what, f"none took the {LOGGED_FROM} µs that SLOWLOG records")
    elif stays or max(times) > LONGEST:
        target(what, max(times), ("at most", LONGEST), " ms")
    else:
        not_measured(what, f"the queue had not passed the dead after {WITHIN} s")
    if stays:
        target(f"Version {version}: time until the first live waiter entered", stays[0][0] - start, unit=" s")
    target(f"Version {version}: waiters served within {WITHIN} s, of {waiters:,}", len(stays))


def dead(plan: Plan) -> None:
    clients, waiters = plan.size((300, 10_000), (30, 200))
    heading(
        f"{clients} dead clients ahead of {waiters:,} waiters",
        "One run for each version of client uuid: 8 answers a roll call, and 4 doesn't. The dead are written into "
        "the queue, and then the holder releases. Times are SLOWLOG's, so they include any in which the server was "
        "kept off its core.\n",
    )
    for version in (4, 8):
        with open_site() as site:
            _measure(site, version, clients, waiters)
