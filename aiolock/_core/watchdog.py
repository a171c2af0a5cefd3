"""The one task that wakes each grant when its renewal or its deadline is due."""

import asyncio
from collections.abc import Callable, Coroutine
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from time import monotonic
from typing import Any, Protocol

from .line import Waiter

BATCH = 200  # grants tended before the loop gets a turn


class Watched(Protocol):
    appointment: int  # 0: none

    def tend(self) -> None: ...


class Watchdog:
    def __init__(self, spawn: Callable[[Coroutine[Any, Any, None], str], asyncio.Task[None]]) -> None:
        self._spawn = spawn
        self._heap: list[tuple[float, int, Watched]] = []  # superseded entries stay until they are in the way
        self._appointments = count(1)
        self._watched = 0
        self._sleeper = Waiter("watchdog")
        self._wakes_at = inf
        self._task: asyncio.Task[None] | None = None

    def watch(self, grant: Watched, when: float) -> None:
        """Call `grant.tend()` at `when`, in place of any earlier appointment."""
        if not grant.appointment:
            self._watched += 1
        if len(self._heap) > 2 * self._watched + 32:
            self._heap = [entry for entry in self._heap if entry[1] == entry[2].appointment]
            heapify(self._heap)
        grant.appointment = next(self._appointments)
        heappush(self._heap, (when, grant.appointment, grant))
        if self._task is None:
            self._start()
        elif when < self._wakes_at:
            self._sleeper.wake()

    def forget(self, grant: Watched) -> None:
        if grant.appointment:
            grant.appointment = 0
            self._watched -= 1

    def stop(self) -> None:
        """Forget every grant, and end the task."""
        for _, _, grant in self._heap:
            self.forget(grant)
        self._heap.clear()
        if self._task is not None:
            self._task.cancel()

    def _start(self) -> None:
        self._task = self._spawn(self._run(), "watchdog")
        self._task.add_done_callback(self._ended)

    def _ended(self, _: object) -> None:
        # asyncio.run() cancels this task along with the holders, whose clean-up still needs the lock.
        self._task = None
        if self._watched:
            self._start()

    async def _run(self) -> None:
        while self._heap:
            now = monotonic()
            for _ in range(BATCH):
                if not self._heap or self._heap[0][0] > now:
                    break
                _, appointment, grant = heappop(self._heap)
                if appointment == grant.appointment:
                    self.forget(grant)
                    grant.tend()
            if self._heap:
                self._wakes_at = self._heap[0][0]
                await asyncio.sleep(0)
                if self._wakes_at > monotonic():
                    await self._sleeper.sleep(self._wakes_at)
