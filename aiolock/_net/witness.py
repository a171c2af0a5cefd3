"""Asks the Sentinels whether a master that is short of a replica is still the master.

The master can't tell a dead replica from one that was promoted, nor from being cut off itself. So such a write counts
only if, after it was made, a Sentinel that reaches a quorum names this master and finds it well. Otherwise it is sent
again, and so reaches the new master once that is announced.

Only the leader of a failover knows of it at first. So all are asked, and any may object. A slow one is waited for once.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from .._base import clock
from .._base.background import Background
from .connection import Connection, Urgency, pack_command
from .link import ClosedByUs, Reply
from .replication import Write
from .topology import SingleServer

STRAGGLERS = 0.1  # how long the others have to object, once one has agreed
LONGEST_ROUND = 1.0
RECONNECT_AFTER = 0.25
KEEP_IDLE = 5.0  # a connection that lies idle for long may die unnoticed
_UNWELL = frozenset(("s_down", "o_down", "disconnected"))


class Naming(NamedTuple):
    """A master, as a Sentinel gives it."""

    epoch: int
    settled: bool  # the leader of a failover gives the new epoch with the old address until it has finished
    address: tuple[str, int]


class _Verdict(Enum):
    """What a Sentinel's report means for our master."""

    AGREES = auto()
    OBJECTS = auto()
    ABSTAINS = auto()


class _Report(NamedTuple):
    """What one Sentinel says."""

    master: Naming
    flags: list[str]
    replicas: int
    quorate: bool

    def verdict(self, ours: Naming) -> _Verdict:
        if self.master.address != ours.address:
            return _Verdict.OBJECTS if self.master[:2] > ours[:2] else _Verdict.ABSTAINS
        if not self.master.settled or "o_down" in self.flags:
            return _Verdict.OBJECTS
        if not ours.settled and self.master.epoch < ours.epoch:  # it has yet to hear of the promotion
            return _Verdict.ABSTAINS
        return _Verdict.AGREES if self.quorate and _UNWELL.isdisjoint(self.flags) else _Verdict.ABSTAINS


def _fields(entry: Reply) -> dict[str, str]:
    pairs = entry.items() if isinstance(entry, dict) else zip(entry[::2], entry[1::2], strict=True)
    return {name.decode(): value.decode(errors="replace") for name, value in pairs if isinstance(value, bytes)}


def _read(service: str, masters: Reply, peers: Reply) -> _Report:
    """Counts the peers as SENTINEL CKQUORUM does, which the ACL that Redis suggests for clients doesn't allow."""
    state = {fields["name"]: fields for fields in map(_fields, masters)}[service]
    quorate = True  # where it won't list its peers, its own word is the best there is
    if not isinstance(peers, Exception):
        reached = 1 + sum(_UNWELL.isdisjoint(_fields(peer)["flags"].split(",")) for peer in peers)
        quorate = reached >= int(state.get("quorum", 1)) and reached > (1 + len(peers)) / 2
    flags = state["flags"].split(",")
    master = Naming(
        int(state.get("config-epoch", 0)), "failover_in_progress" not in flags, (state["ip"], int(state["port"]))
    )
    return _Report(master, flags, int(state.get("num-slaves", 0)), quorate)


def naming_in(masters: Reply, service: str) -> tuple[Naming, list[str]] | None:
    """The master and its flags, from a reply to SENTINEL MASTERS."""
    try:
        return _read(service, masters, [])[:2]
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


class _Sentinel:
    """One Sentinel, with its one question in flight. Its connection is made when it is first needed."""

    replies = 2
    key = None
    urgency = Urgency.AHEAD

    def __init__(self, background: Background, server: SingleServer, service: str) -> None:
        self.report: _Report | None = None  # the latest
        self.slow = False
        self.connection: Connection | None = None
        self._background = background
        self._server = server
        self._service = service
        self._answered: asyncio.Future[None] | None = None
        self._asked = 0.0

    def ask(self) -> asyncio.Future[None] | None:
        """None if it still owes an answer, which would be too old to agree with."""
        if self._answered is not None:
            return None
        if self.connection is None or self.connection.closed:
            delay = RECONNECT_AFTER if self.slow else 0
            self.connection = Connection(self._background, self._server, "sentinel", lambda *_: None, delay=delay)
        self._answered, self._asked = self._background.loop.create_future(), clock.now()
        answered = self._answered
        self.connection.send(self)
        return answered

    def hang_up(self, if_idle_for: float) -> None:
        if self.connection is not None and clock.now() - self._asked >= if_idle_for:
            self.connection.close(ClosedByUs("no longer needed"))

    def pack(self, connection: Connection) -> bytes:
        return pack_command((b"SENTINEL", b"MASTERS")) + pack_command(
            (b"SENTINEL", b"SENTINELS", self._service.encode())
        )

    def answer(self, connection: Connection, reply: Reply) -> None:
        self.slow &= clock.now() - self._asked > STRAGGLERS
        try:
            report = _read(self._service, *reply)
        except (AttributeError, KeyError, TypeError, ValueError):  # an error reply, or it doesn't know the service
            report = None
        self._end(report)

    def fail(self, connection: Connection, error: Exception) -> None:
        self.slow = True
        self._end(None)

    def _end(self, report: _Report | None) -> None:
        self.report, answered, self._answered = report, self._answered, None
        if answered is not None:
            answered.set_result(None)


class SentinelWitness:
    """Asks in rounds. A round speaks for the writes that were answered before it began."""

    def __init__(
        self, background: Background, servers: list[SingleServer], service: str, on_objection: Callable[[int], object]
    ) -> None:
        self.master = Naming(0, True, ("", 0))  # the one that connections go to
        self.replicas = 0  # how many it should have, by its own account or the Sentinels'
        self._background = background
        self._sentinels = [_Sentinel(background, server, service) for server in servers]
        self._on_objection = on_objection
        self._writes: list[tuple[Connection, Write, Reply]] = []
        self._task: asyncio.Task[None] | None = None

    def vouch_for(self, connection: Connection, write: Write, reply: Reply) -> None:
        self._writes.append((connection, write, reply))
        self.prepare()

    def prepare(self) -> None:
        if self._task is None or self._task.done():
            self._task = self._background.spawn(self._run(), "sentinel")

    def sweep(self) -> None:
        for sentinel in self._sentinels:
            sentinel.hang_up(KEEP_IDLE)

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()
        for sentinel in self._sentinels:
            sentinel.hang_up(0)

    async def _run(self) -> None:
        while True:
            writes, self._writes = self._writes, []
            doubt: str | None = "the Sentinels were not asked"
            try:
                doubt = await self._round()
            finally:  # asyncio.run() cancels every task as it ends, while holders may still be cleaning up
                for connection, write, reply in writes:
                    if doubt is None and not connection.closed:
                        write.settle(reply)
                    else:
                        write.repeat(ConnectionError(f"the master is short of replicas, and {doubt or 'was left'}"))
            if not self._writes:
                return

    async def _round(self) -> str | None:
        """Why the master is in doubt, if it is."""
        asked = {sentinel: answer for sentinel in self._sentinels if (answer := sentinel.ask())}
        limit, agreed = clock.now() + LONGEST_ROUND, False
        while not self._objectors(ignoring=[each for each, answer in asked.items() if not answer.done()]):
            if not agreed and (agreed := any(a.done() and self._says(s, _Verdict.AGREES) for s, a in asked.items())):
                limit = clock.now() + STRAGGLERS
            owing = [each for each, answer in asked.items() if not answer.done() and not (agreed and each.slow)]
            if not owing or clock.now() >= limit:
                for sentinel in owing:
                    sentinel.slow = True
                break
            answers = [asked[each] for each in owing]
            await asyncio.wait(answers, timeout=limit - clock.now(), return_when=asyncio.FIRST_COMPLETED)
        if objectors := self._objectors(ignoring=[]):
            for index in objectors:
                self._on_objection(index)
            return "a Sentinel reports a failover"
        if not agreed:
            return "no Sentinel that reaches a quorum confirms it (replicas=0 does without)"
        self.replicas = max(each.report.replicas for each in self._sentinels if each.report)
        return None

    def _objectors(self, ignoring: list[_Sentinel]) -> list[int]:
        sentinels = enumerate(self._sentinels)
        return [index for index, each in sentinels if each not in ignoring and self._says(each, _Verdict.OBJECTS)]

    def _says(self, sentinel: _Sentinel, verdict: _Verdict) -> bool:
        return sentinel.report is not None and sentinel.report.verdict(self.master) is verdict
