"""The tasks that call `wait_released`."""

import asyncio

from aiolock import LockUnavailableError

from .checks.vigils import Vigil

MOST_CALLS = 3


async def watch(stage, checks, node):
    chance = stage.chance
    for _ in range(MOST_CALLS):
        await asyncio.sleep(stage.duration())
        if stage.world.now >= stage.storm_ends:
            return
        kind, wait = chance.choice(stage.kinds), chance.choice([None, None, 0, stage.duration()])
        vigil = Vigil(stage, checks, node, kind, wait)
        try:
            async with asyncio.timeout(stage.duration() if chance.random() < 0.15 else None):  # a cancellation
                vigil.answered(await kind.make(node.clients).wait_released(wait))
        except TimeoutError:
            vigil.note("is cancelled")
        except LockUnavailableError as error:
            vigil.failed(error)
