"""Keeps an event loop's timers going under freezegun, which can't freeze Redis's clock, or ours."""

import asyncio
import sys
from typing import Any

_USUAL_CLOCKS = "asyncio.base_events", "freezegun.api"


class _Thawed:
    """A loop's time. It runs as the real one does, and also leaps when a test moves a frozen date forward.

    Tests use those leaps to end their own sleeps, so a timer of ours must bear with firing early.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, freezegun: Any) -> None:
        self._loop = loop
        self._freezegun = freezegun
        self._lead: float | None = None  # of the frozen time over the real one, at the last reading
        self._offset: float = loop.time() - freezegun.real_monotonic()  # the timers that are set stay right

    def __call__(self) -> float:
        before = self._freezegun.real_monotonic()
        shown = type(self._loop).time(self._loop)
        after: float = self._freezegun.real_monotonic()
        frozen = not before <= shown <= after
        if frozen and self._lead is not None:
            self._offset += max(0, shown - after - self._lead)
        self._lead = shown - before if frozen else None
        return after + self._offset


def keep_timers_going(loop: asyncio.AbstractEventLoop) -> None:
    """Does nothing in a program without freezegun, or to a loop with a clock of its own."""
    freezegun = sys.modules.get("freezegun.api")
    if hasattr(freezegun, "real_monotonic") and getattr(loop.time, "__module__", "") in _USUAL_CLOCKS:
        loop.time = _Thawed(loop, freezegun)  # type: ignore[method-assign]
