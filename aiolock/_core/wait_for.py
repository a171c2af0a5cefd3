"""Python 3.11's wait_for() runs its coroutine in a new task, and drops a cancellation that comes as that ends."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Generic, TypeVar

from .._base.background import Call
from .stacks import frames_of

T = TypeVar("T")

MAKES_A_TASK = sys.version_info < (3, 12)


def work_awaited_by(task: asyncio.Task[object]) -> asyncio.Future[object] | None:
    """What `task` waits for in such a wait_for(). A cancellation is dropped if this has ended when the task wakes."""
    frames = frames_of(task) if MAKES_A_TASK else []
    variables = frames[-1].f_locals if frames and frames[-1].f_code is asyncio.tasks.wait_for.__code__ else {}
    return variables["fut"] if "waiter" in variables else None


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
