"""What the tests of the kinds share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import redis

from aiolock import LockLostError

from ..support.waiting import until, until_waiting

LONG = 600  # a lease that no test can wait out
SOON = 10  # patience for what should take a moment


@dataclass(frozen=True)
class Site:
    """One server or a Cluster, with two clients that the locks treat as two processes."""

    client: object
    rival: object
    masters: list
    owner: Callable  # name -> the server that has it

    def admin(self, name):
        return self.owner(name).admin

    def keys(self):
        return [key for master in self.masters for key in keys(master)]


async def leave_lost(site, *holds, remaining=()):
    """Release holds that were force-released, and see that this leaves only the `remaining` keys."""
    for hold in holds:
        with pytest.raises(LockLostError):
            await hold.release()
    await until(lambda: site.keys() == list(remaining), SOON)


def keys(server):
    """All but the last fences, which are meant to stay."""
    return sorted(key for key in server.admin.keys("*") if not key.endswith(":aiolock:fence"))


def server_time(admin):
    seconds, microseconds = admin.time()
    return seconds + microseconds / 1e6


def fill(server):
    server.admin.config_set("maxmemory", 1)
    with pytest.raises(redis.ResponseError, match="maxmemory"):
        server.admin.set("anything", "more")


def soon(awaitable):
    """Await in a task of its own, which is therefore another owner, and fail if that takes long."""
    return asyncio.wait_for(asyncio.ensure_future(awaitable), SOON)


async def queue_up(spawn, lock):
    """Start an acquire, and return its task once it is the last in the queue."""
    ahead = (await lock.info()).waiting
    task = spawn(take(lock))
    await until_waiting(lock, ahead + 1)
    return task


async def take(lock):
    """As acquire(), but the owner is the task that runs this."""
    return await lock.acquire()


async def owners(lock):
    info = await lock.info()
    return [holder.owner for holder in info.holders] if info else []
