"""Takes a lock with the installed aiolock, from a folder outside the checkout."""

import subprocess
import sys

from .servers import Server

PROGRAM = """
import asyncio, pathlib, sys, redis.asyncio, aiolock

package = pathlib.Path(aiolock.__file__).parent
assert package.parent.name == "site-packages" and (package / "py.typed").exists(), package

async def main():
    async with aiolock.AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "wheel") as hold:
        await hold.extend()
        print(hold)

asyncio.run(main())
"""

if __name__ == "__main__":
    with Server() as server:
        subprocess.run([sys.executable, "-I", "-W", "error", "-c", PROGRAM, server.url], cwd=sys.argv[1], check=True)
