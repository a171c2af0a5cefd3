"""Clean-up that a cancellation waits for."""

import asyncio
import sys
from collections.abc import Awaitable, Sequence
from typing import TypeVar

import anyio

T = TypeVar("T")

# How long Redis has to answer. Callers are promised 2 s and 5 s; the rest is slack for coarse timers and a busy loop.
REPLY_TIME = 1.5
LONG_REPLY_TIME = 4.5  # where no `wait` or cancellation presses


class Uninterruptible(asyncio.Future[T]):
    """A future that defers cancellation.

    When the future that a task awaits refuses to be cancelled, asyncio keeps the request and raises it in the
    task once the future is done. So there is no CancelledError to catch, and none to swallow.
    """

    __slots__ = ()

    def cancel(self, msg: object = None) -> bool:
        return False


class AllOf(Uninterruptible[object]):
    """The end of several futures. It passes on to them a cancellation that it holds up."""

    def __init__(self, futures: Sequence[asyncio.Future[T]]) -> None:
        super().__init__()
        self._futures = futures
        asyncio.gather(*futures).add_done_callback(self.set_result)

    def cancel(self, msg: object = None) -> bool:
        for future in self._futures:
            if isinstance(future, Uninterruptible):
                future.cancel()
        return False


def finish(futures: Sequence[asyncio.Future[T]]) -> Awaitable[object]:
    """Wait for all of `futures`, whatever cancels this task meanwhile."""
    done = futures[0] if len(futures) == 1 and isinstance(futures[0], Uninterruptible) else AllOf(futures)
    task = asyncio.current_task(done.get_loop())
    if sys.exception() is not None or (task is not None and task.cancelling()):
        return _shielded(done)
    return done


async def _shielded(done: Awaitable[object]) -> None:
    # A cancelled anyio scope would spin, and put its own exception in place of the one under way.
    with anyio.CancelScope(shield=True):
        await done
