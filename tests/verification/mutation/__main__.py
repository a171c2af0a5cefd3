"""Mutate the safety core, and fail unless each mutant is killed by tests/unit or listed with a reason."""

import argparse
import os
import sys
import time

from .equivalents import EQUIVALENTS
from .modules import MODULES
from .running import mutate


def compare(alive, modules, functions=()):
    """Returns the survivors that are not listed, and the listed lines that no survivor has."""
    listed = [(module, name, line) for module in modules for name, _, *lines in EQUIVALENTS[module] for line in lines]
    listed = [key for key in listed if not functions or key[1] in functions]
    unlisted = []
    for mutant in alive:
        if mutant.status == "survived" and mutant.key in listed:
            listed.remove(mutant.key)  # a function may have the same line twice, and each needs its own entry
        else:
            unlisted.append(mutant)
    return unlisted, listed


def main():
    parser = argparse.ArgumentParser("python -m tests.verification.mutation", description=__doc__)
    parser.add_argument("--module", action="append", choices=MODULES, help="only this one; may be repeated")
    parser.add_argument("--function", action="append", default=[], help="such as Grant.visit; may be repeated")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes to use (default: one per core)")
    options = parser.parse_args()
    modules, started = options.module or list(MODULES), time.monotonic()
    mutants = mutate(modules, options.jobs, options.function)
    alive = [mutant for mutant in mutants if not mutant.killed]
    unlisted, stale = compare(alive, modules, options.function)
    for mutant in unlisted:
        print(f"{mutant.status.upper()} in {mutant.function}\n  - {mutant.before}\n  + {mutant.after}")
    for _, function, line in stale:
        print(f"LISTED, but no such survivor in {function}\n  + {line}")
    print(
        f"{len(mutants)} mutants: {len(mutants) - len(alive)} killed "
        f"({sum(mutant.status == 'timeout' for mutant in mutants)} by a time-out), "
        f"{len(alive) - len(unlisted)} listed, {len(unlisted)} unexplained, in {time.monotonic() - started:.0f} s"
    )
    return 1 if unlisted or stale or not mutants else 0


if __name__ == "__main__":
    sys.exit(main())
