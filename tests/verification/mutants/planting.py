"""Runs the simulator on a copy of the package that has a bug."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
_FAILURE = re.compile(r"^seed (\d+): ([^:]+): (.*)", re.MULTILINE)


class Failure(NamedTuple):
    """The first seed that failed, and what its check said."""

    seed: int
    check: str
    detail: str


def hunt(bug, seeds, jobs):
    """Returns whether the simulator catches `bug`, and the story in a line."""
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "aiolock")
        shutil.copytree(ROOT / "aiolock", package, ignore=shutil.ignore_patterns("__pycache__"))
        bug.plant(package)
        first = 0
        while first < seeds:
            failure = _first_failure(folder, "--first", first, "--seeds", seeds - first, "--jobs", jobs)
            if failure is None:
                break
            # Another check's objection may only mean that the edit crashes the code.
            if failure.check == bug.check and not _first_failure(ROOT, "--seed", failure.seed):
                return True, f"caught by seed {failure.seed}: {failure.check}: {failure.detail}"
            first = failure.seed + 1
    return False, f"SURVIVED: no seed of {seeds} fails the {bug.check} check with it and passes without it"


def _first_failure(folder, *arguments):
    """Simulate the package that is in `folder`."""
    run = subprocess.run(
        [sys.executable, "-m", "tests.verification.simulator", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])},
        capture_output=True,
        text=True,
    )
    if run.returncode == 0:
        return None
    if not (found := _FAILURE.search(run.stdout)):
        raise RuntimeError(f"the simulator crashed:\n{run.stderr}")
    return Failure(int(found[1]), found[2], found[3])
