"""The files that are mutated, and the tests of each."""

from pathlib import Path

MODULES = {
    "lease": "aiolock/_core/lease.py",
    "grant": "aiolock/_core/grant.py",
    "vote": "aiolock/_features/redlock/vote.py",
    "redlock": "aiolock/_features/redlock/claim.py",
}


def tests_of(module):
    return [str(path) for path in sorted(Path("tests/unit").glob(f"test_{module}*.py"))]
