"""Runs one term of an asyncio leader in a task of its own.

In the caller's task, the leader's code could swallow a cancellation. Nor would `Task.cancelling()` tell: before
Python 3.13, a TaskGroup whose child fails can leave that count raised.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import anyio

from .campaign import Campaign

T = TypeVar("T")


async def serve(term: Coroutine[Any, Any, T], campaign: Campaign) -> asyncio.Task[T]:
    """Returns the task once it is done. If the caller is cancelled, so is the term, and that is raised at its end."""
    caller = asyncio.current_task()
    task = asyncio.create_task(term, name=caller.get_name() if caller else None)  # operators see the name
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # a cancelled scope would cancel this wait at every turn of the loop
            while not task.done():
                task.cancel()
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError:
                    continue
        campaign.called_off(error_of(task))
        raise
    return task


def error_of(task: asyncio.Task[T]) -> BaseException | None:
    return None if task.cancelled() else task.exception()
