"""Blocking work that a hold must outlast."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import TypeVar

from .._base.errors import LockLostError, named
from .._core.cleanup import Uninterruptible, finish
from .._core.hold import HoldState

T = TypeVar("T")

_current: contextvars.ContextVar["ThreadCall"] = contextvars.ContextVar("aiolock_thread_call")


class ThreadCall(Uninterruptible[None]):
    """One call in a worker thread, done when that has ended.

    A thread can't be stopped, so a cancellation tells it, and waits for it. A call that is still queued is called off.
    """

    error: BaseException | None = None
    should_stop = False  # its caller was cancelled, or another task that waits for it

    def __init__(self, hold: HoldState, work: Callable[[], None]) -> None:
        super().__init__()
        self.hold = hold
        self._unclaimed = {"work": work}  # the thread and a cancellation race to pop it
        self._running = self.get_loop().run_in_executor(None, contextvars.copy_context().run, self._do)
        self._running.add_done_callback(self._end)

    def cancel(self, msg: object = None) -> bool:
        self.should_stop = True
        if self._claim() is not None:
            self.error = _stopped(self.hold)
            self._running.cancel()
        return False

    def _claim(self) -> Callable[[], None] | None:
        return self._unclaimed.pop("work", None)

    def _end(self, _: object) -> None:
        if self._claim() is not None:
            self.error = RuntimeError("the loop's executor was shut down before it ran the call")
        self.set_result(None)

    def _do(self) -> None:
        _current.set(self)
        try:
            if (work := self._claim()) is not None:
                work()
        except BaseException as error:
            self.error = error


async def run_in_thread(hold: HoldState, work: Callable[[], T]) -> T:
    hold.require_open()
    hold.check()
    results: list[T] = []
    hold.outlast(call := ThreadCall(hold, lambda: results.append(work())))
    try:
        await asyncio.wait([call])
    except asyncio.CancelledError:
        call.cancel()
        await finish([call])
        raise
    if call.error is not None:
        raise call.error
    return results[0]


def check_thread(hold: HoldState) -> None:
    """Raise if the caller is a thread of `hold`, or of one that it shares a grant with, and a cancellation waits."""
    call = _current.get(None)
    if call is not None and call.should_stop and any(grant in call.hold.grants for grant in hold.grants):
        raise _stopped(hold)


def _stopped(hold: HoldState) -> LockLostError:
    return named(LockLostError, hold.name, f"lock {hold.name!r} is about to be released: its task was cancelled")
