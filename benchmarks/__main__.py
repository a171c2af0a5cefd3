"""Measure aiolock beside other Python locks, and print the results as Markdown."""

import argparse
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

from . import apart, blocking_contenders
from .contenders import CONTENDERS
from .plan import Plan
from .report import not_measured, summary
from .servers import open_site
from .unmeasured import Unmeasured
from .workloads import (
    blocking,
    burst,
    churn,
    contention,
    crowd,
    dead,
    handoff,
    held,
    holders,
    lasting,
    multilock,
    rate,
    slow,
    stopped,
    traffic,
    waiters,
    web,
)

CHART = Path(__file__).parents[1] / "docs" / "waits.svg"
LIBRARIES = "aiolock-redis", "redis", "hiredis", "redis-lock-py", "coredis", "pottery", "opentelemetry-api"
WORKLOADS: dict[str, Callable[[Plan], None]] = {
    "uncontended": rate.uncontended,
    "names": rate.many_names,
    "replica": rate.beside_a_replica,
    "lasting": lasting.lasting,
    "contended": contention.contended,
    "distant": contention.distant,
    "handoff": handoff.handoff,
    "waiters": waiters.waiters,
    "held": held.held,
    "churn": churn.churn,
    "web": web.web,
    "holders": holders.holders,
    "crowd": crowd.crowd,
    "burst": burst.burst,
    "dead": dead.dead,
    "stopped": stopped.stopped,
    "slow": slow.slow,
    "traffic": traffic.traffic,
    "multilock": multilock.multilock,
    "blocking": blocking.uncontended,
    "blocking-contended": blocking.contended,
    "cluster-uncontended": partial(rate.uncontended, cluster=True),
    "cluster-names": partial(rate.many_names, cluster=True),
    "cluster-contended": partial(contention.contended, cluster=True),
}


def read_arguments() -> tuple[list[str], Plan]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workload", nargs="*", help=f"default: all of {', '.join(WORKLOADS)}")
    parser.add_argument("--rounds", type=int, metavar="N", help="runs of each contender; default: 3, or 1 if quick")
    parser.add_argument("--quick", action="store_true", help="small runs, whose figures only show that it works")
    keys = [key for key in CONTENDERS | blocking_contenders.CONTENDERS if key != "no-lock"]
    parser.add_argument("--only", nargs="+", choices=keys, metavar="LOCK", help=f"aiolock and these: {', '.join(keys)}")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="default: docs/waits.svg, or none if quick or --only"
    )
    given = parser.parse_args()
    if unknown := [name for name in given.workload if name not in WORKLOADS]:
        parser.error(f"no workload named {', '.join(unknown)}: choose from {', '.join(WORKLOADS)}")
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be at least 1")
    names = given.workload or list(WORKLOADS)
    chart = given.chart or (None if given.quick or given.only else CHART)
    plan = Plan(given.rounds or (1 if given.quick else 3), given.quick, given.only or (), chart)
    needed = {contender.module for contender in plan.chosen(list(CONTENDERS.values()))}
    needed |= {"matplotlib"} if chart and "contended" in names else set()
    needed |= {"fastapi", "uvicorn", "uvloop"} if "web" in names else set()
    if missing := sorted(module for module in needed if not find_spec(module)):
        parser.error(f"can't import {', '.join(missing)}: `nox -s bench` installs all that is needed")
    return names, plan


def describe(plan: Plan) -> None:
    with open_site() as site:
        info = site.servers[0].admin.info("server")
    server = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
    libraries = []
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries.append(f"{library} {version(library)}")
    libraries.append(f"python-redis-lock {apart.RELEASE}")
    print(f"# Benchmarks{' (quick: too small to compare by)' * plan.quick}\n")
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores; {server} on loopback.")
    print(f"Python {platform.python_version()} with asyncio's own loop; {', '.join(libraries)}.")
    print(f"Interleaved rounds: {plan.rounds}. A cell is the median, then the lowest and highest where they differ.")
    print("A ratio is between medians of this run. The best peer is the best at the figure in question.")


def main() -> None:
    names, plan = read_arguments()
    start = monotonic()
    describe(plan)
    failed = []
    for name in names:
        began = monotonic()
        try:
            WORKLOADS[name](plan)
        except Unmeasured as why:
            not_measured(f"The rest of `{name}`", why)
            failed.append(name)
        print(f"\n`{name}` took {monotonic() - began:.0f} s.", flush=True)
    summary()
    print(f"\nThe run took {monotonic() - start:.0f} s.")
    if failed:
        raise SystemExit(f"could not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
