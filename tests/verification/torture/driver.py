"""One run: strike the workers and the servers until both counts are reached, wind down, and ask the checker."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from math import inf
from time import monotonic

import redis

import aiolock

from . import checker, faults, outages
from .plan import FINISH, HURRY, PERMITS
from .records import Fault, History, watch_for_stalls
from .stage import Stage, remains_on

TICK = 0.02
REST = 0.4  # after a fault on servers, so that the next meets holds that have grown old again
# A turn reserved for a killed waiter lasts 2 s, and an unused subscription as long.
CLEAN_WITHIN = 10.0
OUTAGE_WITHIN = 90.0


@dataclass(frozen=True)
class Result:
    history: History
    violations: list[str]
    overlaps: list[checker.Overlap]
    seconds: float

    @property
    def faults(self):
        return Counter(fault.type for fault in self.history.faults)


class Stuck(Exception):
    """The run can't go on."""


def run(plan, clean_within=CLEAN_WITHIN):
    history, started = History(), monotonic()
    with Stage(plan, history) as stage:
        asyncio.run(Driver(stage, clean_within).run())
    # The queues of slow names are long by design, so they need only turn over once the faults have ended.
    quick_names = [name for name in plan.names if name not in plan.slow_names]
    # redis-py's lock promises none of what is checked, so its overlaps are only counted.
    violations = checker.check(history, quick_names, PERMITS) if plan.lock == "aiolock" else history.troubles
    return Result(history, violations, checker.overlaps(history, PERMITS), monotonic() - started)


class Driver:
    def __init__(self, stage, clean_within):
        self._plan, self._history, self._workers = stage.plan, stage.history, stage.workers
        self._stage, self._servers = stage, stage.servers
        self._clean_within = clean_within
        self._schedule = faults.schedule(stage.plan.seed)
        self._outages = outages.schedule(stage.plan)
        self._worker_faults = stage.plan.faults - len(self._outages)
        self._faults_begun = 0
        self._outages_done = 0

    async def run(self):
        try:
            async with asyncio.TaskGroup() as group:
                follower = group.create_task(self._follow())
                watcher = group.create_task(watch_for_stalls(lambda *span: self._history.stalls[None].append(span)))
                torments = [self._torment_servers(), *map(self._torment, self._workers)]
                await asyncio.wait([group.create_task(torment) for torment in torments])
                await self._until_grants(self._plan.grants)
                await self._settle()
                await self._finish()
                follower.cancel()
                watcher.cancel()
            await self._dismiss()
        except* Stuck as stuck:
            self._history.troubles.extend(map(str, stuck.exceptions))
        finally:
            self._stage.stopping.set()

    async def _follow(self):
        while True:
            for worker in self._workers:
                worker.reader.catch_up()
                dead = [proxy for proxy in worker.proxies.values() if any(link.dead for link in list(proxy.links))]
                self._record_cut_off(worker, dead, monotonic() - TICK)
                if not worker.process.is_alive():
                    raise Stuck(f"worker {worker.number} exited by itself, with status {worker.process.exitcode}")
            await asyncio.sleep(TICK)

    def _record_cut_off(self, worker, proxies, since):
        for server, proxy in worker.proxies.items():
            if proxy in proxies:
                self._history.cut_off[worker.number, server.port].append((since, monotonic()))

    async def _torment(self, worker):
        """Faults on different workers overlap, but each worker must be back at work before its next."""
        await self._until_served([worker.number], -inf)
        while self._faults_begun < self._worker_faults:
            self._faults_begun += 1
            fault, rng = next(self._schedule)
            await self._until_share_done(self._faults_begun / (self._worker_faults + 1))
            began = monotonic()
            try:
                struck = await asyncio.wait_for(fault(worker, rng), checker.RESUME_WITHIN)
            except TimeoutError:
                raise Stuck(f"stall: worker {worker.number} gave {fault.__name__} nothing to strike") from None
            self._history.faults.append(Fault(fault.__name__, worker.number, began, monotonic()))
            self._record_cut_off(worker, struck or (), began)
            await self._until_served([worker.number], monotonic())

    async def _torment_servers(self):
        """One fault at a time, with the servers whole again before the next."""
        await self._until_served(self._plan.quick_parties, -inf)
        for fault, rng in self._outages:
            await self._until_share_done(self._outages_done / len(self._outages))
            began = monotonic()
            try:
                async with asyncio.timeout(OUTAGE_WITHIN):
                    await asyncio.to_thread(fault, self._stage, rng)
                await asyncio.to_thread(self._stage.deployment.heal)
            except TimeoutError:
                raise Stuck(f"stall: work did not resume within {OUTAGE_WITHIN:g} s of {fault.__name__}") from None
            except (AssertionError, redis.RedisError, aiolock.LockError) as error:
                raise Stuck(f"the servers did not get through {fault.__name__}: {error!r}") from None
            self._history.faults.append(Fault(fault.__name__, None, began, monotonic()))
            self._outages_done += 1
            await asyncio.sleep(REST)

    async def _until_share_done(self, share):
        """Spreads faults evenly over the grants, and over the slower faults on servers, so that they meet those."""
        await self._until_grants(int(self._plan.grants * share))
        while self._outages_done + 1 < share * len(self._outages):
            await asyncio.sleep(TICK)

    async def _settle(self):
        """Go on without faults until every queue has turned over, since a failed connection may leave an orphan."""
        everybody = self._plan.parties
        for worker in self._workers:
            worker.order(HURRY)
        await self._until_served(everybody, monotonic())
        for worker in self._workers:
            for proxy in worker.proxies.values():
                if any(link.dead for link in list(proxy.links)):  # unnoticed so far, it could still fail a clean-up
                    proxy.cut()
        await self._until_served(everybody, monotonic())

    async def _finish(self):
        for worker in self._workers:
            worker.order(FINISH)
        await _require(lambda: all(worker.reader.finished for worker in self._workers), "a task's last turn to end")
        if self._plan.lock != "aiolock":
            return
        living = [hold.owner for worker in self._workers for hold in worker.reader.holds.values()]
        limit = monotonic() + self._clean_within
        while (left := self._leftovers(living)) and monotonic() < limit:
            await asyncio.sleep(0.1)
        self._history.troubles.extend(left)

    def _leftovers(self, living):
        return [each for server in self._servers for each in checker.leftovers(remains_on(server), living)]

    async def _dismiss(self):
        for worker in self._workers:
            worker.dismiss()
        await _require(lambda: all(worker.process.exitcode == 0 for worker in self._workers), "the workers to exit")

    async def _until_grants(self, count):
        holds = self._history.holds
        while (so_far := len(holds)) < count:
            await _require(lambda: len(holds) > so_far, "any grant")

    async def _until_served(self, parties, since):
        served = self._history.served
        for party in parties:
            await _require(lambda party=party: served.get(party, -inf) > since, f"a grant for name or worker {party}")


async def _require(condition, what):
    limit = monotonic() + checker.RESUME_WITHIN
    while not condition():
        if monotonic() > limit:
            raise Stuck(f"stall: waited {checker.RESUME_WITHIN:g} s for {what}")
        await asyncio.sleep(TICK)
