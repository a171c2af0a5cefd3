"""One subscriber connection for each server, shared by every waiter.

It never reconnects or routes by itself. A line without a subscription polls, and asks for one again after each
reply, from the server that gave that reply.
"""

from __future__ import annotations

import logging
from time import monotonic
from typing import Any

from redis.exceptions import ResponseError

from .._core.line import Line
from .._core.runtime import Runtime
from .topology import Address, Topology
from .wire import Wire, pack_command

log = logging.getLogger("aiolock")

PING_AFTER_SWEEPS = 20
PAUSE_AFTER_FAILURE = 0.5


class _Command:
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


class _Subscription(_Command):
    def __init__(self, subscriber: Subscriber, wire: Wire, channel: bytes) -> None:
        super().__init__(b"subscribe", channel)
        self.subscriber = subscriber
        self.wire = wire
        self.channel = channel
        self.lines: set[Line] = set()
        self.confirmed = False

    def answer(self, wire: Wire, reply: Any) -> None:
        if isinstance(reply, ResponseError):
            self.subscriber.refused(reply)
            return
        self.confirmed = True
        for line in self.lines:
            line.wake_all()  # whatever was published before now is lost

    def drop(self, line: Line) -> None:
        self.lines.discard(line)
        if not self.lines:
            self.end()

    def end(self) -> None:
        del self.subscriber.subscriptions[self.channel]
        if not self.wire.closed:
            self.wire.send(_Command(b"unsubscribe", self.channel))
        for line in self.lines:
            line.feeds.discard(self)
            line.poll()


class Subscriber:
    def __init__(self, runtime: Runtime, topology: Topology) -> None:
        self.subscriptions: dict[bytes, _Subscription] = {}
        self._runtime = runtime
        self._topology = topology
        self._wires: dict[Address, Wire] = {}
        self._paused_until: dict[Address, float] = {}
        self._sweeps = 0
        self._warned = False

    def hears(self, channel: bytes) -> bool:
        subscription = self.subscriptions.get(channel)
        return subscription is not None and subscription.confirmed

    def listen(self, address: Address, channel: bytes, line: Line) -> bool:
        """Deliver `channel` to `line` until the line closes. True once the server has confirmed it."""
        subscription = self.subscriptions.get(channel)
        if subscription is None:
            if monotonic() < self._paused_until.get(address, 0):
                return False
            wire = self._wires.get(address)
            if wire is None:
                wire = Wire(self._runtime, self._topology, address, self._wire_closed, self._pushed)
                self._wires[address] = wire
            subscription = self.subscriptions[channel] = _Subscription(self, wire, channel)
            wire.send(subscription)
        subscription.lines.add(line)
        line.feeds.add(subscription)
        return subscription.confirmed

    def refused(self, error: ResponseError) -> None:
        if not self._warned:
            self._warned = True
            log.warning("Redis refuses a subscription, so waiters will poll: %r", str(error))

    def ping(self) -> None:
        """Make each connection answer, or be replaced."""
        for wire in self._wires.values():
            if not wire.pending:
                wire.send(_Command(b"ping"))

    def sweep(self) -> None:
        self._sweeps += 1
        if self._sweeps % PING_AFTER_SWEEPS == 0:
            self.ping()

    def close(self) -> None:
        for wire in list(self._wires.values()):
            wire.close(ConnectionAbortedError("shutting down"))

    def _pushed(self, wire: Wire, reply: Any) -> bool:
        if not isinstance(reply, list) or reply[0] != b"message":
            return False
        _, channel, message = reply
        if subscription := self.subscriptions.get(channel):
            for line in subscription.lines:
                if message.isdigit():
                    line.look_in(float(message) / 1000)
                elif message == b"all":
                    line.wake_all()
                else:
                    line.wake(message.decode(errors="replace"))
        return True

    def _wire_closed(self, wire: Wire, error: Exception) -> None:
        del self._wires[wire.address]
        subscriptions = [each for each in self.subscriptions.values() if each.wire is wire]
        if subscriptions and not any(each.confirmed for each in subscriptions):
            self._paused_until[wire.address] = monotonic() + PAUSE_AFTER_FAILURE
        for subscription in subscriptions:
            subscription.end()
