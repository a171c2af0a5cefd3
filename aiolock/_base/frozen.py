"""Keeps an event loop's timers going under freezegun, which can't freeze Redis's clock, or ours."""

import asyncio
import sys
from collections.abc import Callable

_USUAL_CLOCKS = "asyncio.base_events", "freezegun.api"


class _Thawed:
    """A loop's time. It runs as the real one does, and also leaps when a test moves a frozen date forward.

    Tests use those leaps to end their own sleeps, so a timer of ours must bear with firing early.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, real_time: Callable[[], float]) -> None:
        self._loop = loop
        self._real_time = real_time
        self._lead: float | None = None  # of the frozen time over the real one, at the last reading
        self._offset = loop.time() - real_time()  # the timers that are set stay right

    def __call__(self) -> float:
        before = self._real_time()
        shown = type(self._loop).time(self._loop)
        after = self._real_time()
        frozen = not before <= shown <= after
        if frozen and self._lead is not None:
            self._offset += max(0, shown - after - self._lead)
        self._lead = shown - before if frozen else None
        return after + self._offset


def keep_timers_going(loop: asyncio.AbstractEventLoop) -> None:
    """Does nothing in a program without freezegun, or to a loop with a clock of its own."""
    real_time = getattr(sys.modules.get("freezegun.api"), "real_monotonic", None)
    if real_time and getattr(loop.time, "__module__", "") in _USUAL_CLOCKS:
        loop.time = _Thawed(loop, real_time)  # type: ignore[method-assign]
