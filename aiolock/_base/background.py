"""Work that no caller waits for, but that the end of the event loop must."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeAlias, TypeVar

from .frozen import keep_timers_going

T = TypeVar("T")

Call: TypeAlias = Coroutine[Any, Any, T]  # what an `async def` returns


class Background:
    """The package's tasks and closing sockets on one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        keep_timers_going(loop)
        self.loop = loop
        self._unfinished: set[asyncio.Future[None]] = set()

    def spawn(self, job: Call[None], name: str) -> asyncio.Task[None]:
        # Not create_task(): a task factory could start it eagerly. Nor may it keep a caller's context alive.
        task = asyncio.Task(job, loop=self.loop, name=f"aiolock {name}", context=Context())
        task._log_destroy_pending = False  # type: ignore[attr-defined]  # noqa: SLF001  # it goes with a dropped loop
        self.track(task)
        return task

    def track(self, work: asyncio.Future[None]) -> None:
        self._unfinished.add(work)
        work.add_done_callback(self._unfinished.discard)

    async def finish(self) -> None:
        while self._unfinished:
            await asyncio.wait(self._unfinished)
