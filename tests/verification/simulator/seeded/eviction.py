"""The operator, who releases locks by force."""

import contextlib

from aiolock import LockUnavailableError


def evict(stage, kind):
    """Start to take a lock from all of its holders, or from one."""
    stage.trace.note("FAULT", f"{kind.title} is released by force")
    stage.tasks.append((stage.operator, stage.operator.spawn(_evict(stage, kind))))


async def _evict(stage, kind):
    lock = kind.make(stage.operator.clients)
    with contextlib.suppress(LockUnavailableError):
        owner = None
        if stage.chance.random() < 0.5 and (info := await lock.info()) and info.holders:
            owner = stage.chance.choice(info.holders).owner
        await lock.force_release(owner=owner)
