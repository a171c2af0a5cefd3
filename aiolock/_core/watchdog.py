"""The one task that wakes each grant when its renewal or its deadline is due."""

import asyncio
from heapq import heapify, heappop, heappush
from itertools import islice
from math import inf

from .._base import clock
from .._base.background import Background
from .alarm import Alarm

BATCH = 250  # grants visited before the loop gets a turn
CROWD = 64  # with more times to keep than this, visits that may come early are grouped
GRAIN = 1 / 16


class Visited:
    """Whatever the watchdog visits."""

    appointment: float  # the time of its next visit, or its last; 0 before it has had one

    def plan(self) -> None:
        """Make an appointment."""
        raise NotImplementedError

    def visit(self, now: float) -> None:
        raise NotImplementedError


class Watchdog(Visited):
    """Keeps one appointment for each grant. Those that are renewed together stay together, and share their times.

    Most grants end before their first visit. So each begins among the `newcomers`, which costs next to nothing, and
    is asked to `plan` only if it is still there at `admits_at`, when the watchdog visits itself.
    """

    def __init__(self, background: Background) -> None:
        self.newcomers: dict[Visited, None] = {}
        self.admits_at = inf
        self.appointment = 0.0
        self._background = background
        self._due: dict[float, dict[Visited, None]] = {}
        self._times: list[float] = []  # a heap; those that nobody is due at any more stay until they are in the way
        self._alarm = Alarm()
        self._wakes_at = inf
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    def admit_by(self, when: float) -> None:
        self.admits_at = when
        self.expect(self, when)

    def visit(self, now: float) -> None:
        self.admits_at = inf
        for grant in list(self.newcomers):
            grant.plan()

    def expect(self, grant: Visited, when: float, early: float = 0) -> None:
        """Call `grant.visit()` at `when`, or up to `early` before, in place of any earlier appointment."""
        self.forget(grant)
        if early >= GRAIN and when not in self._due and len(self._due) > CROWD:
            when -= when % GRAIN
        grant.appointment = when
        if when in self._due:
            self._due[when][grant] = None
        elif not self._closed:
            self._due[when] = {grant: None}
            self._add_time(when)

    def forget(self, grant: Visited) -> None:
        self.newcomers.pop(grant, None)
        if group := self._due.get(grant.appointment):
            group.pop(grant, None)
            if not group:
                del self._due[grant.appointment]

    def catch_up(self) -> None:
        """Set the alarm anew: the loop's timers stand still while the host is suspended, and leases don't."""
        if self._task is not None:
            self._alarm.wake()

    def stop(self) -> None:
        """Forget every grant, and end the task."""
        self.newcomers.clear()
        self.admits_at = inf
        self._due.clear()
        self._times.clear()
        if self._task is not None:
            self._task.cancel()

    def close(self) -> None:
        """Stop for good: the renewals that fail as the connections close would ask to be retried."""
        self._closed = True
        self.stop()

    def _add_time(self, when: float) -> None:
        if len(self._times) > 4 * len(self._due) + 64:
            self._times = list(self._due)
            heapify(self._times)
        else:
            heappush(self._times, when)
        if self._task is None:
            self._start()
        elif when < self._wakes_at:
            self._alarm.wake()

    def _start(self) -> None:
        self._task = self._background.spawn(self._run(), "watchdog")
        self._task.add_done_callback(self._ended)

    def _ended(self, _: object) -> None:
        # asyncio.run() cancels this task along with the holders, whose clean-up still needs the lock.
        self._task = None
        if self._due:
            self._start()

    async def _run(self) -> None:
        while self._times:
            self._visit_some(clock.now())
            while self._times and self._times[0] not in self._due:  # or each short hold would wake us
                heappop(self._times)
            if self._times:
                self._wakes_at = self._times[0]
                await asyncio.sleep(0)
                if self._wakes_at > clock.now():
                    await self._alarm.sleep(self._wakes_at)

    def _visit_some(self, now: float) -> None:
        visited = 0
        while self._times and self._times[0] <= now and visited < BATCH:
            group = self._due.get(self._times[0])
            if group is None:
                heappop(self._times)
            for grant in list(islice(group or (), BATCH - visited)):
                visited += 1
                if group and grant in group:
                    self.forget(grant)
                    grant.visit(now)
