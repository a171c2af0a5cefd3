"""Odd commands, URLs and names."""

import asyncio
import shlex
import signal
import subprocess
import sys

import pytest

from aiolock import AsyncRedisLock
from aiolock._cli import program
from aiolock._cli.exits import Failure
from aiolock._cli.target import Target

from ..support.servers import HOST, free_port
from .tools import LONG, shell

PASSWORD = "correct-horse"


async def test_ctrl_c_releases_and_stops_the_calling_script(start, client):
    call = shlex.join([sys.executable, "-m", "aiolock", "run", "job", *shell(f"echo ready; exec sleep {LONG}")])
    in_bash = f"import os; os.execvp('bash', ['bash', '-c', {call + '; echo went on'!r}])"
    script = await start(program=("-c", in_bash), terminal=True)
    await script.shows("ready")
    script.type("\x03")
    result = await script.result()
    assert result.status == -signal.SIGINT and "went on" not in result.out
    assert not await client.exists("job")


async def test_the_commands_words_are_never_taken_for_options(aiolock):
    result = await aiolock("run", "--label", "x", "job", "--wait", 5, "echo", "--url", "-x", "--", "--help")
    assert result == (0, "--url -x -- --help\n", "")


@pytest.mark.parametrize("command", ["./file/x", "./file", "./loop", "./", "./gone/x", "./" + "x" * 300, "", "gone"])
def test_a_command_that_cannot_run_gets_the_status_that_env_gives(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(Failure) as raised:
        program.check(command)
    assert raised.value.status == subprocess.run(["env", command], capture_output=True, check=False).returncode


@pytest.mark.parametrize("topology", ["plain", "cluster", "master", "sentinel"])
@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("ssl_cert_reqs=CERT_NONE", "'ssl_cert_reqs'.*none, optional or required"),
        (f"password={PASSWORD}&socket_timeout=soon", "'socket_timeout'"),
        ("socket_timeout=1&no_such=1", "'no_such'"),
        (f"password=a&{PASSWORD}=b", "percent-encoded"),
    ],
)
async def test_a_bad_option_is_named_and_the_password_is_not(topology, query, words):
    address = f"{HOST}:{free_port()}"
    url = f"rediss://:{PASSWORD}@{address}?{query}"
    target = {
        "master": Target(url, [address], "locks", False),
        "sentinel": Target(None, [url], "locks", False),
    }.get(topology, Target(url, [], None, topology == "cluster"))
    with pytest.raises(Failure, match=words) as raised:
        async with target.connect():
            pass
    assert PASSWORD not in str(raised.value)


async def test_a_long_name_widens_only_its_own_row(aiolock, client):
    names = ["n" * 4096, *map(str, range(20))]
    locks = [AsyncRedisLock(client, name, label=name, min_hold=LONG) for name in names]
    for hold in await asyncio.gather(*(lock.acquire() for lock in locks)):
        await hold.release()
    *short, long = (await aiolock("list")).out.splitlines()
    assert len(short) == 21 and max(map(len, short)) < 250 and long.count(names[0]) == 2
