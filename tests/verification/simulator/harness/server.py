"""A simulated Redis server."""

import contextlib
from collections import deque
from math import inf
from typing import NamedTuple

import hiredis

from .admin import Admin
from .engine import Engine
from .network import Proxy
from .world import Clock

EPOCH = 1_800_000_000.0


class Wait(NamedTuple):
    """A WAIT that blocks its connection."""

    offset: int
    replicas: int
    until: float


class Server:
    """Runs the real Lua by a clock of its own. Its controls are those of tests.support.servers."""

    OLD = 86_400.0  # seconds of uptime

    def __init__(self, world, name="redis", rate=1.0, skew=0.0, age=OLD):
        self.world = world
        self.name = name
        self.clock = Clock(world, EPOCH + skew, rate)
        self.links = {}  # each one's reader of requests, and its session
        self.on_command = []  # called with the link (None for `admin`) and the words, after each command
        self.engine = None
        self.admin = Admin(self)
        self.replicas = []
        self.migrating = False  # as a Cluster slot that is half moved: it refuses scripts that have several keys
        self._waits = {}  # by link
        self._pauses = 0
        self._backlog = deque()
        self._scripts_run = 0
        direct = Proxy(self)
        self.host, self.port, self.url, self.client = direct.host, direct.port, direct.url, direct.client
        self.start(age=age)

    @property
    def running(self):
        return self.engine is not None

    def start(self, snapshot=None, age=0.0):
        """Start empty, or as a stale copy with an earlier `snapshot()`. Its replicas copy that."""
        assert not self.running
        self.engine = Engine(self.clock, f"{self.world.random.getrandbits(160):040x}", snapshot, age, self.replicas)
        for replica in self.replicas:
            replica.synchronise()

    def kill(self):
        self.engine = None
        self._backlog.clear()
        for link in list(self.links):
            link.abort()

    def snapshot(self):
        return self.engine.snapshot()

    @contextlib.contextmanager
    def paused(self):
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def pause(self):
        """As SIGSTOP: connections are still accepted, requests pile up, and keys go on expiring."""
        self._pauses += 1

    def resume(self):
        self._pauses -= 1
        while self._backlog and not self._pauses:
            action, *arguments = self._backlog.popleft()
            action(*arguments)
        self.answer_waits()

    def scripts_run(self):
        """But for those that ask about the server itself."""
        return self._scripts_run

    def accept(self, link):
        self.links[link] = hiredis.Reader(), self.engine.session(link.send_reply)

    def receive(self, link, data):
        if self._pauses:
            self._backlog.append((self.receive, link, data))
        elif link in self.links:
            reader, session = self.links[link]
            reader.feed(data)
            while link in self.links and link not in self._waits and (words := reader.gets()):
                if words[0].lower() == b"wait":
                    self._begin_wait(link, session, words)
                elif self.migrating and words[0].lower() in (b"eval", b"evalsha") and int(words[2]) > 1:
                    link.send_reply(b"-TRYAGAIN the slot is migrating\r\n")
                else:
                    self.execute(link, session, words)

    def hang_up(self, link):
        if self._pauses and self.running:
            self._backlog.append((self.hang_up, link))
        elif link in self.links:
            self._waits.pop(link, None)
            self.links.pop(link)[1].end()

    def execute(self, link, session, words):
        self._scripts_run += words[0].lower() in (b"eval", b"evalsha") and b"'info'" not in words[1]
        engine, offset = self.engine, self.engine.offset
        session.execute(words)
        if self.replicas and engine.offset > offset:
            data = engine.snapshot()
            for replica in self.replicas:
                replica.send(engine.offset, data)
        self._announce(link, words)

    def answer_waits(self):
        """Unblock each connection whose WAIT has enough replicas, or has timed out."""
        for link, wait in list(self._waits.items()):
            if not self._pauses and self._waits.get(link) is wait and self._answer(link, wait):
                self._waits.pop(link, None)
                self.receive(link, b"")

    def _begin_wait(self, link, session, words):
        seconds = int(words[2]) / 1000 / self.clock.rate or inf
        wait = Wait(session.offset, int(words[1]), self.world.now + seconds)
        self._announce(link, words)
        if not self._answer(link, wait):
            self._waits[link] = wait
            if seconds < inf:
                self.world.at(wait.until, self.answer_waits)

    def _answer(self, link, wait):
        count = sum(replica.online and replica.acknowledged >= wait.offset for replica in self.replicas)
        if due := count >= wait.replicas or self.world.now >= wait.until:
            link.send_reply(b":%d\r\n" % count)
        return due

    def _announce(self, link, words):
        for observe in self.on_command:
            observe(link, words)
