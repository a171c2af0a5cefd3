"""`aiolock run`."""

import asyncio
import os
import signal

import pytest

from aiolock import AsyncRedisLock

from ..support.grid import sample
from ..support.waiting import until, until_waiting
from .tools import LONG, after, is_alive, python, shell

PIPE = asyncio.subprocess.PIPE


async def test_the_command_runs_under_the_lock_with_its_fence_and_no_shell(start, client):
    script = shell('echo "$AIOLOCK_FENCE $0 $1"; yes | head -n 0; read status; exit $status')
    command = await start("run", "job", "--lease", LONG, *script, "$HOME;*", "--wait", stdin=PIPE)
    said = await command.line()
    lock = AsyncRedisLock(client, "job")
    (holder,) = (await lock.info()).holders
    assert said == f"{holder.fence} $HOME;* --wait"
    assert (holder.pid, holder.task, holder.label) == (command.process.pid, "run", "sh") and holder.remaining > LONG / 2
    command.process.stdin.write(b"7\n")
    assert await command.result() == (7, "", "")  # `yes` would complain, had it inherited Python's ignored SIGPIPE
    assert await lock.info() is None


@pytest.mark.full
async def test_min_hold_keeps_a_second_run_out(aiolock):
    assert await aiolock("run", "job", "--min-hold", LONG, "--label", "cron", "--", "echo", "ran") == (0, "ran\n", "")
    second = await aiolock("run", "job", "--wait", 0, "--", "echo", "ran")
    assert second.refused(75, "label 'cron'") and second.out == ""


@pytest.mark.full
async def test_a_command_that_cannot_run_leaves_no_lock(aiolock, client, tmp_path):
    (tmp_path / "text").write_text("")
    (tmp_path / "garbage").write_bytes(b"\0\1\2")
    (tmp_path / "garbage").chmod(0o755)
    async with AsyncRedisLock(client, "busy", lease=LONG):
        missing, text, garbage = await asyncio.gather(
            aiolock("run", "busy", "--", tmp_path / "missing"),
            aiolock("run", "busy", "--", tmp_path / "text"),
            aiolock("run", "job", "--min-hold", LONG, "--", tmp_path / "garbage"),
        )
    assert missing.refused(127, "not found") and text.refused(126, "not an executable")
    assert garbage.refused(126, "cannot run") and not await client.exists("job")


@pytest.mark.full
async def test_bad_arguments_are_named(aiolock):
    lease, grace, command = await asyncio.gather(
        aiolock("run", "job", "--lease", 0, "--", "true"),
        aiolock("run", "job", "--grace", "nan", "--", "true"),
        aiolock("run", "job"),
    )
    assert lease.refused(2, "lease must be") and grace.refused(2, "grace must be") and command.refused(2, "COMMAND")


async def test_a_signal_ends_the_wait_and_leaves_the_queue(start, client):
    async with (lock := AsyncRedisLock(client, "job", lease=LONG)):
        command = await start("run", "job", "--", "echo", "ran")
        await until_waiting(lock, 1)
        command.process.terminate()
        assert await command.result() == (-signal.SIGTERM, "", "")
        assert (await lock.info()).waiting == 0


async def test_signals_are_passed_on_and_the_lock_is_kept_until_the_end(start, client):
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2]
    numbers = [int(number) for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    source = f"import signal as s; s.pthread_sigmask(s.SIG_BLOCK, {numbers}); print('ready')\n"
    source += f"for _ in {numbers}: print(int(s.sigwait({numbers})))\ninput()"
    command = await start("run", "job", *python(source), stdin=PIPE)
    assert await command.line() == "ready"
    for number in numbers:
        command.process.send_signal(number)
        assert await command.line() == str(number)
    assert await client.exists("job")
    command.process.stdin.write(b"\n")
    assert await command.result() == (0, "", "")


async def test_a_script_killed_by_a_signal_takes_its_children_with_it(start, client):
    command = await start("run", "job", "--grace", LONG, *shell(f"sleep {LONG} & echo $!; wait"))
    child = await command.line()
    command.process.terminate()
    assert (await command.result()).status == -signal.SIGTERM
    assert not is_alive(child) and not await client.exists("job")


STUBBORN_TREE = f"""
import os, signal, time
def live(role):
    signal.signal(signal.SIGTERM, lambda *_: os.write(1, role + b"\\n"))
    os.write(1, b"%d\\n" % os.getpid())
    for _ in range({LONG} * 20):
        time.sleep(0.05)
    os._exit(0)
if not os.fork():
    os.setsid()
    if not os.fork():
        live(b"daemon")
    os._exit(0)
os.wait()
live(b"command" if os.fork() else b"child")
"""


async def test_a_loss_terminates_the_whole_tree_and_then_kills_it(start, client):
    command = await start("run", "job", "--lease", 2, "--grace", 1.5, *python(STUBBORN_TREE))
    pids = [await command.line() for _ in range(3)]
    assert await AsyncRedisLock(client, "job").force_release()
    result = await command.result()
    assert result.refused(76, "was lost") and result.err.count("\n") == 1
    assert sorted(result.out.split()) == ["child", "command", "daemon"]
    assert not any(map(is_alive, pids))


async def test_a_silent_server_is_a_loss_and_an_obedient_command_needs_no_grace(start, server):
    command = await start("run", "job", "--lease", 1, "--grace", LONG, *shell(f"echo $$; exec sleep {LONG}"))
    pid = await command.line()
    with server.paused():
        await until(lambda: not is_alive(pid))
    assert (await command.result()).refused(76, "was lost")


async def test_a_loss_that_only_the_release_finds_is_reported(start, client):
    command = await start("run", "job", "--lease", LONG, *shell("echo ready; read _"), stdin=PIPE)
    await command.line()
    await client.delete("job")
    command.process.stdin.write(b"\n")
    assert (await command.result()).refused(76, "was lost")


@pytest.mark.full
async def test_a_loss_stops_the_command_while_nobody_reads_stderr(start, client):
    reader, writer = os.pipe()
    with open(reader, "rb", 0) as stalled:
        with open(writer, "wb", 0) as full:
            os.set_blocking(writer, False)
            while full.write(b"." * 4096):
                pass
            os.set_blocking(writer, True)
            command = await start("run", "job", "--lease", 2, *shell(f"echo $$; exec sleep {LONG}"), stderr=full)
        pid = await command.line()
        await client.delete("job")
        await until(lambda: not is_alive(pid))
        assert b"was lost" in await asyncio.to_thread(stalled.read)
    assert (await command.result()).status == 76


@pytest.mark.full
async def test_a_closed_stderr_changes_no_outcome(start, aiolock, client):
    program = after("os.close(2)")
    command = await start("run", "job", "--lease", 2, *shell(f"echo ready; exec sleep {LONG}"), program=program)
    await command.line()
    await client.set("job", "another holder", ex=LONG)
    assert (await aiolock("run", "job", "--wait", 0, "--", "true", program=program)).status == 75
    assert (await command.result()).status == 76


async def test_the_end_is_seen_under_a_parent_that_blocks_sigchld(aiolock):
    program = after("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])")
    assert await aiolock("run", "job", *shell("exit 7"), program=program) == (7, "", "")


READS_THE_TERMINAL = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("name?")
print("hello", open("/dev/tty").readline())
while signal.sigwait([signal.SIGINT, signal.SIGUSR1]) == signal.SIGINT:
    print("interrupted")
"""


async def test_on_a_terminal_it_names_the_holder_and_the_command_gets_the_keys_once(start, client):
    async with AsyncRedisLock(client, "job", lease=LONG, label="night\x1b[2J"):
        command = await start("run", "job", *python(READS_THE_TERMINAL), terminal=True)
        await command.shows(r"(night\x1b[2J)")
        assert "waiting for 'job', held by" in command.screen() and f"pid {os.getpid()}" in command.screen()
    await command.shows("name?")
    command.type("world\n")
    await command.shows("hello world")
    # Stopped, aiolock can't send a second SIGINT so soon that it merges with the first.
    command.process.send_signal(signal.SIGSTOP)
    command.type("\x03")
    await command.shows("interrupted")
    command.process.send_signal(signal.SIGCONT)
    command.process.send_signal(signal.SIGUSR1)
    result = await command.result()
    assert (result.status, result.out.count("interrupted")) == (0, 1)


PAUSES = """
import importlib, os, signal, sys, time
from aiolock._cli import main, signals
module, name = sys.argv.pop(1).rsplit(".", 1)
module, go_on, listen = importlib.import_module(module), sys.argv.pop(1), signals._next
step = getattr(module, name)
def late(*arguments):
    os.write(1, b"paused")
    while not os.path.exists(go_on):
        time.sleep(0.01)
    return step(*arguments)
setattr(module, name, late)
signals._next = lambda numbers: time.sleep(600)  # the runner's listener is as late as can be
main()
"""
STEPS = "launch._become_guard", "run._supervise", "launch._restore_signals", "program.execute"


@pytest.mark.parametrize("step", sample(STEPS, "run._supervise"))
async def test_ctrl_c_at_any_step_of_the_start_ends_it(start, client, tmp_path, step):
    program = "-c", PAUSES, f"aiolock._cli.{step}", str(tmp_path / "go")
    command = await start("run", "job", "--", "sleep", LONG, program=program, terminal=True)
    await command.shows("paused")
    command.type("\x03")
    await command.shows("^C")
    (tmp_path / "go").touch()
    result = await command.result()
    assert result.status == -signal.SIGINT and "Traceback" not in result.out
    assert not await client.exists("job")
