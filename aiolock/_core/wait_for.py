"""Python 3.11's wait_for() runs its coroutine in a new task, where later versions use the caller's."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Generic, TypeVar

from .._base.background import Call

T = TypeVar("T")

MAKES_A_TASK = sys.version_info < (3, 12)


class Watched(Coroutine[object, None, T], Generic[T]):
    """A coroutine that calls `notice` if it is given to wait_for(), and not if it is given to gather() or a task."""

    def __init__(self, call: Call[T], notice: Callable[[], None]) -> None:
        self._call = call
        self._notice = notice

    @property
    def _asyncio_future_blocking(self) -> None:
        # isfuture() reads this, for _ensure_future() and ensure_future(). Nothing else tells who makes the task.
        frame = sys._getframe(3).f_back
        if frame is not None and frame.f_code is asyncio.tasks.wait_for.__code__:
            self._notice()

    def send(self, value: None) -> object:
        return self._call.send(value)

    def throw(self, *error: object) -> object:
        return self._call.throw(*error)  # type: ignore[call-overload]  # in any of its forms

    def close(self) -> None:
        self._call.close()

    def __await__(self) -> Generator[object, None, T]:
        return self._call.__await__()

    def __getattr__(self, name: str) -> object:
        return getattr(self._call, name)
