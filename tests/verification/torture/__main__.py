"""`python -m tests.verification.torture --help`"""

import argparse
import pickle
import signal
import sys
from collections import Counter
from pathlib import Path

from . import broken
from .driver import run
from .plan import KINDS, LOCKS, TOPOLOGIES, Plan
from .windows import LISTENS_FROM

MOST_SHOWN = 20


def main(arguments=None):
    parser = argparse.ArgumentParser(
        "python -m tests.verification.torture", description="Take locks under faults, and check them."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", choices=(*KINDS, "all"), default="all", help="all: every kind in the same run")
    parser.add_argument("--topology", choices=TOPOLOGIES, default="single")
    parser.add_argument("--lock", choices=LOCKS, default="aiolock", help="redis-py: only count its overlaps")
    parser.add_argument("--grants", type=count, default=10_000, help="run until there were this many grants")
    parser.add_argument("--faults", type=count, default=50, help="and this many faults")
    parser.add_argument("--defect", choices=broken.DEFECTS, help="break the lock on purpose, to see the run fail")
    parser.add_argument("--records", type=Path, help="pickle all that was recorded to this file")
    options = vars(parser.parse_args(arguments))
    records = options.pop("records")
    try:
        plan = Plan(**options)
    except ValueError as error:
        parser.error(str(error))
    print(f"lock {plan.lock}, seed {plan.seed}, kind {plan.kind}, topology {plan.topology}", flush=True)
    result = run(plan)
    if records:
        records.write_bytes(pickle.dumps(result))
    for violation in result.violations[:MOST_SHOWN]:
        print(f"VIOLATION {violation}")
    for label, value in summary(result).items():
        print(f"{label:<14}{value}")
    return 1 if result.violations else 0


def count(text):
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def summary(result):
    holds, counts = result.history.holds, result.history.counts
    return {
        "grants": itemised(Counter(hold.kind for hold in holds)),
        "long": sum(hold.left - hold.granted > LISTENS_FROM for hold in holds),
        "renewed": sum(hold.renewed for hold in holds),
        "re-entered": counts["reentry"],
        "losses": counts["loss"],
        "cancellations": counts["cancellation"],
        "busy": counts["busy"],
        "unavailable": counts["unavailable"],
        "faults": itemised(result.faults),
        "overlaps": itemised(Counter(overlap.window or "outside the windows" for overlap in result.overlaps)),
        "violations": len(result.violations),
        "seconds": f"{result.seconds:.1f}",
    }


def itemised(counter):
    items = ", ".join(f"{item} {number}" for item, number in sorted(counter.items()))
    return f"{counter.total()} ({items})" if items else "0"


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop the servers and workers, as Ctrl-C does
    sys.exit(main())
