"""One private, pipelined connection. Callers never touch the socket, so cancelling one tears no command."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError, ResponseError

from .._core.runtime import Runtime
from .topology import Address, Topology

TICK = 0.1
PATIENCE = 3.0  # silence after which a connection that owes a reply is given up

pack_command: Callable[[tuple[Any, ...]], bytes] = hiredis.pack_command


class Exchange(Protocol):
    """One or more commands that are written together."""

    replies: int

    def pack(self, wire: Wire) -> bytes | None:
        """What to write, or None if it is no longer wanted."""

    def answer(self, wire: Wire, reply: Any) -> None:
        """Take the reply, or the list of them. An error reply is a ResponseError."""

    def fail(self, wire: Wire, error: Exception) -> None:
        """The connection ended first."""


class Command:
    """A command whose reply only shows that the connection lives."""

    replies = 1

    def __init__(self, *words: bytes) -> None:
        self.words = words

    def pack(self, wire: Wire) -> bytes:
        return pack_command(self.words)

    def answer(self, wire: Wire, reply: Any) -> None:
        pass

    def fail(self, wire: Wire, error: Exception) -> None:
        pass


class Wire:
    """Connects when made, and never again: once closed, its owner makes another."""

    def __init__(
        self,
        runtime: Runtime,
        topology: Topology,
        address: Address,
        on_close: Callable[[Wire, Exception], None],
        on_push: Callable[[Wire, Any], bool] | None = None,
    ) -> None:
        self.address = address
        self.closed = False
        self.patience = PATIENCE
        self.known_scripts: set[bytes] = set()
        self.state: dict[type, Any] = {}  # what kinds of exchange keep for this connection
        self.pending: deque[Exchange] = deque()
        self._outbox: list[Exchange] = []
        self._parts: list[Any] = []
        self._runtime = runtime
        self._topology = topology
        self._on_close = on_close
        self._on_push = on_push
        self._connection: AbstractConnection | None = None
        self._connected = False
        self._work: asyncio.Future[None] | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._silent_ticks = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._start(self._write)

    def send(self, exchange: Exchange) -> None:
        """Queue `exchange`. All that is queued in one turn of the loop goes out in one write."""
        self._outbox.append(exchange)
        if self._work is not None and not self._work.done():
            self._work.set_result(None)
        if self._ticker is None:
            self._ticker = self._runtime.loop.call_later(TICK, self._tick)

    def close(self, error: Exception) -> None:
        if self.closed:
            return
        self.closed = True
        if self._ticker is not None:
            self._ticker.cancel()
        for task in self._tasks:
            task.cancel()
        self._on_close(self, error)
        unanswered = [*self.pending, *self._outbox]
        self.pending.clear()
        self._outbox.clear()
        for exchange in unanswered:
            exchange.fail(self, error)

    def _start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        task = self._runtime.spawn(job(), "connection")
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._ended(task, job))

    def _ended(self, task: asyncio.Task[None], job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._tasks.remove(task)
        error = None if task.cancelled() else task.exception()
        if not self.closed:
            if task.cancelled() and self._connected and (self.pending or self._outbox):
                # asyncio.run() is cancelling every task. An undo must still follow its acquire on this socket.
                self._start(job)
            else:
                self.close(error if isinstance(error, Exception) else ConnectionAbortedError("shutting down"))
        if self.closed and not self._tasks and self._connection is not None:
            self._start(self._disconnect)

    async def _disconnect(self) -> None:
        assert self._connection is not None
        with contextlib.suppress(RedisError, OSError):
            async with asyncio.timeout(0.5):  # TLS says goodbye, to a peer that may not answer
                await self._connection.disconnect()
        self._connection = None

    async def _write(self) -> None:
        if self._connection is None:
            self._connection = self._topology.connection(self.address, subscriber=self._on_push is not None)
            await self._topology.connect(self._connection, self.address)
            self._connected = True
            self._silent_ticks = 0
            self._start(self._read)
        connection = self._connection
        while not self.closed:
            if not self._outbox:
                self._work = self._runtime.loop.create_future()
                await self._work
            if not connection.is_connected:  # redis-py would reconnect, behind the reader's back
                raise ConnectionResetError("the connection was closed")
            batch, self._outbox = self._outbox, []
            packed = []
            for exchange in batch:
                if data := exchange.pack(self):
                    packed.append(data)
                    self.pending.append(exchange)
            if packed:
                await connection.send_packed_command(b"".join(packed), check_health=False)

    async def _read(self) -> None:
        assert self._connection is not None
        read = self._connection.read_response
        while not self.closed:
            try:
                reply = await read(disconnect_on_error=False)
            except ResponseError as error:
                reply = error.with_traceback(None)
            if self.closed or (self._on_push is not None and self._on_push(self, reply)):
                continue
            self._silent_ticks = 0
            if not self.pending:
                raise ConnectionResetError(f"Redis sent a reply that nothing asked for: {reply!r:.100}")
            if self.pending[0].replies > 1:
                self._parts.append(reply)
                if len(self._parts) < self.pending[0].replies:
                    continue
                reply, self._parts = self._parts, []
            self.pending.popleft().answer(self, reply)

    def _tick(self) -> None:
        # Counts ticks, not time, so that a blocked loop isn't taken for a silent server.
        self._ticker = None
        if not self.pending and not self._outbox:
            self._silent_ticks = 0
            self.patience = PATIENCE
        elif self._silent_ticks * TICK >= self.patience:
            self.close(TimeoutError(f"no answer for {self.patience:.1f} s"))
        else:
            self._silent_ticks += 1
            self._ticker = self._runtime.loop.call_later(TICK, self._tick)
