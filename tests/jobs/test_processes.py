"""once_per and lead over processes of both twins, which are killed and frozen, and whose clocks differ."""

import asyncio
import contextlib
import os
import signal
import sys

import pytest

from aiolock import AsyncRedisLock

from ..support.processes import ROOT, says
from ..support.waiting import until_free, until_waiting

pytestmark = pytest.mark.full
NOON = 500_000 * 3600


@pytest.fixture(params=[("AsyncLocks", "Locks"), ("Locks", "AsyncLocks")], ids="-".join)
async def start(request, server):
    """start(job) is a process, of each twin in turn."""
    processes = []

    async def start(job):
        twin = request.param[len(processes) % 2]
        arguments = "-u", "-m", "tests.jobs.programs.worker", twin, job
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        settings = os.environ | {"REDIS_URL": server.url}
        processes.append(
            await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=ROOT, env=settings, **pipes)
        )
        processes[-1].twin = twin
        return processes[-1]

    yield start
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate(b"\n")


async def call(process, clock, word=None):
    process.stdin.write(b"%d\n" % clock)
    if word:
        await says(process, word)


async def let_finish(server, process, word):
    server.admin.rpush(f"go:{process.pid}", 1)
    await says(process, word)


async def test_only_a_run_that_kept_its_hold_uses_up_a_period(start, server, client):
    frozen, fast, killed, slow = [await start("once_per") for _ in range(4)]
    lock = AsyncRedisLock(client, "job")
    await call(killed, NOON + 1, "begun")
    await call(fast, NOON + 3600, "None")  # runs never overlap, even those of different periods
    killed.kill()
    await until_free(lock)

    await call(frozen, NOON + 7200, "begun")
    frozen.send_signal(signal.SIGSTOP)
    await until_free(lock)
    await call(fast, NOON + 2, "begun")
    await let_finish(server, fast, "done")
    frozen.send_signal(signal.SIGCONT)
    await let_finish(server, frozen, "lost")
    await until_free(lock)

    await call(slow, NOON - 5, "None")
    await call(slow, NOON + 3599, "None")
    await call(fast, NOON + 3600, "begun")  # the frozen run, of a later period still, recorded nothing
    await let_finish(server, fast, "done")
    await call(slow, NOON + 3601, "None")


async def test_a_leader_is_replaced_when_it_freezes_or_dies_and_stands_again_when_it_thaws(start, server, client):
    first, second, lock = await start("lead"), await start("lead"), AsyncRedisLock(client, "job")
    await call(first, NOON + 86400, "begun")
    await call(second, NOON - 86400)
    await until_waiting(lock, 1)
    first.send_signal(signal.SIGSTOP)
    await says(second, "begun")

    first.send_signal(signal.SIGCONT)
    if first.twin == "Locks":
        server.admin.rpush(f"go:{first.pid}", 1)  # nothing interrupts a thread, and its return must not end lead()
    await until_waiting(lock, 1)
    assert [holder.pid for holder in (await lock.info()).holders] == [second.pid]
    second.kill()
    await says(first, "begun")
    await let_finish(server, first, "done")
    await until_free(lock)
