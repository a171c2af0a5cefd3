"""The benchmark runs, counts what it says, and notices a lock that doesn't lock."""

import asyncio
import re
import subprocess
import sys
from math import inf
from pathlib import Path

import pytest

from aiolock import AsyncRedisLock
from benchmarks import blocking_contenders
from benchmarks.contenders import AIOLOCK, NO_LOCK, REDIS_PY
from benchmarks.exclusion import ExclusionError
from benchmarks.queues import Queue
from benchmarks.report import cut_off
from benchmarks.servers import Site
from benchmarks.unmeasured import Unmeasured
from benchmarks.workloads import blocking, contention


def column_of(output, title):
    """That of the first table, by row."""
    table = next(part for part in output.split("\n\n") if part.startswith("| "))
    rows = [line.strip("| ").split(" | ") for line in table.splitlines() if line.startswith("| ")]
    return {row[0]: row[rows[0].index(title)] for row in rows[1:]}


def test_a_small_run_prints_its_table_and_verdicts():
    command = [sys.executable, "-m", "benchmarks", "uncontended", "--quick", "--only", "redis-py", "floor"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    commands = column_of(run.stdout, "commands a cycle")
    assert 2 <= float(commands.pop("aiolock")) < 2.5  # it also asks for INFO once a second
    assert commands == {"redis-py": "2.00", "floor (aiolock's scripts)": "2.00"}
    assert "Rate, against the best peer (redis-py): " in run.stdout
    assert re.search(r"Commands a cycle: 2\.\d\d; target at most 2: \*\*", run.stdout)
    assert list(column_of(run.stdout.partition("## Beside the peers")[2], "Rate")) == ["One task, uncontended"]


@pytest.mark.full
@pytest.mark.parametrize(("name", "column"), [("replica", "commands a cycle"), ("lasting", "commands a hold")])
def test_waiting_for_a_replica_and_listening_show_in_the_commands(name, column):
    command = [sys.executable, "-m", "benchmarks", name, "--quick", "--only", "redis-py"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    commands = column_of(run.stdout, column)
    assert float(commands["redis-py"]) < 2.5 < float(commands["aiolock"])


@pytest.mark.full
def test_the_exclusion_check_catches_a_lock_that_does_not_lock(server):
    site = Site([server])
    with pytest.raises(ExclusionError, match="entered before the last had left"):
        contention.measure(site, site.address, NO_LOCK, seconds=1)


@pytest.mark.full
def test_the_exclusion_check_catches_threads_that_do_not_lock(server):
    with pytest.raises(ExclusionError, match="entered before the last had left"):
        blocking.measure(Site([server]), blocking_contenders.NO_LOCK, seconds=0.5)


@pytest.mark.full
@pytest.mark.parametrize(("name", "targets"), [("blocking", 1), ("blocking-contended", 2)])
def test_a_workload_of_threads_reaches_its_verdicts(name, targets):
    command = [sys.executable, "-m", "benchmarks", name, "--quick", "--only", "redis-py"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("**met**") + run.stdout.count("**missed**") == targets


@pytest.mark.parametrize("contender", [AIOLOCK, REDIS_PY], ids=lambda contender: contender.key)
async def test_commands_inside_scripts_are_not_counted(server, contender):
    site = Site([server])
    async with contender.connect(site.address) as new_lock:
        for _ in range(2):  # the first cycle connects, and loads the scripts
            site.restart_counting()
            async with new_lock("job"):
                pass
        assert server.admin.info("stats")["total_commands_processed"] > 4
        assert site.commands(contender) == 2


def test_a_wait_that_is_pending_at_the_end_counts():
    served, starved, served_late, asked_late = [1, 2, 3], [1, inf, inf], [4, 11, 12], [11, inf, inf]
    assert contention.waits_until(10, [served, starved, served_late, asked_late]) == [1, 9, 6]


@pytest.mark.full
@pytest.mark.parametrize("name", ["holders", "crowd", "burst", "dead", "stopped", "slow", "traffic", "multilock"])
def test_a_workload_about_crowds_reaches_a_verdict(name):
    command = [sys.executable, "-m", "benchmarks", name, "--quick", "--only", "aiolock"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "**met**" in run.stdout or "**missed**" in run.stdout


async def test_the_dead_are_planted_in_the_real_queue(server):
    queue, lock = Queue(server.admin, "job"), AsyncRedisLock(server.client(), "job")
    async with lock:
        waiter = asyncio.create_task(AsyncRedisLock(server.client(), "job").acquire())
        await asyncio.to_thread(queue.wait_for, 1, 20, listening=True)
        queue.plant_dead(3, version=4)
        assert (await lock.info()).waiting == 4
    await (await waiter).release()


def test_a_queue_that_never_fills_gives_no_figure(server):
    with pytest.raises(Unmeasured, match="only 0 of 5 waiters"):
        Queue(server.admin, "job").wait_for(5, 0)


@pytest.mark.parametrize(("seconds", "verdict"), [(20, "**missed**"), (5, "**not measured**")])
def test_a_time_that_was_cut_off_never_meets_its_target(capsys, seconds, verdict):
    cut_off("Delay", seconds, 8, " s")
    assert verdict in capsys.readouterr().out
