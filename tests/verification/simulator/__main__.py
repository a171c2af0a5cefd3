"""Run seeds of the simulation, and show the first that fails."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from .seeded.simulation import simulate


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.verification.simulator", description=__doc__)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--seed", type=int, help="run this seed alone")
    which.add_argument("--seeds", type=positive, default=200, help="how many to run (default: 200)")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from (default: 0)")
    parser.add_argument("--jobs", type=positive, default=1, help="processes to run them in (default: 1)")
    parser.add_argument("--trace", action="store_true", help="print the whole history of each seed")
    parser.add_argument("--keep-going", action="store_true", help="list every seed that fails, in a line each")
    return parser.parse_args()


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run(seed):
    try:
        return simulate(seed)
    except Exception as error:
        error.add_note(f"The simulator itself failed, in seed {seed}.")
        raise


def outcomes(seeds, jobs):
    if jobs == 1:
        yield from map(run, seeds)
        return
    pool = ProcessPoolExecutor(jobs)
    try:
        yield from pool.map(run, seeds)
    finally:
        pool.shutdown(cancel_futures=True)


def main():
    options = parse_arguments()
    seeds = range(options.first, options.first + options.seeds) if options.seed is None else [options.seed]
    began, ran, failed = time.monotonic(), 0, 0
    for outcome in outcomes(seeds, options.jobs):
        ran += 1
        if options.trace:
            print(outcome.trace)
        if outcome.violation:
            failed += 1
            if not options.trace and not options.keep_going:
                print(outcome.report())
            print(f"seed {outcome.seed}: {outcome.violation.check}: {outcome.violation.detail}", flush=True)
            if not options.keep_going:
                break
    print(f"{ran} seeds, {failed} failed, {(time.monotonic() - began) / ran:.2f} s a seed", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
