"""The demo and the command-line examples, run as a user runs them."""

import contextlib
import os
import re
import signal
import sqlite3

import pytest

from aiolock import AsyncRedisLock
from examples.anyio_workers import JOB_SECONDS, LEASE_SECONDS
from examples.sqlite_fence import StaleFenceError, read_balance, write_balance

from ..support.processes import python
from ..support.servers import wait_until
from ..support.waiting import until


def example(name, server, *arguments):
    return python("-m", f"examples.{name}", *arguments, REDIS_URL=server.url)


def output_of_success(process):
    output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    return output


def next_line(process, starting):
    for line in process.stdout:
        if line.startswith(starting):
            return line
    pytest.fail(f"it ended without saying {starting!r}: {process.stderr.read()}")


def numbers(pattern, output):
    match = re.search(pattern, output)
    assert match, output
    return [int(number) for number in match.groups()]


@pytest.mark.full
def test_demo_oversells_only_without_the_lock_and_survives_a_killed_holder_and_a_wipe():
    with python("-m", "examples.demo") as process:
        output = output_of_success(process)
    tally = r" the lock: +(\d+) given away, +(\d+) oversold, stock says (\d+) left"
    [prizes] = numbers(r"want (\d+) prizes", output)
    given, oversold, _ = numbers("without" + tally, output)
    assert oversold == given - prizes > 0
    assert numbers("with" + tally, output) == [prizes, 0, 0]
    holder, first_fence = numbers(r"process (\d+) holds the lock, with fence (\d+)", output)
    assert numbers(r"process (\d+) is killed", output) == [holder]
    assert numbers(r"takes over .* with fence (\d+)", output)[0] > first_fence
    events = re.findall(r"^ +[\d.]+ s  .*(FLUSHALL|asks|interrupted|leaves|enters)", output, re.MULTILINE)
    assert events == ["FLUSHALL", "asks", "interrupted", "leaves", "enters"]


@pytest.mark.full
def test_demo_fails_if_the_next_holder_enters_early():
    deaf = (
        "from examples import demo\n"
        "with demo.Server() as server:\n"
        "    server.admin.execute_command('ACL', 'SETUSER', 'default', '-subscribe')\n"
        "    demo.wipe_under_a_holder(server)"
    )
    with python("-c", deaf) as process:
        _, errors = process.communicate()
    assert process.returncode == 1 and "before the first had left" in errors


@pytest.mark.full
def test_demo_fails_if_the_locked_run_oversells():
    never_locking = (
        "from examples import demo; give_away = demo.give_away;"
        "demo.give_away = lambda server, locked: give_away(server, locked=False); demo.main()"
    )
    with python("-c", never_locking) as process:
        _, errors = process.communicate()
    given, stock = numbers(r"With the lock, (\d+) prizes were given away from a stock of (\d+)", errors)
    assert given > stock
    assert process.returncode == 1


def test_workers_keep_their_locks_through_jobs_longer_than_the_lease(server):
    assert JOB_SECONDS > LEASE_SECONDS
    with example("anyio_workers", server) as process:
        output = output_of_success(process)
    assert sorted(re.findall(r"built (\w+), edition (\d)", output)) == [
        (report, edition) for report in ("sales", "stock") for edition in "12"
    ]
    assert server.admin.mget("report:sales:edition", "report:stock:edition") == ["2", "2"]
    assert not server.admin.exists("report:sales:lock", "report:stock:lock")


@pytest.mark.full
async def test_a_worker_that_loses_its_lock_does_not_stop_the_others(server, client):
    with example("anyio_workers", server) as process:
        await until(AsyncRedisLock(client, "report:sales:lock").force_release)
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert re.findall(r"gave up on (\w+)", output) == ["sales"]
    assert sorted(re.findall(r"built (\w+)", output)) == ["sales", "stock", "stock"]


def test_bare_acquire_holds_the_lock_while_it_works_and_then_releases(server):
    with example("bare_acquire", server) as process:
        wait_until(lambda: server.admin.exists("export:lock"))
        output = output_of_success(process)
    assert re.findall(r"batch (\d)", output) == list("12345")
    assert not server.admin.exists("export:lock")


async def test_bare_acquire_does_nothing_when_busy_and_names_the_holder(server, client):
    async with AsyncRedisLock(client, "export:lock"):
        with example("bare_acquire", server) as process:
            output, errors = process.communicate()
    assert (process.returncode, output) == (1, "")
    assert "not started" in errors
    assert str(os.getpid()) in errors


@pytest.mark.full
def test_bare_acquire_stops_between_batches_after_a_loss(server):
    with example("bare_acquire", server) as process:
        # Not just the key: stopped before it has read its grant, the process would have no hold to lose.
        assert "batch 1" in next_line(process, "exported")
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not server.admin.exists("export:lock"))
        process.send_signal(signal.SIGCONT)
        output, errors = process.communicate()
    assert process.returncode == 1
    assert "may have run unprotected" in errors
    assert "batch 5" not in output


def test_sqlite_refuses_the_write_of_a_paused_holder(server, tmp_path):
    with example("sqlite_fence", server, tmp_path / "bank.db") as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    stale, newer = map(int, re.findall(r"read a balance of 0 with fence (\d+)", output))
    assert stale < newer
    assert f"deposit of 10: not made: SQLite refused a write with fence {stale}" in output
    with contextlib.closing(sqlite3.connect(tmp_path / "bank.db")) as db:
        assert db.execute("SELECT balance, fence FROM account").fetchall() == [(25, newer)]


def test_sqlite_refuses_an_earlier_holder_as_soon_as_a_later_one_has_read():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE account AS SELECT 1 AS id, 7 AS balance, 0 AS fence")
        assert read_balance(db, fence=1) == read_balance(db, fence=2) == 7
        with pytest.raises(StaleFenceError):
            write_balance(db, fence=1, balance=8)
        with pytest.raises(StaleFenceError):
            read_balance(db, fence=1)


@pytest.mark.parametrize(
    "name", ["aiohttp_flash_sale", "anyio_workers", "bare_acquire", "fastapi_flash_sale", "sqlite_fence"]
)
@pytest.mark.full
def test_no_example_guesses_a_server(name, tmp_path):
    with python("-m", f"examples.{name}", tmp_path / "bank.db") as process:
        _, errors = process.communicate()
    assert process.returncode == 1
    assert "KeyError: 'REDIS_URL'" in errors
