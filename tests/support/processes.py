"""Other processes that hold or wait for a lock."""

import asyncio
import contextlib
import sys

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
