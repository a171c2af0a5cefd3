"""A process whose tasks take locks and record it. Whatever it writes to stderr is a violation."""

import asyncio
import contextlib
import gc
import itertools
import logging
import os
import random
import sys
import traceback
import warnings
from functools import partial
from time import monotonic

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode

import aiolock

from ...support.servers import HOST
from ...support.topologies import SentinelGroup
from . import broken
from .plan import CANCEL, FINISH, HURRY, LEASE, PERMITS, QUICK_TASKS, SLOW_TASKS
from .records import Journal, watch_for_stalls
from .redis_py import careful_lock, prompt_cluster_settings

# Mostly short, or every task would soon be queued behind the latest fault.
WAITS = (0, 0.005, *[0.05] * 30, 0.5, 0.5, 5, None)
SLOW_WAITS = (0.5, 2, 5, None)
SLOW_BODIES = (0.3, 0.4, 0.6, 0.9, 0.9, LEASE * 1.2)
CLEAN_UPS = (0, 0.05, 0.2)  # how long a slow body takes to leave once it is interrupted
EXPECTED_WARNINGS = ("lock %r was lost", "release failed")


class Worker:
    def __init__(self, plan, seed, journal, orders, client, redlock_clients):
        self._plan, self._seed, self._journal, self._orders = plan, seed, journal, orders
        self._client, self._redlock_clients = client, redlock_clients
        self._serials = itertools.count(1)
        self._turns = {}  # each running turn, and whether it has been cancelled
        self._victims = random.Random(seed)
        self._hurrying = self._finishing = False
        self._dismissed = asyncio.Event()

    async def run(self):
        asyncio.get_running_loop().add_reader(self._orders, self._obey)
        watcher = asyncio.create_task(watch_for_stalls(partial(self._journal.write, "stall")))
        tasks = enumerate([False] * QUICK_TASKS + [True] * SLOW_TASKS)
        await asyncio.gather(*(self._take_turns(random.Random(f"{self._seed} {task}"), slow) for task, slow in tasks))
        watcher.cancel()
        self._journal.write("finished")
        await self._dismissed.wait()  # exiting would clear away any subscription that was left

    def _obey(self):
        order = os.read(self._orders.fileno(), 1)
        if order == CANCEL and self._turns:
            turn = self._victims.choice(list(self._turns))
            self._turns[turn] |= turn.cancel()
        elif order == HURRY:
            self._hurrying = True
        elif order == FINISH:
            self._finishing = True
        elif not order:
            if not self._finishing:
                os._exit(1)  # the driver has died
            asyncio.get_running_loop().remove_reader(self._orders)
            self._dismissed.set()

    async def _take_turns(self, rng, slow):
        while not self._finishing:
            turn = asyncio.create_task(self._turn(random.Random(rng.random()), slow))
            self._turns[turn] = False
            await asyncio.wait([turn])
            cancelled = self._turns.pop(turn)
            if turn.cancelled() != cancelled:
                print("a cancellation was swallowed" if cancelled else "a stray cancellation came out", file=sys.stderr)
            if turn.cancelled():
                self._journal.write("cancellation")
            elif turn.exception():
                traceback.print_exception(turn.exception())

    async def _turn(self, rng, slow):
        body = random.Random(rng.random())  # the same for either lock
        kind, mode, lock, nested = self._choose(rng, slow)
        asked, serial = monotonic(), None
        try:
            async with lock as hold:
                serial, granted = next(self._serials), monotonic()
                self._journal.write("grant", serial, kind, mode, hold.owner, hold.fences, asked, granted, claim(hold))
                try:
                    await self._work(body, serial, hold, nested, slow)
                finally:
                    self._journal.write("left", serial, monotonic())
        except aiolock.LockTimeoutError:
            if serial is not None:
                raise  # re-entry never waits
            self._journal.write("busy")
        except aiolock.LockLostError:
            if serial is not None:  # else it was paused between the grant and the body
                self._journal.write("loss", serial, monotonic())
        except aiolock.LockUnavailableError:
            self._journal.write("unavailable")
            await asyncio.sleep(0.05)

    def _choose(self, rng, slow):
        """The kind, the mode, a lock, and a lock that re-enters it."""
        kind, wait = rng.choice(self._plan.kinds), rng.choice(SLOW_WAITS if slow else WAITS)
        knocks = not slow and rng.random() < 0.1  # so that a slow name whose key has gone soon has a newcomer
        names = self._plan.names_of(kind, slow or knocks)
        name, options = rng.choice(names), {"lease": LEASE, "wait": 0 if knocks else wait}
        if self._plan.lock == "redis-py":  # it has only a mutex on one server
            voters = self._redlock_clients
            client = voters[names.index(name) % len(voters)] if kind == "redlock" else self._client
            return "mutex", "exclusive", careful_lock(client, name, options["wait"]), None
        if kind == "semaphore":
            return kind, "permit", aiolock.AsyncRedisSemaphore(self._client, name, PERMITS, **options), None
        if kind == "rwlock":
            both = aiolock.AsyncRedisReadWriteLock(self._client, name, **options)
            if rng.random() < 0.6:
                return kind, "read", both.read, both.read
            return kind, "exclusive", both.write, rng.choice((both.read, both.write))
        if kind == "redlock":
            lock = aiolock.AsyncRedlock(self._redlock_clients, name, **options)
        elif kind == "multilock" and rng.random() < 0.7:  # else a plain lock, which it must exclude
            lock = aiolock.AsyncRedisMultiLock(self._client, rng.sample(names, rng.choice((2, 2, 3))), **options)
        else:
            lock = aiolock.AsyncRedisLock(self._client, name, **options)
        return kind, "exclusive", lock, lock

    async def _work(self, rng, serial, hold, nested, slow):
        if rng.random() < 0.1 and nested:
            async with nested as inner:
                self._journal.write("reentry", serial, inner.fences, claim(inner))
                await asyncio.sleep(0)
        if not slow:
            await asyncio.sleep(rng.choice((0, 0.001, 0.005)))
            return
        try:
            await self._stay(serial, hold, rng.choice(SLOW_BODIES))
        except asyncio.CancelledError:
            await self._stay(serial, hold, rng.choice(CLEAN_UPS))
            raise

    async def _stay(self, serial, hold, seconds):
        end, deadline = monotonic() + seconds, 0.0
        while monotonic() < end and not self._hurrying:
            await asyncio.sleep(0.025)
            if (latest := claim(hold)) > deadline + 0.01:
                deadline = latest
                self._journal.write("renewal", serial, deadline)


def claim(hold):
    """Until when the hold says that it is safe. The clock is read first, so a pause can only understate that."""
    now = monotonic()
    remaining = hold.remaining
    return now + remaining if remaining else 0.0


class ProxiedSentinel(Sentinel):
    """Asks the Sentinels directly, since the bound on following a failover holds only for those who hear them."""

    def __init__(self, ports, proxies):
        super().__init__([(HOST, port) for port in ports])
        self._proxies = proxies

    async def discover_master(self, service_name):
        _, port = await super().discover_master(service_name)
        return HOST, self._proxies[port]


def connect(topology, routes, sentinel_ports=(), **cluster_settings):
    """`routes` pairs each server's port with that of this worker's proxy for it."""
    if topology == "single":
        return Redis(host=HOST, port=routes[0][1])
    proxies = dict(routes)
    if topology == "sentinel":
        return ProxiedSentinel(sentinel_ports, proxies).master_for(SentinelGroup.SERVICE)
    nodes = [ClusterNode(HOST, port) for port in proxies.values()]
    return RedisCluster(
        startup_nodes=nodes, address_remap=lambda at: (HOST, proxies.get(int(at[1]), at[1])), **cluster_settings
    )


async def work(plan, seed, journal, orders, routes, redlock_routes, sentinel_ports):
    settings = prompt_cluster_settings() if plan.prompt_client else {}
    client = connect(plan.topology, routes, sentinel_ports, **settings) if routes else None
    redlock_clients = [connect("single", [route]) for route in redlock_routes]
    async with contextlib.AsyncExitStack() as stack:
        for each in filter(None, (client, *redlock_clients)):
            stack.push_async_callback(each.aclose)
        await Worker(plan, seed, Journal(journal), orders, client, redlock_clients).run()


def main(stderr, plan, **settings):
    with open(stderr, "wb") as file:
        os.dup2(file.fileno(), 2)
    if plan.lock == "aiolock":
        warnings.simplefilter("error")
    logging.getLogger("aiolock").addFilter(lambda record: not record.msg.startswith(EXPECTED_WARNINGS))
    if plan.defect:
        broken.DEFECTS[plan.defect]()
    asyncio.run(work(plan, **settings), debug=False)  # debug mode would report each pause as a slow callback
    gc.collect()  # a forked process exits without finalisers, so unclosed resources would go unreported
