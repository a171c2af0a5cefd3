"""One subscriber connection for each server, shared by every waiter.

It never reconnects or routes by itself. A listener is told when its subscription ends, and asks for one
again from the server that last answered it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from redis.crc import key_slot

from .._base import clock
from .._base.background import Background
from .._base.errors import without_echo
from .._base.log import log
from .connection import Command, Connection, State
from .link import ClosedByUs, Reply
from .pacing import backoff
from .refusals import Remedy, code_of, remedy_for
from .topology import Address, Topology

PING_AFTER_SWEEPS = 20
LONGEST_PAUSE = 10.0  # after connections that confirmed no subscription
PAUSE_WHILE_DOWN = 0.1  # holders must be back on a restarted server before it grants again
WARN_AFTER_FAILURES = 3


class Listener(Protocol):
    """Whoever wants a channel's messages."""

    @property
    def essential(self) -> bool:
        """Whether it is worth a warning that it can't have them."""

    def subscribed(self) -> None:
        """The server has confirmed the subscription, so messages arrive from now on."""

    def unsubscribed(self) -> None: ...

    def hear(self, message: bytes) -> None: ...


class _Subscription(Command):
    """One channel on one connection, and its listeners."""

    def __init__(self, subscriber: Subscriber, connection: Connection, channel: bytes, sharded: bool) -> None:
        super().__init__(b"ssubscribe" if sharded else b"subscribe", channel)
        self.subscriber = subscriber
        self.connection = connection
        self.channel = channel
        self.sharded = sharded
        self.listeners: dict[Listener, None] = {}
        self.confirmed = False

    def answer(self, connection: Connection, reply: Reply) -> None:
        if isinstance(reply, Exception):
            self.subscriber.refused(self, reply)
            return
        self.confirmed = True
        for listener in list(self.listeners):
            listener.subscribed()

    def end(self, unsubscribe: bool = True) -> None:
        del self.subscriber.subscriptions[self.channel]
        if unsubscribe and not self.connection.closed:
            self.connection.send(Command(b"sunsubscribe" if self.sharded else b"unsubscribe", self.channel))
        while self.listeners:
            self.listeners.popitem()[0].unsubscribed()


class Subscriber:
    """Keeps the subscriptions of one topology, and notices connections that have died silently."""

    def __init__(self, background: Background, topology: Topology) -> None:
        self.subscriptions: dict[bytes, _Subscription] = {}
        self._background = background
        self._topology = topology
        self._connections: dict[Address, Connection] = {}
        self._paused_until: dict[Address, float] = {}
        self._failures: dict[Address, int] = {}
        self._hung_up: dict[Address, Exception] = {}  # how each that keeps closing on subscribers last did
        self._unsharded: set[Address] = set()  # Cluster nodes older than Redis 7
        self._proven: set[Address] = set()  # they have served subscriptions
        self._sweeps = self._moves = 0
        self.warned = False  # that waiters will poll
        self.closed = False

    def hears(self, channel: bytes) -> bool:
        subscription = self.subscriptions.get(channel)
        return subscription is not None and subscription.confirmed

    def listen(self, address: Address, channel: bytes, listener: Listener) -> bool:
        """Deliver `channel` to `listener` until `unlisten`. True once the server has confirmed it."""
        subscription = self.subscriptions.get(channel)
        if subscription is not None and subscription.connection.address != address:
            subscription.end()
            subscription = None
        if subscription is None:
            if self.closed or clock.now() < self._paused_until.get(address, 0):
                if address in self._hung_up:  # a listener that tries more often may have every attempt
                    self._warn(self._hung_up[address], [listener])
                return False
            connection = self._connections.get(address)
            if connection is None:
                connection = Connection(
                    self._background, self._topology, address, self._connection_closed, self._pushed
                )
                self._connections[address] = connection
            sharded = self._topology.is_cluster and address not in self._unsharded
            subscription = self.subscriptions[channel] = _Subscription(self, connection, channel, sharded)
            connection.send(subscription)
        subscription.listeners[listener] = None
        return subscription.confirmed

    def unlisten(self, channel: bytes, listener: Listener) -> None:
        if subscription := self.subscriptions.get(channel):
            subscription.listeners.pop(listener, None)
            if not subscription.listeners:
                subscription.end()

    def refused(self, subscription: _Subscription, error: Exception) -> None:
        if subscription.sharded and str(error).startswith("unknown command"):
            self._unsharded.add(subscription.connection.address)
        elif remedy_for(error) is Remedy.FOLLOW:
            self._topology.redirected(error, subscription.connection.address)
        elif not remedy_for(error).passes and code_of(error) != "OOM":  # a full Redis 8 will have room again
            self._warn(error, subscription.listeners)
            return
        if self.subscriptions.get(subscription.channel) is subscription:
            subscription.end(unsubscribe=False)  # so that its listeners ask for it again

    def ping(self) -> None:
        """Make each connection answer, or be replaced."""
        for connection in self._connections.values():
            if not connection.pending:
                connection.send(Command(b"ping"))

    def sweep(self) -> None:
        self._sweeps += 1
        if self._sweeps % PING_AFTER_SWEEPS == 0:
            self.ping()
        if self._moves != self._topology.moves:  # a master that has handed over its slots keeps its subscribers
            self._moves = self._topology.moves
            for channel, subscription in list(self.subscriptions.items()):
                if self.subscriptions.get(channel) and subscription.connection.address != self._topology.locate(
                    channel
                ):
                    subscription.end()

    def disconnect(self, why: str) -> None:
        for connection in list(self._connections.values()):
            connection.close(ClosedByUs(why))
        self._paused_until.clear()

    def distrust(self, address: Address) -> None:
        """The command connection there has broken. Ours may be dead too, or lead to a master that is one no more."""
        if connection := self._connections.get(address):
            connection.close(ClosedByUs("the command connection broke"))

    def _warn(self, error: Exception, listeners: Iterable[Listener]) -> None:
        if not self.warned and any(each.essential for each in listeners):
            self.warned = True
            log.warning("Redis refuses a subscription, so waiters will poll: %r", without_echo(error))

    def _pushed(self, connection: Connection, reply: Reply) -> bool:
        if isinstance(reply, Exception) and remedy_for(reply) is Remedy.FOLLOW and self._topology.is_cluster:
            # It may be the late answer to an unsubscription that we took the server's own notice for.
            return str(key_slot(_next_asked(connection)[-1])) != str(reply).split()[-2]
        if not isinstance(reply, list):
            return False
        if reply[0] == b"sunsubscribe" and _next_asked(connection) != tuple(reply[:2]):  # its slot has moved
            if (moved := self.subscriptions.get(reply[1])) and moved.connection is connection:
                moved.end(unsubscribe=False)
            return True
        if reply[0] not in (b"message", b"smessage"):
            return False
        _, channel, message = reply
        if subscription := self.subscriptions.get(channel):
            for listener in list(subscription.listeners):
                listener.hear(message)
        return True

    def _is_outage(self, error: Exception) -> bool:
        errors = self._topology.library.errors
        return isinstance(error, (OSError, errors.ConnectionError)) and remedy_for(error) is not Remedy.LOG_IN

    def _connection_closed(self, connection: Connection, error: Exception) -> None:
        del self._connections[connection.address]
        subscriptions = [each for each in self.subscriptions.values() if each.connection is connection]
        address = connection.address
        if connection.served:
            self._failures.pop(address, None)
            self._hung_up.pop(address, None)
            self._proven.add(address)
        elif subscriptions and not isinstance(error, ClosedByUs):  # as behind a proxy without pub/sub
            failures = self._failures[address] = self._failures.get(address, 0) + 1
            down = (connection.state is State.UNREACHED or address in self._proven) and self._is_outage(error)
            self._paused_until[address] = clock.now() + backoff(
                failures + 4, PAUSE_WHILE_DOWN if down else LONGEST_PAUSE
            )
            if failures >= WARN_AFTER_FAILURES and connection.state is State.CLOSED:  # else the server is just down
                self._hung_up[address] = error
                self._warn(error, (listener for each in subscriptions for listener in each.listeners))
        for subscription in subscriptions:
            subscription.end()


def _next_asked(connection: Connection) -> tuple[bytes, ...]:
    """The command that the next reply should be for."""
    asked = connection.pending[0] if connection.pending else None
    return asked.words if isinstance(asked, Command) else (b"",)
