"""What a user's type checkers make of the jobs."""

import sys

import pytest

from ..support.processes import python


@pytest.mark.full
@pytest.mark.parametrize(
    ("checker", "verdict"),
    [
        (["mypy", "--strict", "--follow-imports=silent"], "no issues found in 1 source file"),
        (["pyright", "--pythonpath", sys.executable], "0 errors, 0 warnings"),
    ],
    ids=["mypy", "pyright"],
)
def test_it_accepts_a_program_and_sees_its_mistakes(checker, verdict):
    with python("-m", *checker, "tests/jobs/programs/typed.py", PYRIGHT_PYTHON_IGNORE_WARNINGS=1) as process:
        output, errors = process.communicate()
    assert process.returncode == 0 and verdict in output, output + errors
