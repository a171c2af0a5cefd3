"""What a holder does. To add an operation, write it and list it in OPERATIONS."""

import asyncio
import contextlib

from aiolock import LockLostError, LockOutcomeUnknownError, LockUnavailableError

from .checks import calls, handover
from .checks.writes import WRITTEN
from .eviction import evict

DEEPEST = 3


async def operate(job, hold):
    """Do one thing, by chance. One that doesn't suit the job does nothing."""
    [operation] = job.stage.chance.choices(list(OPERATIONS), OPERATIONS.values())
    await operation(job, hold)


async def work(job, hold):
    await asyncio.sleep(job.stage.duration())
    calls.body_goes_on(job)


async def linger(job, hold):
    """Work through several renewals."""
    await asyncio.sleep(job.lease * job.stage.chance.uniform(1, 2))
    calls.body_goes_on(job)


async def extend(job, hold):
    lease = job.lease * job.stage.chance.choice([0.2, 1, 2])
    job.stretched = True
    job.note(f"extends to {lease:.3f}")
    began = job.node.clock.read()
    with _riding_out_outages(job):
        await hold.extend(lease)
        calls.extended(job, lease - (job.node.clock.read() - began) / 0.99)


async def reenter(job, hold):
    if not job.kind.reenters or not job.scoped or job.exits == DEEPEST:
        return
    kind = job.stage.chance.choice([job.kind, *job.kind.inner])
    job.stretched = True
    job.exits += 1
    job.note(f"re-enters with {kind.title}")
    with _riding_out_outages(job):
        async with job.lock if kind is job.kind and not job.downgraded else job.lock_of(kind) as inner:
            job.checks.holds.watch(job, inner)
            shared = inner.fences.items() <= hold.fences.items()
            job.require(shared, "re-entry", f"has fences {inner.fences} inside {hold.fences}")
            await operate(job, hold)


async def transact(job, hold):
    if not job.kind.has_transaction:
        return
    if job.stage.chance.random() < 0.2 and not job.stage.trace.closed:  # to lose the lock before or amid the commit
        evict(job.stage, job.kind)
        await asyncio.sleep(job.stage.chance.uniform(0, 0.01))
    write = job.checks.writes.announce(job)
    try:
        async with hold.transaction() as transaction:
            transaction.rpush(WRITTEN, write.token)
    except asyncio.CancelledError:
        job.unsettled_write = write
        raise
    except LockOutcomeUnknownError as error:
        calls.unavailable(job, error)
    except LockUnavailableError as error:
        write.reported_as(applied=False)
        calls.unavailable(job, error)
    except LockLostError:
        write.reported_as(applied=False)
        raise
    else:
        write.reported_as(applied=True)


async def downgrade(job, hold):
    if job.kind.downgraded is None or job.exits > 1:
        return
    job.note("downgrades")
    as_writer, fence = job.kind, hold.fence
    job.kind, job.downgraded = job.kind.downgraded, True  # from the call on, whatever comes of it
    with _riding_out_outages(job):
        try:
            await hold.downgrade()
        except RuntimeError:  # only while a commit that an outage left unanswered is in flight
            if job.stage.healthy:
                raise
            job.kind, job.downgraded = as_writer, False
            return
        handover.downgraded(job, fence)
    await work(job, hold)


async def ask_if_owned(job, hold):
    with _riding_out_outages(job):
        owned = await (job.lock_of(job.kind) if job.downgraded else job.lock).owned()
        if job.stage.healthy and hold.remaining and not job.robbed:
            job.require(owned, "inspection", "is told that it doesn't own its lock")


@contextlib.contextmanager
def _riding_out_outages(job):
    try:
        yield
    except LockUnavailableError as error:
        calls.unavailable(job, error)


OPERATIONS = {work: 6, linger: 3, extend: 2, reenter: 2, transact: 3, downgrade: 3, ask_if_owned: 1}
