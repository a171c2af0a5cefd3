"""A process that works locks on request: a line of JSON in names a method of Agent, and a line out is its result."""

import asyncio
import contextlib
import dataclasses
import importlib
import itertools
import json
import os
import random
import sys
import time
import traceback

from redis.asyncio import Redis, RedisCluster

import aiolock

from .defects import DEFECTS
from .faces import FACES
from .kinds import KINDS


class Agent:
    """The operations of one side. They use the public API alone, and all but `begin` act on the current name."""

    def __init__(self):
        self._clients = []
        self._holds = {}
        self._tasks = []
        self._faces = contextlib.AsyncExitStack()

    async def package(self):
        """The files of every module of the package that is loaded."""
        return [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == "aiolock"]

    async def begin(self, topology, urls, kind, name, defect=None):
        self._clients = [(RedisCluster if topology == "cluster" else Redis).from_url(url) for url in urls]
        self._client = self._clients if topology == "independent" else self._clients[0]
        self._kind, self._name, self._defect = KINDS[kind], name, defect
        self._history, self._stopping, self._where = [], False, (topology, urls[0])
        await self._lock().info()  # so that neither side starts late for having to connect

    async def name(self):
        return self._name

    async def end(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(hold.release() for hold in self._holds.values()), return_exceptions=True)
        await self._faces.aclose()
        for client in self._clients:
            await client.aclose()
        self.__init__()

    async def take(self, reader=False, **options):
        """Acquire in a task of its own, and say what `info()` should show; or None if the lock is busy."""
        lock = self._lock(reader, **options)

        async def attempt():
            return await lock.try_acquire(wait=options.get("wait", 0))

        hold = await asyncio.create_task(attempt(), name="taker")
        if hold is None:
            return None
        self._holds[hold.owner] = hold
        return {"owner": hold.owner, "fence": hold.fence, "pid": os.getpid(), "task": "taker"}

    async def conflicts(self, **options):
        """Whether a try is refused because the name is of another kind."""
        try:
            await self.take(**options)
        except aiolock.LockConflictError:
            return True
        return False

    async def enter(self, face):
        """Hold the mutex through another of the package's interfaces, until `leave`."""
        await self._faces.enter_async_context(FACES[face](*self._where, self._name))

    async def leave(self):
        await self._faces.aclose()

    async def detach(self, owner, lease=None):
        return await self._holds.pop(owner).detach(lease)

    async def adopt(self, token, **options):
        hold = await self._lock(**options).adopt(token)
        self._holds[hold.owner] = hold
        return {"owner": hold.owner, "fence": hold.fence}

    async def downgrade(self, owner):
        await self._holds[owner].downgrade()

    async def watch(self):
        """Start a task that waits for the holders to leave."""
        self._tasks.append(asyncio.create_task(self._lock().wait_released()))

    async def watched(self, wait):
        """What that task was told, or None if it is still waiting after `wait`."""
        done, _ = await asyncio.wait(self._tasks[-1:], timeout=wait)
        return done.pop().result() if done else None

    async def release(self, owner):
        await self._holds.pop(owner).release()

    async def extend(self, owner):
        """Whether the hold is still there."""
        try:
            await self._holds[owner].extend()
        except aiolock.LockLostError:
            return False
        return True

    async def told(self, owner, wait):
        """Whether the hold hears of its loss within `wait`. Its code has then seen the loss."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._holds[owner].wait_lost(), wait)
            return True
        return False

    async def give_up(self, owner):
        """Release a hold that may be lost."""
        with contextlib.suppress(aiolock.LockLostError):
            await self.release(owner)

    async def by_token(self, token, method, *args):
        """Call a method of a fresh compat lock that has nothing but the token."""
        lock = importlib.import_module("aiolock.compat").AsyncLock(self._client, self._name, 30, blocking=False)
        if method == "acquire":
            return await lock.acquire(token=token)
        lock.local.token = token.encode()
        return await getattr(lock, method)(*args)

    async def info(self):
        info = await self._lock().info()
        return info and dataclasses.asdict(info)

    async def force_release(self, owner=None, reader=False):
        return await self._lock(reader).force_release(owner=owner)

    async def queue(self, reader=False):
        """Start a task that passes through the lock once."""
        self._tasks.append(asyncio.create_task(self._pass(self._lock(reader), reader)))

    async def contend(self, tasks, **options):
        """Start tasks that pass through the lock until `finish`."""
        self._tasks += [asyncio.create_task(self._contend(options)) for _ in range(tasks)]

    async def passes(self):
        for task in self._tasks:
            if task.done():
                task.result()
        return len(self._history)

    async def finish(self):
        """Wait for the tasks, and return a record of each pass."""
        self._stopping = True
        await asyncio.gather(*self._tasks)
        return self._history

    def _lock(self, reader=False, **options):
        make = self._kind.make_reader if reader else self._kind.make
        if self._defect:
            return DEFECTS[self._defect](make, self._client, self._name, **options)
        return make(self._client, self._name, **options)

    async def _contend(self, options):
        for reader in itertools.cycle([False, True] if self._kind.make_reader else [False]):
            if self._stopping:
                return
            await self._pass(self._lock(reader, **options), reader)
            if not self._kind.fair:  # without a queue, nothing is promised to the rivals of one who never lets go
                await asyncio.sleep(random.uniform(0, 0.03))

    async def _pass(self, lock, reader):
        asked = time.monotonic()  # one clock for all the processes of a machine
        hold = await lock.acquire()
        try:
            entered = time.monotonic()
            await asyncio.sleep(0.003)
            times = {"asked": asked, "entered": entered, "left": time.monotonic()}
            self._history.append({**times, "reader": reader, "fences": hold.fences})
        finally:
            await hold.release()


async def serve():
    agent = Agent()
    while line := await asyncio.to_thread(sys.stdin.readline):
        method, args, keywords = json.loads(line)
        try:
            reply = {"result": await getattr(agent, method)(*args, **keywords)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply, default=str), flush=True)


if __name__ == "__main__":
    asyncio.run(serve())
