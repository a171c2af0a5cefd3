"""A replica of a simulated server."""

from collections import deque
from math import floor


class Replica:
    """Gets each write of `master` `lag` seconds late, and its answer takes as long again. It serves no clients."""

    def __init__(self, master, lag=0.0005, syncing=0.0):
        self.master = master
        self.lag = lag
        self.port = 6380 + len(master.replicas)
        self.data = None  # a snapshot
        self.offset = 0  # of that
        self.acknowledged = 0  # the offset, as the master knows it
        self._world = master.world
        self._backlog = deque()
        self._frozen_at = None
        self._last_arrival = 0.0
        self.online = not syncing
        while any(other.port == self.port for other in master.replicas):
            self.port += 1
        master.replicas.append(self)
        if syncing:
            self._world.after(syncing, self.synchronise)
        else:
            self.synchronise()

    def synchronise(self):
        if self in self.master.replicas and self.master.running:
            self.online, self.data = True, self.master.snapshot()
            self.offset = self.acknowledged = self.master.engine.offset
            self._backlog.clear()
            self.master.answer_waits()

    def freeze(self):
        """As SIGSTOP. The master still lists it as online, with a lag that grows."""
        if self._frozen_at is None:
            self._frozen_at = self._world.now

    def thaw(self):
        self._frozen_at = None
        while self._backlog:
            self._receive(*self._backlog.popleft())

    def kill(self):
        """The master sees its connection end at once."""
        if self in self.master.replicas:
            self.master.replicas.remove(self)

    def promote(self):
        """The master dies, and this takes over its address with what it has by now. It has been up for long."""
        self.kill()
        self.master.kill()
        self.master.start(self.data, age=self.master.OLD)

    def send(self, offset, data):
        if self.online:
            self._last_arrival = max(self._last_arrival, self._world.now + self.lag)
            self._world.at(self._last_arrival, self._receive, self.master.engine, offset, data)

    def describe(self):
        """Its line in the master's INFO."""
        silence = 0 if self._frozen_at is None else floor(self._world.now - self._frozen_at)
        state, offset = ("online", self.acknowledged) if self.online else ("wait_bgsave", 0)
        return f"ip=127.0.0.1,port={self.port},state={state},offset={offset},lag={silence}"

    def _receive(self, engine, offset, data):
        if self._frozen_at is not None:
            self._backlog.append((engine, offset, data))
        elif engine is self.master.engine:
            self.offset, self.data = offset, data
            self._world.after(self.lag, self._acknowledge, engine, offset)

    def _acknowledge(self, engine, offset):
        if engine is self.master.engine:
            self.acknowledged = max(self.acknowledged, offset)
            self.master.answer_waits()
