"""One kind of lock on one topology, and the few ways in which a test may look at Redis or disturb it."""

import asyncio
import contextlib
import socket
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import redis

from ..support.internals import subscribed_threads, subscribed_waiters
from ..support.servers import HOST
from ..support.waiting import until, use
from .threads import Threads

# Patience for what should take milliseconds. It is well under the default lease, so expiry can't pass for clean-up.
SOON = 10
# A lease that the test wants to see run out.
BRIEF = 0.4


@dataclass(frozen=True)
class Kind:
    make: Callable  # (client, name, **options) -> a lock that acts as a mutex; all its keys contain the name
    fair: bool
    reentrant: bool
    blocking: bool = False


@dataclass(frozen=True)
class Topology:
    masters: list  # the servers that hold data
    client: Callable  # () -> what Kind.make takes; it has aclose()
    unreachable_client: Callable  # the same, for ports where nothing listens
    for_threads: "Topology | None" = None  # the same servers with synchronous clients, which have close()


def soon(awaitable):
    """Await in a task of its own, which is therefore another owner, and fail if that takes long."""
    return asyncio.wait_for(asyncio.ensure_future(awaitable), SOON)


async def forever():
    await asyncio.Event().wait()


def rig_for(kind, topology):
    return ThreadRig(kind, topology.for_threads) if kind.blocking else Rig(kind, topology)


class Rig:
    interruptible = True  # a cancellation ends a call at once, and a loss ends a body
    asynchronous = True  # a call knows which task made it, and which task spawned that one
    _subscribed = staticmethod(subscribed_waiters)

    def __init__(self, kind, topology):
        self.name = f"contract-{uuid.uuid4().hex}"
        self.masters = topology.masters
        self.fair = kind.fair
        self.reentrant = kind.reentrant
        self._copies = 1 if kind.fair else len(self.masters) // 2 + 1
        self._make = kind.make
        self._topology = topology
        self._clients = [topology.client(), topology.client()]
        self._tasks = []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._close()

    async def _close(self):
        for client in self._clients:
            await client.aclose()

    def needs(self, capability):
        if not getattr(self, capability):
            pytest.skip(f"this kind of lock is not {capability}")

    # Locks and tasks

    def lock(self, **options):
        return self._make(self._clients[0], self.name, **options)

    def rival(self, **options):
        """A lock on a second client, which is treated as another process would be."""
        return self._make(self._clients[1], self.name, **options)

    def unrelated(self, **options):
        """A lock on the first client, with another name."""
        return self._make(self._clients[0], f"{self.name}-unrelated", **options)

    def unreachable(self, **options):
        self._clients.append(self._topology.unreachable_client())
        return self._make(self._clients[-1], self.name, **options)

    def spawn(self, coroutine, name=None):
        """Start a task that ends with the test at the latest."""
        self._tasks.append(asyncio.create_task(coroutine, name=name))
        return self._tasks[-1]

    async def holder(self, lock):
        """Start a task that stays inside `async with lock`. Returns the task and its hold."""
        entered = asyncio.get_running_loop().create_future()

        async def stay():
            async with lock as hold:
                entered.set_result(hold)
                await forever()

        return self.spawn(stay()), await soon(entered)

    async def waiter(self, lock, then=None):
        """Start a task that will pass through `lock`, and return it once it is the last in the queue."""
        ahead = await self.waiting()
        task = self.spawn(use(lock, then))
        await self.until_waiting(ahead + 1)
        return task

    async def waiting(self):
        if not self.fair:  # Redis keeps no queue, so count the waiters of this process that are subscribed
            return self._subscribed(self.name)
        info = await self.lock().info()
        return info.waiting if info else 0

    async def until_waiting(self, count):
        async def reached():
            return await self.waiting() == count

        await until(reached)

    def acquire_in_another_loop(self):
        """Block this event loop until a new client has the lock, and return that client's hold."""

        async def acquire():
            async with contextlib.aclosing(self._topology.client()) as client:
                return await self._make(client, self.name, wait=SOON).acquire()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, acquire()).result()

    # Looking at Redis

    def ttl(self):
        """The seconds that the lock's key has left, or 0."""
        ttls = sorted((master.admin.pttl(key) / 1000 for master, key in self._keys(self.name)), reverse=True)
        return max(0, ttls[self._copies - 1]) if len(ttls) >= self._copies else 0

    def leftovers(self, anywhere=False):
        """The keys and channels of this name, except for the last fence, which is meant to stay.

        A Redlock doesn't wait for a minority of its servers, so what only they have counts only with `anywhere`.
        """
        pattern = f"*{self.name}*"
        found = [key for _, key in self._keys(pattern) if not key.endswith(":aiolock:fence")]
        for master in self.masters:
            found += master.admin.pubsub_channels(pattern)
            with contextlib.suppress(redis.ResponseError):  # Redis 6.2 has no sharded channels
                found += master.admin.execute_command("PUBSUB", "SHARDCHANNELS", pattern)
        return [each for each in found if anywhere or found.count(each) >= self._copies]

    async def until_clean(self):
        with contextlib.suppress(AssertionError):
            await until(lambda: not self.leftovers(anywhere=True), SOON)
        assert not (left := self.leftovers(anywhere=True)), left

    async def until_held_everywhere(self):
        """A Redlock doesn't wait for its slower servers. Until they too have the key, or it has expired on all."""
        if not self.fair:
            await until(lambda: len(self._keys(self.name)) in (0, len(self.masters)), SOON)

    async def until_audible(self):
        """Until the holder is old enough to listen, on every server that has its key, and for each of its names."""

        def audible(name):
            channels = [each for each in self.leftovers(anywhere=True) if each.startswith(f"{name}{{")]
            return sum(":held:" in each for each in channels) == (1 if self.fair else len(self.masters))

        await until(lambda: audible(self.name), SOON)
        if self._keys(second := f"{self.name}-second"):  # a multilock's, which was granted later
            await until(lambda: audible(second), SOON)

    def losses_in(self, warnings):
        """How many of the warnings say that this name was lost. All must be about a loss."""
        assert all("was lost" in warning for warning in warnings), warnings
        return sum(repr(self.name) in warning for warning in warnings)

    def scripts_run(self):
        return sum(master.scripts_run() for master in self.masters)

    # Disturbing Redis

    def delete_key(self):
        """Remove the lock's key, as eviction would."""
        self._delete(self.name)
        if self._keys(f"{self.name}-second"):  # a multilock's
            self._delete(f"{self.name}-second")

    def wipe(self):
        """Remove every key of this name, as a flush or a restart would."""
        self._delete(f"*{self.name}*")

    def flush_scripts(self):
        for master in self.masters:
            master.admin.script_flush()

    def cut_connections(self):
        for master in self.masters:
            for kind in ("normal", "pubsub"):
                master.admin.client_kill_filter(_type=kind, skipme=True)

    @contextlib.contextmanager
    def paused(self):
        with contextlib.ExitStack() as stack:
            for master in self.masters:
                stack.enter_context(master.paused())
            yield

    async def losing_reply(self, coroutine):
        """Await `coroutine`, cutting its warm connection after Redis has run its request and before it replies."""
        with contextlib.ExitStack() as stack:
            cutters = [stack.enter_context(socket.create_connection((HOST, each.port), SOON)) for each in self.masters]
            for cutter in cutters:
                cutter.sendall(b"PING\r\n")
                cutter.recv(100)
            await asyncio.sleep(0.01)
            # On resuming, a server runs all that has arrived, in order, before it writes any reply.
            with self.paused():
                task = self.spawn(coroutine)
                await asyncio.sleep(0.02)
                for cutter in cutters:
                    cutter.sendall(b"CLIENT KILL TYPE normal\r\n")
            result = await soon(task)
            for cutter in cutters:  # a server that is late with its cut would hit the test's next command
                cutter.recv(100)
            return result

    def _keys(self, pattern):
        return [(master, key) for master in self.masters for key in master.admin.keys(pattern)]

    def _delete(self, pattern):
        keys = self._keys(pattern)
        assert keys, "there is nothing to delete"
        for master, key in keys:
            master.admin.delete(key)


class ThreadRig(Rig):
    """A blocking kind of lock, behind the asyncio interface."""

    interruptible = asynchronous = False
    _subscribed = staticmethod(subscribed_threads)

    def __init__(self, kind, topology):
        super().__init__(kind, topology)
        self._threads = Threads()
        self._make_blocking, self._make = self._make, self._make_adapted

    def _make_adapted(self, client, name, **options):
        if options.get("cancel_on_loss") is False:  # which is all that a thread can do
            del options["cancel_on_loss"]
        return self._threads.adapt(self._make_blocking(client, name, **options))

    async def _close(self):
        await self._threads.aclose(self._make_blocking(self._clients[0], self.name).force_release)
        for client in self._clients:
            client.close()
