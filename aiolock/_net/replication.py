"""Writes that count only once the master's healthy replicas have them, which is the default.

One WAIT covers all the writes that were answered before it. But WAIT blocks its connection, where a renewal may be
next, so each lasts only a slice. If that isn't enough, INFO takes over, since another WAIT would be for later writes
too and a distant replica would never catch up: a write is given the master's offset, and counts when the replicas have
reached it. Further slices only pace that, and prompt the replicas to report.

A replica that takes MISSED_AFTER is left out. A write whose lease can't bear that goes on without it sooner, but only
for itself. Under Sentinel, whatever counts with a replica too few needs the word of the witness as well.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Protocol

from .._base import clock
from .._base.errors import without_echo
from .connection import Command, Connection, Urgency, pack_command
from .link import ClosedByUs, Reply
from .refusals import remedy_for
from .replica_health import ReplicaHealth
from .server_info import ServerInfo

SLICE_MS = 25
MISSED_AFTER = 0.5
LEASE_SHARE = 1 / 4  # for how much of its lease a write waits at most
NUDGES = 4  # after these, the server's own timer has had its turn
HANG_UPS = 2  # at a WAIT that has never worked: that is a proxy's way to refuse it
RETRY_REFUSED = 60.0

WAIT_REFUSED = "Redis refuses WAIT (%s), so locks don't wait for replicas, and a failover can let a second holder in"


class Write(Protocol):
    """A request whose reply is held back."""

    key: bytes
    sent: float
    lease: float
    reply_by: float  # for a renewal, its hold's deadline

    def settle(self, reply: Reply) -> None: ...

    def repeat(self, cause: Exception) -> None:
        """It has run, but doesn't count."""

    def fail(self, connection: Connection, error: Exception) -> None: ...


class Witness(Protocol):
    """Whoever can say that a master which is short of a replica is still the master."""

    replicas: int  # with fewer copies than this, a write needs its word

    def prepare(self) -> None:
        """Its word may soon be needed."""

    def vouch_for(self, connection: Connection, write: Write, reply: Reply) -> None:
        """Settle `write`, or have it repeated."""


class WaitSupport:
    """Whether WAIT can be used at one address."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        self.off_until = -inf
        self.has_worked = False
        self._hang_ups = 0
        self._warn = warn

    def refused(self, error: Exception) -> None:
        self.off_until = clock.now() + RETRY_REFUSED
        self._warn(WAIT_REFUSED, without_echo(error))

    def hung_up(self) -> None:
        self._hang_ups += 1
        if self._hang_ups >= HANG_UPS and not self.has_worked:
            self.off_until = inf  # each try would cost the other requests their connection
            self._warn(WAIT_REFUSED, "it breaks the connection")


@dataclass(slots=True)
class _Unconfirmed:
    """A write that the master has answered."""

    write: Write | None  # None once it has gone on: then it only shows which replicas miss
    reply: Reply
    offset: int | None = None
    missed_at: float = inf
    waited: bool = False  # a whole slice has passed without every replica getting it


def _out_of_time(write: Write, now: float) -> bool:
    """Whether another slice would take it past its share."""
    return now + SLICE_MS / 1000 - write.sent >= min(write.lease * LEASE_SHARE, (write.reply_by - write.sent) / 2)


class Replication:
    """The unconfirmed writes of one connection, and its one WAIT in flight."""

    replies = 1
    urgency = Urgency.AHEAD

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        connection: Connection,
        witness: Witness | None,
        support: WaitSupport,
        ask_info: Callable[[bytes], None],
    ) -> None:
        self.key = b""
        self._loop = loop
        self._connection = connection
        self._witness = witness
        self._support = support
        self._ask_info = ask_info
        self._health: ReplicaHealth | None = None  # None if the server tells nothing
        self._trusted_until = -inf
        self._writes: list[_Unconfirmed] = []
        self._needed = 0  # by the WAIT in flight
        self._nudge: asyncio.TimerHandle | None = None

    def add(self, write: Write, reply: Reply) -> None:
        trusted = clock.now() < self._trusted_until
        if trusted and not (self._health and self._health.healthy):
            self._pass(write, reply, 0)
            return
        # Replies come in order, so a WAIT or an INFO that is still unanswered runs after this write.
        self._writes.append(_Unconfirmed(write, reply))
        self.key = write.key
        if not trusted:
            self._ask_info(self.key)
        elif len(self._writes) == 1:
            self._wait()

    def informed(self, info: ServerInfo, health: ReplicaHealth | None, asked: float, trusted_until: float) -> None:
        self._health, self._trusted_until = health, trusted_until
        alone = self._witness is None and not (health and health.healthy)
        self._connection.unreplicated_until = trusted_until if alone else 0
        if not self._writes:
            return
        if info.is_replica:
            self._connection.close(ConnectionResetError("the master has become a replica"))
            return
        writes, self._writes = self._writes, []
        waited_for = max(each.offset or 0 for each in writes)
        slow = health.lacking(info, waited_for) if health and waited_for else []
        self._writes += [each for each in writes if self._review(each, info, asked, slow)]
        if self._writes:
            self._wait()

    def take_all(self) -> list[Write]:
        writes, self._writes = self._writes, []
        return [each.write for each in writes if each.write is not None]

    def pack(self, connection: Connection) -> bytes:
        self._nudge_later(NUDGES)
        return pack_command((b"WAIT", b"%d" % self._needed, b"%d" % SLICE_MS))

    def answer(self, connection: Connection, reply: Reply) -> None:
        self._end_wait()
        if isinstance(reply, int):
            self._support.has_worked = True
            enough = self._health is None or reply >= len(self._health.healthy)
            if enough and clock.now() < self._trusted_until:
                self._pass_all(reply)
            elif not enough:
                for each in self._writes:
                    each.waited = True
                if self._witness is not None:
                    self._witness.prepare()
        elif not isinstance(reply, Exception):  # a proxy has dropped it, so replies are out of step
            self._support.hung_up()
            connection.close(ConnectionResetError(f"WAIT got another command's reply: {reply!r:.100}"))
        elif remedy_for(reply).ends_connection:
            connection.close(reply)
        elif not remedy_for(reply).passes:
            self._support.refused(reply)
        if self._writes:
            self._ask_info(self.key)

    def fail(self, connection: Connection, error: Exception) -> None:
        written = self._nudge is not None
        self._end_wait()
        if written and not isinstance(error, ClosedByUs | TimeoutError):
            self._support.hung_up()

    def _review(self, unconfirmed: _Unconfirmed, info: ServerInfo, asked: float, slow: list[str]) -> bool:
        """Let a write go on if it may. Returns whether a replica still lacks it.

        The `slow` replicas have let a slice pass already, so a write that is out of time doesn't give them another.
        """
        health, write, now = self._health, unconfirmed.write, clock.now()
        if unconfirmed.offset is None:
            unconfirmed.offset, unconfirmed.missed_at = info.offset, now + MISSED_AFTER - SLICE_MS / 1000
        lacking = health.lacking(info, unconfirmed.offset) if health else []
        copies = len(health.healthy) - len(lacking) if health else 0
        if health and asked >= unconfirmed.missed_at:
            while lacking:
                health.leave_out(lacking.pop(), unconfirmed.offset, now)
        had_a_slice = unconfirmed.waited or set(lacking) <= set(slow)
        if write is not None and (not lacking or (had_a_slice and _out_of_time(write, now))):
            unconfirmed.write = None
            self._pass(write, unconfirmed.reply, copies)
        return bool(lacking)

    def _pass_all(self, copies: int) -> None:
        writes, self._writes = self._writes, []
        for each in writes:
            if each.write is not None:
                self._pass(each.write, each.reply, copies)

    def _pass(self, write: Write, reply: Reply, copies: int) -> None:
        if self._witness is None or self._health is None or copies >= self._witness.replicas:
            write.settle(reply)
        else:
            self._witness.vouch_for(self._connection, write, reply)

    def _wait(self) -> None:
        if not self._needed and self._health is not None:
            self._needed = len(self._health.healthy)
            self._connection.send(self)

    def _nudge_later(self, left: int) -> None:
        """A quiet server notices a timeout only at its next tick, each 100 ms. Any input wakes it sooner."""
        self._nudge = self._loop.call_later(SLICE_MS / 1000 + 0.003, self._send_nudge, left)

    def _send_nudge(self, left: int) -> None:
        if left > 1:
            self._nudge_later(left - 1)
        self._connection.send(Command(b"PING"))

    def _end_wait(self) -> None:
        self._needed = 0
        if self._nudge is not None:
            self._nudge.cancel()
            self._nudge = None
