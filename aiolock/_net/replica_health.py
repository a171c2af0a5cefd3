"""Which of a master's replicas a write must reach. It is given INFO's answers and times, and has no I/O.

A replica counts from when INFO shows it alive, until it misses a write. Vanishing from the list doesn't excuse it: it
may have been promoted, and the time that it is waited for lets the old master find that out. One that has missed a
write is left out until it has that write, and for a time that doubles while it keeps missing.
"""

from typing import NamedTuple

from .server_info import ServerInfo

FIRST_ABSENCE = 1.0
LONGEST_ABSENCE = 60.0  # and so long without a miss wipes the slate


class _Absence(NamedTuple):
    """Why a replica is left out, or last was."""

    missed: int  # the offset
    length: float
    until: float


class ReplicaHealth:
    """The replicas of one run of one master."""

    def __init__(self) -> None:
        self.healthy: dict[str, None] = {}
        self._absences: dict[str, _Absence] = {}

    def observe(self, info: ServerInfo, now: float) -> None:
        for name, replica in info.replicas.items():
            absence = self._absences.get(name)
            if replica.alive and (absence is None or (now >= absence.until and replica.offset >= absence.missed)):
                self.healthy[name] = None
        for name, absence in list(self._absences.items()):
            if now > absence.until + LONGEST_ABSENCE and (name in self.healthy or name not in info.replicas):
                del self._absences[name]

    def may_grow(self, info: ServerInfo) -> bool:
        """Whether a replica that doesn't count may do so at any moment."""
        return any(name not in self.healthy for name in (*info.replicas, *self._absences))

    def lacking(self, info: ServerInfo, offset: int) -> list[str]:
        """The healthy ones that have not acknowledged `offset`."""
        return [name for name in self.healthy if name not in info.replicas or info.replicas[name].offset < offset]

    def leave_out(self, name: str, missed: int, now: float) -> None:
        del self.healthy[name]
        earlier = self._absences.get(name)
        length = FIRST_ABSENCE if earlier is None else min(2 * earlier.length, LONGEST_ABSENCE)
        self._absences[name] = _Absence(missed, length, now + length)
