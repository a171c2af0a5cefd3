"""What a user's type checker makes of the blocking locks."""

import pytest

from ..support.processes import python


@pytest.mark.full
def test_mypy_strict_accepts_a_program_and_sees_its_mistakes():
    with python("-m", "mypy", "--strict", "--follow-imports=silent", "tests/blocking/programs/typed.py") as mypy:
        output, errors = mypy.communicate()
    assert mypy.returncode == 0, output + errors
    assert "no issues found in 1 source file" in output
