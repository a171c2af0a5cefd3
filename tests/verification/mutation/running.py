"""Runs mutmut on a temporary copy of the project, and reads its results."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from mutmut.mutation.diff_apply import get_diff_for_mutant
from mutmut.stats import status_by_exit_code

from .modules import MODULES, tests_of

ROOT = Path(__file__).resolve().parents[3]
CONFIG = """
[tool.mutmut]
source_paths = ["aiolock"]
only_mutate = {paths}
pytest_add_cli_args_test_selection = {tests}
pytest_add_cli_args = [
    "--noconftest", "--assert=plain", "--tb=no", "-pno:cacheprovider", "-ptests.verification.mutation.ordering"
]
# A time-out counts as a kill, so a busy machine must not cause one.
timeout_constant = 3.0
timeout_multiplier = 4.0
use_git_change_detection = false

[tool.pytest.ini_options]
pythonpath = ["."]
filterwarnings = ["error"]
"""
_PROPERTY = re.compile(r"^    @property\n(    def (\w+)\(.*\n(?:\n*        .*\n)+)", re.MULTILINE)
_CACHE = re.compile(r"^@lru_cache\b.*\n", re.MULTILINE)


class Mutant(NamedTuple):
    """One change, and what the tests made of it."""

    module: str
    function: str
    before: str
    after: str
    status: str

    @property
    def killed(self):
        return self.status in ("killed", "timeout")

    @property
    def key(self):
        return self.module, self.function, self.after


def mutate(modules, jobs, functions=()):
    """With `functions`, such as `Grant.visit`, only their mutants are tried."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _copy_project(modules)
        # With the checkout on the path, tests could import the package that has no mutants.
        environment = os.environ | {
            "PYTHONPATH": "",
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-m", "mutmut", "run", "--max-children", str(jobs), *map(_pattern, functions)]
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"mutmut failed:\n{run.stdout[-4000:]}\n{run.stderr[-4000:]}")
        return [mutant for module in modules for mutant in _results(module, functions)]


def _pattern(function):
    """Matches mutmut's names for the mutants of a function or a method."""
    return f"*.x{'ǁ' if '.' in function else '_'}{function.replace('.', 'ǁ')}__mutmut_*"


def _copy_project(modules):
    for name in ("aiolock", "tests"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    paths = [MODULES[module] for module in modules]
    for path in map(Path, paths):
        # mutmut skips decorated functions, but a majority is counted in properties and a deadline under a cache.
        path.write_text(_PROPERTY.sub(r"\1\n    \2 = property(\2)\n", _CACHE.sub("", path.read_text())))
    tests = [path for module in modules for path in tests_of(module)]
    Path("pyproject.toml").write_text(CONFIG.format(paths=json.dumps(paths), tests=json.dumps(tests)))


def _results(module, functions):
    path = MODULES[module]
    for name, code in json.loads(Path("mutants", f"{path}.meta").read_text())["exit_code_by_key"].items():
        function = name.rpartition(".")[2].partition("__mutmut_")[0][2:].replace("ǁ", ".")
        if functions and function not in functions:
            continue
        diff = get_diff_for_mutant(name, path=path).splitlines()[2:]
        yield Mutant(module, function, _code(diff, "-"), _code(diff, "+"), status_by_exit_code[code])


def _code(diff, sign):
    """One side of a diff, as a line without comments."""
    return " ".join(line[1:].partition("  # ")[0].strip() for line in diff if line.startswith(sign))
