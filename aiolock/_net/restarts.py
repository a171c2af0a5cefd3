"""Holds acquires back from a server that has only just begun to serve.

Such a server may have lost the keys of holders that are still at work. They are found by their subscriptions, so they
get a moment to subscribe again. A connection therefore sends no acquire until INFO has told it the server's age.

Age alone misses a server that was loading for long, or a replica that has just been promoted. So another run id counts
as a new start too, if the address failed us only just now.
"""

import asyncio
from collections.abc import Callable
from math import inf

from .._base import clock
from .connection import Connection, Urgency
from .routed import Routed
from .server_info import ServerInfo

HOLD_BACK = 0.35
YOUNG = 2  # INFO counts whole seconds, so an uptime of 1 may be a millisecond


class Runs:
    """Which run of a server is at one address. It outlives connections, so that each run is waited for once."""

    def __init__(self) -> None:
        self.run_id: str | None = None
        self.ready_at = -inf
        self.interrupted_at = -inf  # when a connection last ended, or could not be made

    def observe(self, info: ServerInfo) -> bool:
        """Returns whether this is another run than the last."""
        if info.run_id is None or info.run_id == self.run_id:
            return False
        self.run_id, now = info.run_id, clock.now()
        if info.uptime < YOUNG or now - self.interrupted_at < YOUNG:
            self.ready_at = now + HOLD_BACK
        return True


class Gate:
    """The requests of one connection that wait for its server's age to be known, or to be enough."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, connection: Connection, gates: list[Callable[[Routed], bool]]
    ) -> None:
        self._gates = gates
        gates.append(self.hold)
        self._loop = loop
        self._connection = connection
        self._held: list[Routed] = []
        self._keys: dict[bytes, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def open(self) -> bool:
        return self.hold not in self._gates

    def hold(self, request: Routed) -> bool:
        """Keep an acquire, or what must not overtake one. Renewals and releases go ahead anyway."""
        if held := request.acquires or (request.urgency is Urgency.BEHIND and request.key in self._keys):
            self._held.append(request)
            self._keys[request.key] = None
        return held

    def open_at(self, when: float) -> None:
        self._stop_timer()
        if (delay := when - clock.now()) > 0:
            self._gates += [self.hold] * self.open
            self._timer = self._loop.call_later(delay, self.open_at, when)
        else:
            self._gates[:] = [each for each in self._gates if each != self.hold]
            for request in self.take_all():
                request.start(self._connection)

    def take_all(self) -> list[Routed]:
        self._stop_timer()
        held, self._held, self._keys = self._held, [], {}
        return held

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
