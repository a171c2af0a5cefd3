"""The tasks that take locks. To add a way of holding one, write it and list it in STYLES."""

import asyncio
import contextlib

from aiolock import LockLostError, LockTimeoutError, LockUnavailableError

from .checks import calls, handover
from .job import Job
from .operations import linger, operate
from .watchers import watch

MOST_JOBS = 4  # of each actor, to bound what a seed costs
CROWD = 34  # a server keeps an index of more than 24 holders


def start_node(stage, checks):
    node = stage.add_node()
    for _ in range(stage.chance.randint(1, 3)):
        stage.tasks.append((node, node.spawn(_act(stage, checks, node))))
    for _ in range(stage.chance.choice([0, 0, 1, 2])):
        stage.tasks.append((node, node.spawn(watch(stage, checks, node))))


def start_crowd(stage, checks):
    if kinds := [kind for kind in stage.kinds if kind.crowded]:
        for _ in range(CROWD):
            job = Job(stage, checks, stage.chance.choice(stage.nodes), stage.chance.choice(kinds), wait=None)
            stage.tasks.append((job.node, job.node.spawn(_run(job, _in_a_crowd, operations=0))))


def challenge(stage, checks):
    """Have a newcomer ask for a name that is held, as one must for a loss of data to matter."""
    if (holders := checks.holds.holders()) and stage.world.now < stage.storm_ends and not stage.violation:
        node = stage.chance.choice(stage.living_nodes())
        job = Job(stage, checks, node, stage.chance.choice(holders).kind, wait=stage.chance.choice([None, 0]))
        stage.tasks.append((node, node.spawn(_run(job, _in_a_block, operations=1))))


async def insist(stage, checks, node, kind):
    """Once the faults have ended: try until the lock is granted. A dead connection may yet cost an attempt."""
    while True:
        job = Job(stage, checks, node, kind, wait=None)
        await _run(job, _in_a_block, operations=0)
        if job.hold is not None:
            return
        await asyncio.sleep(0.5)


async def _act(stage, checks, node):
    chance = stage.chance
    for _ in range(MOST_JOBS):
        await asyncio.sleep(chance.choice([0, stage.duration(), stage.duration()]))
        if stage.world.now >= stage.storm_ends:
            return
        wait = chance.choice([None, None, 0, stage.duration(), 3 * stage.lease])
        job = Job(stage, checks, node, chance.choice(stage.kinds), wait)
        if chance.random() < 0.15:
            stage.after_turns(node, chance.randrange(chance.choice([6, 40])), lambda job=job: _cancel(job))
        elif chance.random() < 0.1:
            stage.world.after(stage.duration(), _cancel, job)
        [style] = chance.choices(list(STYLES), STYLES.values())
        await _run(job, style, operations=chance.randint(0, 3))


def _deliver(parcel):
    """Hand a token to another process, as a job queue would: perhaps twice, or never."""
    stage, sender = parcel.sender.stage, parcel.sender
    nodes = stage.living_nodes()
    delay = stage.chance.choice([0, stage.duration()])
    for _ in range(stage.chance.choice([0, 1, 1, 1, 2, 2, 3])):
        node = stage.chance.choice([node for node in nodes if node is not sender.node] or nodes)
        delay += stage.chance.choice([0, 0, stage.duration() / 4])
        stage.tasks.append((node, node.spawn(_receive(parcel, node, delay))))


async def _receive(parcel, node, delay):
    sender = parcel.sender
    stage, chance = sender.stage, sender.stage.chance
    await asyncio.sleep(delay)
    job = Job(stage, sender.checks, node, sender.kind, wait=None, parcel=parcel)
    parcel.receivers.append(job)
    if chance.random() < 0.2:
        stage.after_turns(node, chance.randrange(chance.choice([6, 20])), lambda: _cancel(job))
    elif chance.random() < 0.3:
        _cancel_once_adopted(job)
    await _run(job, _by_adoption, operations=chance.randint(0, 2))


def _cancel_once_adopted(job):
    """While the reply is on its way, so that the hold has to be put back. Chance alone seldom does that."""
    ledger = job.stage.ledger

    def aim(*_):
        if ledger.move and ledger.labels[ledger.move[1]] == job.label:
            job.stage.world.after(0, _cancel, job)

    ledger.on_change.append(aim)


async def _run(job, style, operations):
    job.note(f"wants {job.kind.title} {style.__name__.replace('_', ' ').strip()}: {job.options_in_words()}")
    job.task = job.node.spawn(_attempt(job, style, operations), job.label)
    job.task.add_done_callback(lambda _: calls.ended(job))
    await asyncio.wait([job.task])


async def _attempt(job, style, operations):
    try:
        await style(job, operations)
    except (LockTimeoutError, LockUnavailableError, LockLostError) as error:
        calls.failed(job, error)


def _cancel(job):
    if job.task is not None and job.task.cancel():
        job.cancelled = job.cancelled or job.stage.world.now
        job.note("is cancelled")


async def _use(job, hold, operations, lingering=False):
    """The body."""
    calls.granted(job, hold)
    job.checks.bodies.enter(job)
    try:
        for _ in range(operations):
            await operate(job, hold)
        if lingering:
            await linger(job, hold)
    except asyncio.CancelledError:
        if job.cancelled is None and not job.node.retired and not job.stage.trace.closed:
            if not job.unsettled_write and job.exits == 1:  # those first wait for Redis
                calls.interrupted(job)
            if job.stubborn:
                job.note("works on")
                await asyncio.sleep(job.stage.duration())
        raise
    finally:
        job.checks.bodies.leave(job)
    if job.stage.world.now < job.stage.storm_ends and job.stage.chance.random() < 0.1:  # amid the release
        job.stage.after_turns(job.node, job.stage.chance.randrange(4), lambda: _cancel(job))


async def _in_a_block(job, operations):
    with calls.Exit(job) as leaving:
        async with job.lock as hold:
            job.scoped = True
            await _use(job, hold, operations)
            leaving.begin()


async def _tried_then_in_a_block(job, operations):
    hold = await job.lock.try_acquire(wait=job.wait)
    if hold is None:
        raise LockTimeoutError
    with calls.Exit(job) as leaving:
        async with hold:
            job.scoped = True
            await _use(job, hold, operations)
            leaving.begin()


async def _bare(job, operations):
    hold = await job.lock.acquire()
    try:
        await _use(job, hold, operations)
    finally:
        with contextlib.suppress(LockLostError), calls.Exit(job) as leaving:
            leaving.begin()
            await job.lock.release()


async def _never_to_release(job, operations):
    hold = await job.lock.acquire()
    job.abandoned = True
    calls.granted(job, hold)
    raise calls.Abandoned


async def _in_a_crowd(job, operations):
    """Long enough for all to be inside together. Some then leave their entries to expire."""
    with calls.Exit(job) as leaving:
        async with job.lock as hold:
            job.scoped = True
            await _use(job, hold, operations, lingering=True)
            if job.stage.chance.random() < 0.2:
                await _hand_on(job, hold)
            leaving.begin()


async def _to_hand_on(job, operations):
    with calls.Exit(job) as leaving:
        async with job.lock as hold:
            job.scoped = True
            await _use(job, hold, operations // 2)
            await _hand_on(job, hold)
            leaving.begin()


async def _by_adoption(job, operations):
    try:
        hold = await job.lock.adopt(job.parcel.token)
    except LockLostError:
        handover.refused(job)
        raise
    with calls.Exit(job) as leaving:
        async with hold:
            job.scoped = True
            await _use(job, hold, operations)
            if job.stage.chance.random() < 0.3:
                await _hand_on(job, hold)
            leaving.begin()


async def _hand_on(job, hold):
    stage = job.stage
    if not job.kind.hands_on or stage.world.now >= stage.storm_ends:
        return
    lease = stage.chance.choice([None, 0.2 * job.lease, 2 * job.lease])
    job.stretched = True
    job.note("detaches")
    if stage.chance.random() < 0.1:
        stage.after_turns(job.node, stage.chance.randrange(4), lambda: _cancel(job))
    parcel = handover.detached(job, await hold.detach(lease))
    if stage.world.now < stage.storm_ends:
        _deliver(parcel)


STYLES = {_in_a_block: 10, _to_hand_on: 5, _tried_then_in_a_block: 3, _bare: 5, _never_to_release: 1}
