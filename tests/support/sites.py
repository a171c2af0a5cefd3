"""One server or a Cluster to lock on, and steps that the tests of kinds and of features share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import redis

from aiolock import LockLostError

from .topologies import ClusterGroup
from .waiting import until, until_waiting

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


@pytest.fixture(scope="package")
def shared_cluster():
    with ClusterGroup() as group:
        yield group


@pytest.fixture
def group(shared_cluster):
    """The Cluster, emptied. Tests move its slots, so ask where a name lives."""
    for master in shared_cluster.masters:
        master.admin.flushall()
    return shared_cluster


@pytest.fixture(params=["single", "cluster"])
def site(request, closing):
    if request.param == "single":
        server = request.getfixturevalue("server")
        return Site(closing(server.client()), closing(server.client()), [server], lambda _: server)
    group = request.getfixturevalue("group")
    return Site(closing(group.client()), closing(group.client()), group.masters, group.owner)


@pytest.fixture
async def spawn(closing):
    """spawn(coroutine) starts a task that ends with the test at the latest."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
