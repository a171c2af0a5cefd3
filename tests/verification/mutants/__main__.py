"""Plant each bug in a copy of the package, and see that the simulator catches it."""

import argparse
import sys

from .bugs import BUGS
from .planting import hunt


def main():
    names = [bug.name for bug in BUGS]
    parser = argparse.ArgumentParser("python -m tests.verification.mutants", description=__doc__)
    parser.add_argument("--bug", action="append", choices=names, help="only this one; may be repeated")
    parser.add_argument("--seeds", type=int, default=500, help="the most to try for each bug (default: 500)")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run them in (default: 1)")
    options = parser.parse_args()
    bugs = [bug for bug in BUGS if bug.name in (options.bug or names)]
    total = 0
    for bug in bugs:
        try:
            caught, story = hunt(bug, options.seeds, options.jobs)
        except LookupError as error:
            caught, story = False, f"STALE: {error}"
        total += caught
        print(f"{bug.name:<26} {story}", flush=True)
    print(f"{total} of {len(bugs)} bugs caught")
    return 0 if total == len(bugs) else 1


if __name__ == "__main__":
    sys.exit(main())
