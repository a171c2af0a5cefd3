"""A pytest plugin that gives a mutant its own module's tests, the likeliest killer first."""

import gc
import os
from pathlib import Path

import pytest

from .modules import MODULES, tests_of


def _mutated_function():
    """Such as `aiolock._core.lease.xǁLeaseǁloss`; None in mutmut's preparatory runs."""
    function, found, _ = os.environ.get("MUTANT_UNDER_TEST", "").partition("__mutmut_")
    return function if found else None


def pytest_configure(config):
    gc.freeze()  # or each forked run would copy all of mutmut's memory in collecting garbage
    if function := _mutated_function():
        # By file, since pytest is slow to collect a long list of single tests.
        path = function.rpartition(".")[0].replace(".", "/") + ".py"
        [module] = (module for module in MODULES if MODULES[module] == path)
        config.args[:] = tests_of(module)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.path.stem.endswith("_calls"))  # those with stand-ins are the quickest
    if (function := _mutated_function()) and (record := Path(f"{function}.killers")).exists():
        latest = {test: number for number, test in enumerate(record.read_text().splitlines(), 1)}
        items.sort(key=lambda item: -latest.get(item.nodeid, 0))


def pytest_runtest_logreport(report):
    if report.failed and (function := _mutated_function()):
        with open(f"{function}.killers", "a") as record:
            print(report.nodeid, file=record)
