"""What the driver and the workers agree on."""

from dataclasses import dataclass

KINDS = ("mutex", "multilock", "rwlock", "semaphore", "redlock")
TOPOLOGIES = ("single", "cluster")

WORKERS = 4
TASKS = 5
LEASE = 0.5  # short, so that faults can outlast it; a hold lost to a busy machine is no violation
PERMITS = 2
REDLOCK_SERVERS = 3

# The driver's orders, a byte each on a pipe. The pipe's end makes a worker exit.
CANCEL, FINISH = b"c", b"f"


@dataclass(frozen=True)
class Plan:
    seed: int
    kind: str
    topology: str
    grants: int
    faults: int
    defect: str | None = None  # one of broken.DEFECTS

    @property
    def kinds(self):
        return KINDS if self.kind == "all" else (self.kind,)

    @property
    def names(self):
        return sorted({name for kind in self.kinds for name in self.names_of(kind)})

    def names_of(self, kind):
        """Few enough to be contended, and too many for one stopped worker to block them all.

        The tags cover the three shards of the Cluster. Multilocks compete for the mutex's names.
        """
        tags = "abc" if self.kind == "all" else "abcdfg"
        return [f"{'mutex' if kind == 'multilock' else kind}:{{{tag}}}" for tag in tags]
