"""What the driver and the workers agree on."""

from dataclasses import dataclass
from functools import cached_property

KINDS = ("mutex", "multilock", "rwlock", "semaphore", "redlock")
# Beside a single server, Redlocks get servers of their own.
KINDS_ON = {"single": KINDS, "sentinel": KINDS[:-1], "cluster": KINDS[:-1], "redlock": ("redlock",)}
TOPOLOGIES = tuple(KINDS_ON)

WORKERS = 4
LOCKS = ("aiolock", "redis-py")
# The one option that isn't at its default. Faults must be able to outlast it, and it must outlast the moments for which
# a rival is held back, or expiry would do the protections' work.
LEASE = 2.0
QUICK_TASKS, SLOW_TASKS = 12, 5  # in each worker
PERMITS = 2
REDLOCK_SERVERS = 3

# The driver's orders, a byte each on a pipe. The pipe's end makes a worker exit.
CANCEL, HURRY, FINISH = b"c", b"h", b"f"


@dataclass(frozen=True)
class Plan:
    seed: int
    kind: str
    topology: str
    grants: int
    faults: int
    defect: str | None = None  # one of broken.DEFECTS
    lock: str = "aiolock"
    prompt_client: bool = False  # a Cluster's client looks for a new master at once

    def __post_init__(self):
        if self.kind not in ("all", *KINDS_ON[self.topology]):
            raise ValueError(f"--kind {self.kind} doesn't run on --topology {self.topology}")
        if self.defect and self.lock != "aiolock":
            raise ValueError(f"--defect can't be planted in --lock {self.lock}")

    @property
    def kinds(self):
        return KINDS_ON[self.topology] if self.kind == "all" else (self.kind,)

    @property
    def parties(self):
        """All that must be served: the names, and the workers by number."""
        return [*self.names, *range(WORKERS)]

    @property
    def quick_parties(self):
        return [party for party in self.parties if party not in self.slow_names]

    @cached_property
    def names(self):
        return sorted({name for kind in self.kinds for name in self.names_of(kind)} | self.slow_names)

    @cached_property
    def slow_names(self):
        return {name for kind in self.kinds for name in self.names_of(kind, slow=True)}

    @cached_property
    def redlock_names(self):
        return {name for name in self.names if "redlock" in name}

    def names_of(self, kind, slow=False):
        """Few enough to be contended, and too many for one stopped worker to block them all.

        Slow names are held for long nearly all the time, so that each fault meets such holds. The tags cover the three
        shards of the Cluster. Multilocks compete for the mutex's names.
        """
        stem = "slow-" * slow + ("mutex" if kind == "multilock" else kind)
        per_tag = (1 if slow else 3) * (3 if len(self.kinds) == 1 else 1)
        return [f"{stem}:{{{tag}}}:{number}" for tag in "abc" for number in range(per_tag)]
