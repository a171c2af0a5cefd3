"""What happened, on the monotonic clock, which all processes of a machine share."""

import asyncio
import json
import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf


async def watch_for_stalls(record):
    """Calls `record(began, ended)` whenever the loop has stood still."""
    while True:
        due = time.monotonic() + 0.01
        await asyncio.sleep(0.01)
        if (now := time.monotonic()) > due + 0.02:
            record(due, now)


class Journal:
    """A worker's end. Each record is one unbuffered write, so SIGKILL takes none back."""

    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)

    def write(self, *record):
        os.write(self._file, json.dumps(record).encode() + b"\n")

    def close(self):
        os.close(self._file)


@dataclass(slots=True)
class Held:
    """One hold. Its body runs from `granted` until `left`.

    `deadline` is the latest that the hold claimed through `remaining`. A loss doesn't shorten that.
    """

    worker: int  # a replacement has the number of the process that it replaces
    kind: str
    mode: str  # "exclusive", "read" or "permit"
    owner: str
    fences: dict[str, int]
    asked: float
    granted: float
    deadline: float
    left: float = inf  # when the body had ended, with its clean-up, or its process was killed
    lost: float = inf  # when the worker heard of it
    renewed: bool = False
    nested_fences: list[dict[str, int]] = field(default_factory=list)

    @property
    def valid(self):
        """False if the process was paused for the whole lease before it saw its grant."""
        return self.granted < self.deadline

    def __str__(self):
        times = f"{self.granted:.6f} to {self.left:.6f}, deadline {self.deadline:.6f}"
        return f"{self.mode} hold {self.owner} of worker {self.worker} ({times})"


@dataclass(frozen=True)
class Fault:
    type: str
    worker: int | None  # None: it struck servers
    began: float
    ended: float


@dataclass(frozen=True)
class Wipe:
    """Something that may have taken the keys of these names from their holders."""

    cause: str
    names: frozenset[str]
    ports: tuple[int, ...]  # of the servers that had those names
    began: float
    ended: float


@dataclass(frozen=True)
class Remains:
    """What one server still has."""

    ttls: dict[str, int]  # by key; -1: none
    queued: list[str]  # the owners in all queues
    channels: list[str]


class History:
    """The driver's end: all workers' records so far, and the faults."""

    def __init__(self):
        self.holds = []
        self.faults = []
        self.wipes = []
        self.stalls = defaultdict(list)  # by worker, when its loop stood still; None is the driver, with the proxies
        self.cut_off = defaultdict(list)  # by worker and server's port, when a link between them was broken or slowed
        self.deaf = False  # a Redis 6 Cluster can't count listeners
        self.epoch = time.time() - time.monotonic()
        self.troubles = []
        self.counts = Counter()
        self.served = {}  # by name and by worker: the latest time at which a valid hold was asked for

    def given(self, hold, name):
        """When Redis granted it, which a fence tells, since the servers run on this machine's clock."""
        return min(max(hold.fences[name] / 1e6 - self.epoch, hold.asked), hold.granted)


class Reader:
    """Follows one process's journal."""

    def __init__(self, path, worker, history):
        self.holds = {}
        self.finished = False
        self._path, self._worker, self._history = path, worker, history
        self._offset = 0

    def catch_up(self):
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole_lines)
        for line in whole_lines.splitlines():
            self._apply(json.loads(line))

    def _apply(self, record):
        history = self._history
        history.counts[record[0]] += 1
        match record:
            case "grant", serial, *details:
                hold = self.holds[serial] = Held(self._worker, *details)
                history.holds.append(hold)
                if hold.valid:
                    for party in (self._worker, *hold.fences):
                        history.served[party] = max(hold.asked, history.served.get(party, -inf))
            case "renewal", serial, deadline:
                self.holds[serial].renewed |= deadline > self.holds[serial].deadline + 0.1
                self.holds[serial].deadline = max(deadline, self.holds[serial].deadline)
            case "reentry", serial, fences, deadline:
                self.holds[serial].deadline = max(deadline, self.holds[serial].deadline)
                self.holds[serial].nested_fences.append(fences)
            case "left", serial, at:
                self.holds[serial].left = at
            case "stall", began, ended:
                history.stalls[self._worker].append((began, ended))
            case "loss", serial, at:
                self.holds[serial].lost = at
            case ["finished"]:
                self.finished = True
            case ["busy" | "unavailable" | "cancellation"]:
                pass
            case _:
                raise ValueError(f"unknown record: {record}")
