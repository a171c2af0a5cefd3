"""Runs one term of an asyncio leader in a task of its own.

In the caller's task, the leader's code could swallow a cancellation. Nor would `Task.cancelling()` tell: before
Python 3.13, a TaskGroup whose child fails can leave that count raised.
"""

import asyncio
import contextlib
from typing import TypeVar

import anyio

from .arguments import Call
from .campaign import Campaign

T = TypeVar("T")

# Seconds that a cancelled term has to tidy up, before it is cancelled again. It may have missed the first: on
# Python 3.11, wait_for() drops a cancellation that comes as its work ends, and redis-py sends commands through it.
GRACE = 5.0


async def serve(term: Call[T], campaign: Campaign, cancel_on_loss: bool) -> asyncio.Task[T]:
    """Returns the task once it is done. If the caller is cancelled, so is the term, and that is raised at its end."""
    caller = asyncio.current_task()
    task = asyncio.create_task(term, name=caller.get_name() if caller else None)  # operators see the name
    try:
        while not task.done():
            overdue = cancel_on_loss and campaign.deposed
            await asyncio.wait([task], timeout=GRACE)
            if overdue:
                task.cancel()
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # a cancelled scope would cancel this wait at every turn of the loop
            while not task.done():
                task.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([task], timeout=GRACE)
        campaign.called_off(error_of(task))
        raise
    return task


def error_of(task: asyncio.Task[T]) -> BaseException | None:
    return None if task.cancelled() else task.exception()
