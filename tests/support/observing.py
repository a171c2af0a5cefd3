"""What a server shows of a lock, and a workload that checks itself."""

import asyncio
import contextlib
import itertools

from aiolock import LockUnavailableError

from .waiting import until


def holds(server, hold):
    return server.admin.hexists(hold.name, hold.owner)


def waiting_on(server, name):
    return server.admin.zcard(f"{name}{{{name}}}:aiolock:queue")


def channels(server, name, sharded=False):
    return server.admin.execute_command("PUBSUB", "SHARDCHANNELS" if sharded else "CHANNELS", f"{name}{{*")


def has_sharded_pubsub(server):
    return int(server.admin.info("server")["redis_version"].partition(".")[0]) >= 7


def connections(server, client_name):
    return [each for each in server.admin.client_list() if each["name"] == client_name]


def refusals(server, code):
    """How many error replies began with `code`."""
    return server.admin.info("errorstats").get(f"errorstat_{code}", {"count": 0})["count"]


async def until_listening(server, name, sharded=False):
    """Until a waiter is queued there as one that hears its turn."""
    queue = f"{name}{{{name}}}:aiolock:queue"
    await until(lambda: channels(server, name, sharded))
    await until(lambda: any(entry.endswith(" L") for entry in server.admin.zrange(queue, 0, -1)))


async def until_renewed(server, name):
    """Until the key's TTL rises there."""
    readings = [server.admin.pttl(name)]

    def risen():
        readings.append(server.admin.pttl(name))
        return readings[-1] > readings[-2] > 0

    await until(risen)


async def until_extended(server, hold):
    """Extend a hold of up to a minute until that takes effect there."""

    async def extended():
        with contextlib.suppress(LockUnavailableError):
            await hold.extend(120)
        return server.admin.pttl(hold.name) > 60_000

    await until(extended)


class Load:
    """One task for each lock, entering again and again. On exit, no two were inside at once and fences rose."""

    def __init__(self, locks):
        self.fences = []
        self._locks = locks
        self._inside = False
        self._stopping = False

    @contextlib.asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as workers:
            for lock in self._locks:
                workers.create_task(self._work(lock))
            yield self
            self._stopping = True
        assert all(earlier < later for earlier, later in itertools.pairwise(self.fences))

    async def progress(self, grants=10):
        target = len(self.fences) + grants
        await until(lambda: len(self.fences) >= target)

    async def _work(self, lock):
        while not self._stopping:
            async with lock as hold:
                assert not self._inside
                self._inside = True
                self.fences.append(hold.fence)
                await asyncio.sleep(0.002)
                self._inside = False
