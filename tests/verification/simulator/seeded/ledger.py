"""What each server keeps of each name, read from its keys after every command. The format is in how-it-works.md."""

import contextlib
import re
from collections import defaultdict
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from .trace import command_in_words

_LABEL = re.compile(rb'"(job\d+)"')


class Entry(NamedTuple):
    """A hold, or a reservation. `until` is true time, and may have passed."""

    until: float
    count: int
    fence: int | None  # None for a reservation
    mode: str = "mutex"


class View(NamedTuple):
    """One name on one server: its entries and its waiters' tickets, by owner."""

    entries: dict[str, Entry]
    queue: dict[str, float]


class Cause(Enum):
    """What took a hold from a server before its time."""

    FORCE = auto()
    FLUSH = auto()
    DELETION = auto()
    CLOCK = auto()
    RESTART = auto()
    FAILOVER = auto()


class Theft(NamedTuple):
    """One server's loss of one hold."""

    when: float
    cause: Cause
    server: object
    name: str
    owner: str
    had_waiters: bool  # that listened


class Grant(NamedTuple):
    """One server's grant of one name."""

    when: float
    owner: str
    had_company: bool


class Ledger:
    """Also remembers what was taken from holders, by force or with a server's data."""

    def __init__(self, stage):
        self.on_change = []  # called with a server, a name, and its views before and after a command
        self.spread = {name: stage.servers[: kind.servers] for kind in stage.kinds for name in kind.names}
        self.views = {(server, name): View({}, {}) for name, servers in self.spread.items() for server in servers}
        self.labels = {}  # of each owner
        self.tickets = {}  # with which each owner last made a try
        self.thefts = {}  # by name and owner
        self.forced = defaultdict(lambda: -inf)  # when each name and owner was last released by force; None is all
        self.tampered = defaultdict(lambda: -inf)  # when each server last lost data
        self.short_until = defaultdict(lambda: -inf)  # until when each server's clients may be leaving a replica out
        self.restarts = []  # the true time of each loss of data, and the server's own in microseconds
        self.steps = defaultdict(list)  # by server: when its clock was put forward, and by how much
        self.stale_starts = []  # the true time of each restart from a stale copy
        self.moves = []  # the old and the new owner, of each adoption and each undoing of one
        self.move = None  # of the latest command
        self.history = {key: [(-inf, view)] for key, view in self.views.items()}  # since when each view stood
        self._promised = {}  # until when a server would have kept what it lost, by server, name and owner
        self._grants = defaultdict(list)  # by name
        self._replicated = defaultdict(list)  # by server and name: each view of this run, and its offset
        self._stage = stage
        for server in stage.servers:
            server.on_command.append(lambda link, words, server=server: self._after_command(server, link, words))

    def kept_until(self, name, owner, counting_promises):
        """The true time at which a majority of the name's servers will no longer have this hold."""
        times = []
        for server in self.spread[name]:
            entry = self.views[server, name].entries.get(owner)
            promised = self._promised.get((server, name, owner), -inf) if counting_promises else -inf
            times.append(max(promised, entry.until if entry and entry.count else -inf))
        return sorted(times, reverse=True)[len(times) // 2]

    def replicated_until(self, replica, name, owner):
        """The true time until which a replica would keep this hold, if it were promoted now."""
        views = (view for offset, view in reversed(self._replicated[replica.master, name]) if offset <= replica.offset)
        entry = next(views, View({}, {})).entries.get(owner)
        return entry.until if entry and entry.count else -inf

    def grants_after(self, theft):
        return [grant for grant in self._grants[theft.name] if grant.when >= theft.when and grant.owner != theft.owner]

    def views_since(self, server, name, moment):
        """The view that stood at `moment`, and every later one."""
        for since, view in reversed(self.history[server, name]):
            yield view
            if since < moment:
                return

    def heirs(self, owner):
        """Every owner that this one's hold has had, by adoption, with itself."""
        owners = [owner]
        for old, new in self.moves:
            if old in owners:
                owners.append(new)
        return owners

    @contextlib.contextmanager
    def tampering(self, server, cause):
        """Around whatever changes a server's data, or its clock, behind its clients' backs."""
        names = self._names_on(server)
        heard = {name: server.running and server.engine.listeners(_key(name, "queue")) > 0 for name in names}
        engine = server.engine
        yield
        self.tampered[server] = self._stage.world.now
        if server.running:
            self.restarts.append((self._stage.world.now, server.engine.microseconds()))
        for name in names:
            before, after = self.views[server, name], _read(server, name) if server.running else View({}, {})
            if server.engine is not engine:
                self._replicated[server, name].clear()
            self._see(server, name, after)
            self._note_thefts(cause, server, name, before, after, heard[name] and bool(before.queue))

    def _see(self, server, name, view):
        self.views[server, name] = view
        self.history[server, name].append((self._stage.world.now, view))
        if server.replicas and server.running:
            self._replicated[server, name].append((server.engine.offset, view))

    def _names_on(self, server):
        return [name for name, servers in self.spread.items() if server in servers]

    def _note_thefts(self, cause, server, name, before, after, had_waiters=False):
        now = self._stage.world.now
        for owner, old in before.entries.items():
            new = after.entries.get(owner)
            if old.until > now and (new is None or new.fence != old.fence or new.until < old.until):
                if old.fence:
                    self._promised[server, name, owner] = max(old.until, self._promised.get((server, name, owner), 0))
                self.thefts.setdefault((name, owner), []).append(Theft(now, cause, server, name, owner, had_waiters))

    def _note_grants(self, name, before, after):
        now = self._stage.world.now
        holders = [owner for owner, entry in before.entries.items() if entry.fence and entry.until > now]
        for owner, entry in after.entries.items():
            if entry.fence and entry.until > now and owner not in holders:
                self._grants[name].append(Grant(now, owner, bool(holders)))

    def _after_command(self, server, link, words):
        trace = self._stage.trace
        trace.note(server.name, f"{link.process.name if link else 'admin'}> {command_in_words(words)}")
        if b"T" in words:
            at = words.index(b"T")
            self.tickets[words[at - 3].decode()] = int(words[at + 1])
        for name in self._names_on(server) if link else ():
            if link.process is self._stage.operator and server.engine.written and name.encode() in words:
                self.forced[name, words[-2].decode() if len(words) > 3 + int(words[2]) else None] = (
                    self._stage.world.now
                )
            before, after = self.views[server, name], _read(server, name)
            if after == before:
                continue
            self._see(server, name, after)
            self._note_grants(name, before, after)
            self.move = _move(before, after, words)
            self.moves += [self.move] if self.move else []
            trace.note(server.name, f"    {name}: {_in_words(after)}")
            for owner in (*after.entries, *after.queue):
                if owner not in self.labels and (label := _LABEL.search(b" ".join(words[2:]))):
                    self.labels[owner] = label[1].decode()
            if link and link.process is self._stage.operator:
                self._note_thefts(Cause.FORCE, server, name, before, after)
            for observe in self.on_change:
                observe(server, name, before, after)


def _move(before, after, words):
    """Only an adoption, or its undoing, names both an owner that goes and one that comes."""
    gone = [owner for owner in before.entries if owner not in after.entries and owner.encode() in words]
    come = [owner for owner in after.entries if owner not in before.entries and owner.encode() in words]
    return (gone[0], come[0]) if gone and come else None


def _key(name, suffix):
    return f"{name}{{{name}}}:aiolock:{suffix}".encode()


def _read(server, name):
    def end_of(millisecond):
        return server.clock.true_time((millisecond + 1) / 1000)

    fields, expiry = server.engine.peek(name.encode())
    fields = {field.decode(): value.decode() for field, value in (fields or {}).items()}
    entries = {}
    if fields.pop("aiolock:kind", None):
        del fields["mode"]
        fields.pop("aiolock:indexed", None)
        for owner, value in fields.items():
            own_expiry, mode, count, fence = value.split(" ")[:4]
            until = end_of(min(expiry, int(own_expiry)))
            entries[owner] = Entry(until, int(count), int(fence) if fence else None, mode)
    elif "aiolock:turn" in fields:
        entries[fields["aiolock:turn"]] = Entry(end_of(expiry), 0, None)
    elif fields:
        fence = int(fields.pop("aiolock:holder").split()[0])
        entries = {owner: Entry(end_of(expiry), int(count), fence) for owner, count in fields.items()}
    queue, _ = server.engine.peek(_key(name, "queue"))
    return View(entries, {member.split()[0].decode(): ticket for member, ticket in (queue or {}).items()})


def _in_words(view):
    parts = [
        f"{'reserved for' if entry.fence is None else f'fence {entry.fence} x{entry.count}'} {owner}"
        f" until {entry.until:.6f}"
        for owner, entry in view.entries.items()
    ]
    if view.queue:
        parts.append(f"queue {' '.join(sorted(view.queue, key=lambda owner: abs(view.queue[owner])))}")
    return "; ".join(parts) or "free"
