"""What each call returns or raises, and how soon."""

import traceback

from aiolock import LockLostError, LockOutcomeUnknownError, LockTimeoutError, LockUnavailableError

from . import handover, leftovers

CLEAN_UP = 2.0  # the longest that a release, a cancellation or a stalled server may keep a caller
AT_ONCE = 0.01
AFTER_WAKING = 1.1  # from a suspend, in which timers stood still


class Abandoned(Exception):
    """Ends a task that has not released its lock."""


class Exit:
    """Around a release, which must be prompt and must report a loss. Call `begin()` just before it."""

    def __init__(self, job):
        self._job = job
        self._began = None

    def begin(self):
        self._job.note("releases")
        self._began, self._was_lost = self._job.stage.world.now, self._job.hold.lost

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        if self._began is not None:
            _require_within(self._job, self._began, CLEAN_UP, "release")
            self._job.require(kind or not self._was_lost, "unreported loss", "left a lost hold without an error")


def granted(job, hold):
    job.hold, job.granted = hold, job.stage.world.now
    job.note(f"holds as {hold.owner}, safe for {hold.remaining:.6f}, with {hold.fences}")
    if job.parcel:
        handover.adopted(job)
    job.checks.fences.granted(job)
    job.checks.holds.watch(job, hold)


def body_goes_on(job):
    if not job.task.cancelling():
        interrupted(job)


def interrupted(job):
    if job.scoped and job.cancel_on_loss and job.lost is not None:
        late = job.stage.world.now - max(job.lost, job.node.stopped_until, job.node.woke + AFTER_WAKING)
        job.require(late < AT_ONCE, "interruption", f"is still at work {late:.6f} after its loss")


def extended(job, lease):
    if job.max_hold is None:
        enough = job.hold.remaining >= lease * 0.99 - 0.0211
        job.require(enough, "extension", f"is safe for {job.hold.remaining:.6f} where {lease:.6f} is due")


def unavailable(job, error):
    job.note(f"gets {type(error).__name__}: {error}")
    # A loss makes a transaction's outcome unknown, and makes a multilock give up.
    after_a_loss = isinstance(error, LockOutcomeUnknownError) or isinstance(error.__cause__, LockLostError)
    job.require(not job.stage.connected or after_a_loss or job.node.retired, "needless error", f"gets {error!r}")


def failed(job, error):
    if isinstance(error, LockUnavailableError):
        unavailable(job, error)
    else:
        job.note(f"gets {type(error).__name__}")  # its text may have our pid
    if isinstance(error, LockTimeoutError):
        waited = (job.stage.world.now - job.began) * job.node.clock.rate
        due = job.hold is None and ((job.wait is not None and waited >= job.wait) or _met_a_full_queue(job))
        job.require(due, "timeout", f"is told that the lock is busy after {waited:.6f}")
    if isinstance(error, LockLostError) and job.unsettled_write:
        job.unsettled_write.reported_as(applied=False)
    if job.hold is None and job.wait is not None:
        _require_within(job, job.began, job.wait + CLEAN_UP, "fail")


def ended(job):
    task = job.task
    job.note("ends cancelled" if task.cancelled() else "ends")
    error = None if task.cancelled() else task.exception()
    if error is not None and not isinstance(error, Abandoned):
        job.require(False, "stray exception", "".join(traceback.format_exception(error)))
    if job.cancelled is not None:
        job.require(task.cancelled(), "cancellation", "has swallowed its cancellation")
        _require_within(job, job.cancelled, CLEAN_UP * job.exits, "end after its cancellation")
    if job.parcel and job.hold is None:
        job.stage.world.after(leftovers.IN_FLIGHT, handover.check_put_back, job)
    if not (job.abandoned or job.detached):
        job.stage.world.after(leftovers.IN_FLIGHT, leftovers.of_job, job)


def _met_a_full_queue(job):
    ledger, server = job.stage.ledger, job.stage.servers[0]
    views = (view for name in job.kind.names for view in ledger.views_since(server, name, job.began))
    return job.max_waiters is not None and any(len(view.queue) >= job.max_waiters for view in views)


def _require_within(job, began, seconds, what):
    took = (job.stage.world.now - began) * job.node.clock.rate
    if job.node.ran_since(began):
        job.require(took <= seconds, "slow call", f"took {took:.6f} to {what}, where {seconds:.6f} is promised")
