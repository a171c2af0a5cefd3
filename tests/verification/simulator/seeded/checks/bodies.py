"""Exclusion between bodies: from a grant until its code has left, whatever Redis has forgotten meanwhile.

A body may be overlapped only if it fits one of WINDOWS, which are those of docs/guarantees.md with their bounds.
"""

from ..ledger import Cause

YOUNG = 0.25  # a hold listens from this age
PATIENCE = 0.75  # for a silent holder, and for one that was released by force
HEAD_START = 0.35  # that a restarted server gives to holders
SLACK = 0.05  # for connecting, round trips and clock rates


class BodyChecks:
    """Counts who is inside whenever somebody enters."""

    def __init__(self, stage):
        self._stage = stage
        self._inside = []

    def enter(self, job):
        self._inside.append(job)
        for name in job.kind.names:
            inside = [other for other in self._inside if name in other.kind.names and not other.node.killed]
            if not _fit(inside):
                protected = [other for other in inside if not _is_exposed(other, name)]
                job.require(_fit(protected), "overlap", f"is inside {name} with {[each.label for each in protected]}")

    def leave(self, job):
        self._inside.remove(job)
        job.left = self._stage.world.now


def _fit(jobs):
    """Where limits differ, the last to enter fitted under its own."""
    limits = [job.kind.company for job in jobs]
    limit = max(limits, default=0) if any(job.kind.resizable for job in jobs) else min(limits, default=0)
    return sum(job.kind.permits for job in jobs) <= limit


def _is_exposed(job, name):
    if job.stage.world.now >= job.deadline:
        job.note("is exposed: past its deadline")
        return True
    for theft in job.stage.ledger.thefts.get((name, job.hold.owner), ()):
        for window in WINDOWS:
            if window(job, theft):
                job.note(f"is exposed: {window.__name__.strip('_').replace('_', ' ')}")
                return True
    return False


def _outlasts_a_force_release(job, theft):
    return theft.cause is Cause.FORCE and job.stage.world.now > theft.when + PATIENCE * 0.99


def _outlasts_a_force_release_by_a_stepped_clock(job, theft):
    """The server counts that moment, so a step forward within it takes as much off."""
    stepped = sum(seconds for when, seconds in job.stage.ledger.steps[theft.server] if when >= theft.when)
    return theft.cause is Cause.FORCE and job.stage.world.now + stepped > theft.when + PATIENCE * 0.99


def _no_longer_waited_for(job, theft):
    """A force release ends the wait for a holder whose key had vanished."""
    forced = job.stage.ledger.forced
    return (
        theft.cause is not Cause.FORCE and max(forced[theft.name, None], forced[theft.name, theft.owner]) > theft.when
    )


def _met_a_rival_while_young(job, theft):
    rivals = job.stage.ledger.grants_after(theft)
    if theft.cause is Cause.FORCE or (theft.cause is Cause.FLUSH and theft.had_waiters and job.stage.connected):
        return False
    return bool(rivals) and job.node.time_run(job.granted, rivals[0].when) < YOUNG + SLACK


def _stood_still(job, theft):
    now = job.stage.world.now
    stopped = now - theft.when - job.node.time_run(theft.when, now)
    return stopped > (HEAD_START if theft.cause is Cause.RESTART else PATIENCE) - 2 * SLACK


def _could_not_reach_redis(job, theft):
    return theft.cause is not Cause.FORCE and job.node.cut_off_since(theft.when)


def _expired_early_beside_others(job, theft):
    return theft.cause is Cause.CLOCK and any(grant.had_company for grant in job.stage.ledger.grants_after(theft))


def _failed_over_while_a_replica_was_left_out(job, theft):
    return theft.cause is Cause.FAILOVER and job.began < job.stage.ledger.short_until[theft.server]


WINDOWS = [
    _outlasts_a_force_release,
    _outlasts_a_force_release_by_a_stepped_clock,
    _no_longer_waited_for,
    _met_a_rival_while_young,
    _stood_still,
    _could_not_reach_redis,
    _expired_early_beside_others,
    _failed_over_while_a_replica_was_left_out,
]
