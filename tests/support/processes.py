"""Other processes that hold or wait for a lock."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

_PROGRAM = """
import asyncio, sys, redis.asyncio
from aiolock import *

async def main():
    client = redis.asyncio.from_url(sys.argv[1])
{body}

asyncio.run(main())
"""


@contextlib.asynccontextmanager
async def program(url, *lines):
    """Run `lines` in a coroutine that has `client`, in a new process that is killed afterwards."""
    source = _PROGRAM.format(body="\n".join(f"    {line}" for line in lines))
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, "-u", "-X", "dev", "-W", "error", "-c", source, url]
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    try:
        yield process
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        await process.communicate()


async def says(process, word):
    line = await process.stdout.readline()
    assert line.decode().strip() == word, (line, await process.stderr.read() if not line else "")


ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def python(*arguments, **settings):
    """Run Python in the project's root, with `settings` in its environment. Its children end with it."""
    inherited = {name: value for name, value in os.environ.items() if name != "REDIS_URL"}
    with subprocess.Popen(
        [sys.executable, "-u", "-W", "error", *arguments],
        cwd=ROOT,
        env=inherited | {name: str(value) for name, value in settings.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
