"""What a cycle costs, in counts that no load on the machine can change. A change that adds to one must say why."""

import sys
from collections import Counter
from pathlib import Path

import aiolock
from aiolock import AsyncRedisLock

PACKAGE = str(Path(aiolock.__file__).parent)


async def calls_in_a_cycle(client):
    """Of our own functions, with each time that a coroutine resumes. The least of several: timers add to some."""

    def count(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            cycles[-1][frame.f_code.co_filename.removeprefix(PACKAGE), frame.f_code.co_qualname] += 1

    cycles = []
    for _ in range(20):
        cycles.append(Counter())
        sys.setprofile(count)
        try:
            async with AsyncRedisLock(client, "job"):
                pass
        finally:
            sys.setprofile(None)
    return min(cycles, key=Counter.total)


async def test_an_uncontended_cycle_enters_few_files_and_no_feature(client):
    calls = await calls_in_a_cycle(client)
    files = {file for file, _ in calls}
    assert 0 < len(files) <= 20, sorted(files)
    assert not [file for file in files if "_features" in file]


async def test_an_uncontended_cycle_makes_few_calls(client):
    calls = await calls_in_a_cycle(client)
    assert 0 < calls.total() <= 50, calls
