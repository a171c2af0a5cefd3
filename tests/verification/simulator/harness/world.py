"""True time, the one source of chance, and the order in which everything happens."""

import contextlib
import random
import uuid
from heapq import heappop, heappush
from itertools import count
from math import inf
from threading import get_ident
from unittest import mock

from aiolock._base import clock


def replacing_clock(**fakes):
    """A patch of aiolock's time and chance for this thread alone. The blocking locks' thread outlives its tests."""
    here = get_ident()

    def choose(fake, real):
        return lambda *arguments: (fake if get_ident() == here else real)(*arguments)

    return mock.patch.multiple(clock, **{name: choose(fake, getattr(clock, name)) for name, fake in fakes.items()})


class World:
    """`with World(seed) as world:` gives aiolock this world's time and chance, and ends its processes afterwards."""

    def __init__(self, seed=0):
        self.now = 0.0  # true time, which no process or server can read
        self.random = random.Random(seed)
        self.processes = []
        self.current = None  # the process whose code is running
        self.ports = {}  # the proxy that answers at each
        self.stray_errors = []  # what reached an event loop's exception handler
        self.has_failed = False  # so a process that can't end well is no news, and must not hide why
        self.on_turn = []  # called with a process before and after each turn of its loop
        self._events = []
        self._serials = count()
        self._patch = replacing_clock(now=self._local_time, jitter=self.random.uniform, new_id=self._new_id)

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        try:
            self.close()
        finally:
            self._patch.stop()

    def close(self):
        self.on_turn = []
        for process in self.processes:
            if not process.loop.is_closed():
                process.dispose()

    def at(self, when, action, *arguments):
        """Call `action` at true time `when`, outside every process. Equal times keep their order."""
        heappush(self._events, (when, next(self._serials), action, arguments))

    def after(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def run_for(self, seconds):
        self.run_until(lambda: False, seconds)

    def run_until(self, condition, seconds):
        """Let time pass until `condition()` is true, for `seconds` at most. Returns whether it came true."""
        limit = self.now + seconds
        while not condition():
            when, first = self._events[0][0] if self._events else inf, None
            for process in self.processes:
                if (due := process.due()) < when:
                    when, first = due, process
            if when > limit:
                self.now = max(self.now, limit)
                return False
            self.now = max(self.now, when)
            if first is None:
                _, _, action, arguments = heappop(self._events)
                action(*arguments)
            else:
                first.take_turn()
        return True

    @contextlib.contextmanager
    def inside(self, process):
        """Have aiolock read the clock of `process`."""
        outer, self.current = self.current, process
        try:
            yield
        finally:
            self.current = outer

    def _local_time(self):
        return self.now if self.current is None else self.current.clock.read()

    def _new_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))


class Clock:
    """A machine's own time: it starts at `origin`, and runs `rate` times as fast as true time."""

    def __init__(self, world, origin, rate):
        self.rate = rate
        self._origin = origin
        self._world = world

    def read(self):
        return self._origin + self._world.now * self.rate

    def step(self, seconds):
        self._origin += seconds

    def true_time(self, reading):
        return (reading - self._origin) / self.rate
