"""Blocking work that a hold must outlast."""

import asyncio
import contextvars
import sys
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from .._base.errors import LockLostError, named
from .cleanup import Uninterruptible, finish

T = TypeVar("T")

_current: contextvars.ContextVar["Errand[object]"] = contextvars.ContextVar("aiolock_errand")


class Errand(Generic[T]):
    """One call in a worker thread. A thread can't be stopped, so a cancellation tells it, and waits for it.

    A call that is still queued for its thread is called off instead.
    """

    result: T
    error: BaseException | None = None
    cancelled = False  # its caller was, or another task that waits for it

    def __init__(self, work: Callable[[], T], name: str) -> None:
        loop = asyncio.get_running_loop()
        self.ended = Uninterruptible[None](loop=loop)
        self._name = name
        self._unclaimed = [work]  # the thread and a cancellation race to pop it
        self._running = loop.run_in_executor(None, contextvars.copy_context().run, self._do)
        self._running.add_done_callback(self._end)

    def cancel(self) -> None:
        self.cancelled = True
        if self._claim() is not None:
            self.error = named(
                LockLostError, self._name, f"lock {self._name!r} is about to be released: its task was cancelled"
            )
            self._running.cancel()

    async def outcome(self) -> T:
        try:
            await asyncio.wait([self.ended])
        except asyncio.CancelledError:
            self.cancel()
            await finish([self.ended])
            raise
        if self.error is not None:
            raise self.error
        return self.result

    def _claim(self) -> Callable[[], T] | None:
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def _end(self, _: object) -> None:
        if self._claim() is not None:
            self.error = RuntimeError("the loop's executor was shut down before it ran the call")
        self.ended.set_result(None)

    def _do(self) -> None:
        _current.set(self)  # type: ignore[arg-type]
        try:
            if (work := self._claim()) is not None:
                self.result = work()
        except BaseException as error:
            self.error = error


class AllEnded(Uninterruptible[object]):
    """The end of some errands. It tells them of a cancellation that it holds up."""

    def __init__(self, errands: Sequence[Errand[Any]]) -> None:
        super().__init__()
        self._errands = errands
        asyncio.gather(*(each.ended for each in errands)).add_done_callback(self.set_result)
        if isinstance(sys.exception(), asyncio.CancelledError):
            self.cancel()

    def cancel(self, msg: object = None) -> bool:
        for errand in self._errands:
            errand.cancel()
        return False


def should_stop() -> bool:
    """Whether the caller runs in an errand that a cancellation waits for."""
    errand = _current.get(None)
    return errand is not None and errand.cancelled
