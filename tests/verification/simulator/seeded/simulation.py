"""One seed, from the first attempt to the last check."""

import contextlib
import gc
from dataclasses import dataclass
from types import SimpleNamespace

from ..harness.world import World
from .actors import insist, start_crowd, start_node
from .checks import leftovers
from .checks.bodies import BodyChecks
from .checks.fences import FenceChecks
from .checks.holds import HoldChecks
from .checks.servers import ServerChecks
from .checks.writes import WriteChecks
from .faults import Faults
from .stage import Stage, Violation

LONGEST_JOB = 10  # in leases: its operations, and then a lease that it leaves to run out
SKIPPED_TURN = 8  # seconds for which a frozen process may delay a queue
IDLE = 8  # seconds after which unused connections have closed
FENCE_KEPT = 60 + 8  # a minute, by the clock that is furthest behind


@dataclass(frozen=True)
class Outcome:
    """The history of a seed, and the promise that it broke, if any."""

    seed: int
    trace: str
    violation: Violation | None

    def report(self, lines=80):
        tail = "\n".join(self.trace.splitlines()[-lines:])
        command = f"python -m tests.verification.simulator --seed {self.seed} --trace"
        return f"{tail}\n\nSeed {self.seed} fails. To see it all: {command}"


def simulate(seed):
    with _no_garbage_collection(), World(seed) as world:
        stage = Stage(world)
        with stage.trace.capturing_logs():
            _play(stage)
            stage.trace.closed, world.has_failed = True, stage.violation is not None
            world.close()
    return Outcome(seed, stage.trace.text(), stage.violation)


def _play(stage):
    checks = SimpleNamespace(
        bodies=BodyChecks(stage),
        holds=HoldChecks(stage),
        fences=FenceChecks(stage),
        servers=ServerChecks(stage),
        writes=WriteChecks(stage),
    )
    for _ in range(stage.chance.randint(2, 4)):
        start_node(stage, checks)
    start_crowd(stage, checks)
    faults = Faults(stage, checks)
    while stage.world.now < faults.end and not stage.violation:
        _run(stage, faults.end - stage.world.now + 1e-6)

    stage.trace.note("", "the faults have ended")
    _require_progress(stage)
    nodes, kinds = stage.living_nodes(), stage.kinds
    for number in range(max(len(nodes), len(kinds))):  # every process and every kind, once at least
        node = nodes[number % len(nodes)]
        stage.tasks.append((node, node.spawn(insist(stage, checks, node, kinds[number % len(kinds)]))))
    _require_progress(stage)

    stage.trace.note("", "all work has ended")
    _run(stage, 2 * stage.lease + IDLE)  # a hold that was abandoned may have been extended
    leftovers.in_processes(stage)
    _run(stage, FENCE_KEPT + faults.stepped)
    if stage.violation:  # time stopped there, perhaps with a server down
        return
    leftovers.in_servers(stage)
    gc.collect(0)  # a future tells of an exception that nobody retrieved only when it is collected
    leftovers.stray_errors(stage)


def _require_progress(stage):
    """Each actor has one job left at most, so all must end in the time that those jobs take one after another."""
    actors = [(node, task) for node, task in stage.tasks if not node.retired]
    busy = sum(not task.done() for _, task in actors)
    limit = stage.world.now + (busy + 1) * (LONGEST_JOB * stage.lease + SKIPPED_TURN)
    for node, task in actors:
        _run(stage, limit - stage.world.now, task.done)
        stage.require(task.done(), "progress", f"an actor of {node.name} is stuck, long after the last fault")
        if task.done():
            task.result()


def _run(stage, seconds, until=lambda: False):
    stage.world.run_until(lambda: stage.violation or stage.world.stray_errors or until(), seconds)
    leftovers.stray_errors(stage)


@contextlib.contextmanager
def _no_garbage_collection():
    """When the collector runs, and with it any finaliser, depends on what this process did before."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
