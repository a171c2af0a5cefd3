"""What a user's type checkers make of the jobs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ..support.binaries import fetch
from ..support.processes import ROOT, python

PROGRAM = "tests/jobs/programs/typed.py"

pytestmark = pytest.mark.full


def test_mypy_accepts_a_program_and_sees_its_mistakes():
    with python("-m", "mypy", "--strict", "--follow-imports=silent", PROGRAM) as process:
        output, errors = process.communicate()
    assert process.returncode == 0 and "no issues found in 1 source file" in output, output + errors


@pytest.mark.timeout(600)  # the first run fetches it, with Node.js
def test_pyright_does_too():
    pyright = fetch("pyright")
    settings = {
        "PATH": f"{Path(pyright).parent}{os.pathsep}{os.environ['PATH']}",
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",
    }
    command = [pyright, "--pythonpath", sys.executable, PROGRAM]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0 and "0 errors, 0 warnings" in run.stdout, run.stdout + run.stderr
