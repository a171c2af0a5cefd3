"""Finds a server to test against, or fetches conda-forge's build into .servers/."""

import asyncio
import fcntl
import functools
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / ".servers"
PROGRAMS = ("redis-server", "valkey-server")


@functools.cache
def server_binary():
    """AIOLOCK_SERVER (a path, or a conda-forge spec such as redis-server=6.2), else PATH, else Valkey."""
    wanted = os.environ.get("AIOLOCK_SERVER")
    if wanted:
        return wanted if os.sep in wanted else fetch(wanted)
    return next(filter(None, map(shutil.which, PROGRAMS)), None) or fetch("valkey-server")


def fetch(spec):
    """Install a conda-forge package once, and return the path of the program that has its name."""
    prefix = FOLDER / re.sub(r"[^\w.]+", "-", spec)
    FOLDER.mkdir(exist_ok=True)
    with open(FOLDER / "lock", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)  # test workers start together
        if not (prefix / "complete").exists():
            try:
                with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
                    thread.submit(asyncio.run, _install(spec, prefix)).result()
            except Exception as error:
                raise SystemExit(
                    f"Could not fetch {spec} from conda-forge: {error}\n"
                    "Install Redis or Valkey (apt install redis-server, brew install valkey) "
                    "so that redis-server or valkey-server is on PATH."
                ) from error
            (prefix / "complete").touch()
    return str(prefix / "bin" / re.match(r"[\w-]+", spec)[0])


async def _install(spec, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    print(fetch(sys.argv[1]))
