"""Gets each script to its server and its reply back, through lost connections and a flushed script cache."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, TypeVar

from redis.exceptions import AuthenticationError, NoScriptError, ResponseError

from .._core.runtime import Runtime
from .._errors import LockUnavailableError, unavailable
from .scripts import Script
from .topology import Address, Topology
from .wire import PATIENCE, TICK, Wire, pack_command

T = TypeVar("T")

QUICK_TRIES = 3


class Request(Generic[T]):
    """One run of a script, which may be sent more than once.

    `future` gets `parse(request, reply)`, or a LockUnavailableError by `limit`. After that, or once the future
    is cancelled, the script is not sent again, so whatever is asked for next is ordered behind it.
    """

    __slots__ = (
        "_tries",
        "arguments",
        "commands",
        "future",
        "insist_until",
        "limit",
        "name",
        "parse",
        "patience",
        "repeated",
        "script",
        "sent",
        "trouble",
        "wire",
    )
    replies = 1

    def __init__(
        self,
        commands: Commands,
        name: str,
        script: Script,
        arguments: tuple[Any, ...],  # the number of keys, the keys, the rest
        parse: Callable[[Request[T], Any], T],
        future: asyncio.Future[T | LockUnavailableError],
        limit: float,
    ) -> None:
        self.commands = commands
        self.name = name
        self.script = script
        self.arguments = arguments
        self.parse = parse
        self.future = future
        self.limit = limit
        self.insist_until = 0.0  # a release goes on trying after its caller has left
        self.patience = PATIENCE
        self.sent = 0.0
        self.repeated = False  # an earlier copy may have run
        self.wire: Wire | None = None  # the last that it was written to
        self.trouble: Exception | None = None
        self._tries = 0

    def wanted(self) -> bool:
        return not self.future.done() or monotonic() < self.insist_until

    def pack(self, wire: Wire) -> bytes | None:
        if not self.wanted():
            return None
        self.sent = monotonic()
        self.wire = wire
        # The first use on a connection carries the source, so that NOSCRIPT can't undo the order of requests.
        if self.script.sha in wire.known_scripts:
            return pack_command((b"EVALSHA", self.script.sha, *self.arguments))
        wire.known_scripts.add(self.script.sha)
        return pack_command((b"EVAL", self.script.source, *self.arguments))

    def answer(self, wire: Wire, reply: Any) -> None:
        if not isinstance(reply, ResponseError):
            self.settle(reply)
        elif isinstance(reply, NoScriptError):
            wire.known_scripts.clear()
            self.commands.route(self)
        else:
            self._give_up(reply)

    def fail(self, wire: Wire, error: Exception) -> None:
        self.repeated |= wire is self.wire
        self.trouble = error
        self._tries += not isinstance(error, TimeoutError)  # `limit` bounds the wait for a stalled server
        if self._tries < QUICK_TRIES and not isinstance(error, AuthenticationError):
            self.commands.route(self)
        else:
            self._give_up(error)

    def settle(self, reply: Any) -> None:
        if not self.future.done():
            self.future.set_result(self.parse(self, reply))
        self.commands.open.discard(self)

    def abort(self, cause: Exception) -> None:
        if not self.future.done():
            self.future.set_result(unavailable(self.name, cause))

    def _give_up(self, error: Exception) -> None:
        self.trouble = error
        if monotonic() < self.insist_until:
            self._tries += 1
            self.commands.route_later(self, min(0.02 * self._tries, 1.0))
        else:
            self.abort(error)


class Commands:
    def __init__(self, runtime: Runtime, topology: Topology) -> None:
        self.open: set[Request[Any]] = set()
        self.used = True
        self._runtime = runtime
        self._topology = topology
        self._wires: dict[Address, Wire] = {}
        self._ticker: asyncio.TimerHandle | None = None
        self._last_tick = 0.0
        self._closed = False

    def submit(self, request: Request[Any]) -> None:
        self.used = True
        self.open.add(request)
        # One coarse timer serves every limit: a timer for each request costs more than sending it.
        if self._ticker is None and not self._closed:
            self._ticker = self._runtime.loop.call_later(TICK, self._tick)
        self.route(request)

    def route(self, request: Request[Any]) -> None:
        if self._closed:
            request.abort(ConnectionAbortedError("the connection is closed"))
        elif request.wanted():
            address = self._topology.locate(request.arguments[1])
            wire = self._wires.get(address)
            if wire is None:
                wire = self._wires[address] = Wire(self._runtime, self._topology, address, self._wire_closed)
            if request.patience < wire.patience:
                wire.patience = request.patience
            wire.send(request)

    def route_later(self, request: Request[Any], delay: float) -> None:
        self._runtime.loop.call_later(delay, self.route, request)

    def close(self) -> None:
        self._closed = True
        if self._ticker is not None:
            self._ticker.cancel()
        for wire in list(self._wires.values()):
            wire.close(ConnectionAbortedError("shutting down"))
        for request in self.open:
            self.route(request)

    def _wire_closed(self, wire: Wire, error: Exception) -> None:
        del self._wires[wire.address]

    def _tick(self) -> None:
        # Judged by the tick before, so that after a blocked loop the replies that are waiting get read first.
        for request in list(self.open):
            if request.limit <= self._last_tick:
                request.abort(request.trouble or TimeoutError("no answer in time"))
            if not request.wanted():
                self.open.discard(request)
        self._last_tick = monotonic()
        self._ticker = self._runtime.loop.call_later(TICK, self._tick) if self.open else None
