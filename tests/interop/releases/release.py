"""The released packages, from git."""

import subprocess
from pathlib import Path

RELEASES = {"0.1": "c114ea9", "0.2": "5e8ec24"}  # they store formats 1 and 2
NEW = "new"
WORKING_TREE = Path(__file__).resolve().parents[3]


def extract(commit, folder):
    """Put that commit's `aiolock` in `folder`."""
    archive = subprocess.run(["git", "archive", commit, "aiolock"], cwd=WORKING_TREE, capture_output=True)
    assert archive.returncode == 0, f"this check needs a clone that has {commit}: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
