"""How long Redis has been silent, and how long to wait before trying again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .._base import clock
from .._base.frozen import keep_timers_going

T = TypeVar("T")

TICK = 0.1
BRISK = 0.025  # a loop whose ticks are no later than this is keeping up
LEAST_HEARD = 0.03  # what a tick counts for on the slowest loop, so that a dead server is given up in the end


def backoff(failures: int, longest: float) -> float:
    delay = min(0.01 * 2.0 ** min(failures, 16), longest)
    return clock.jitter(delay / 2, delay)


class Ticker:
    """A coarse timer that tells the time in which the loop was listening from the time in which it was not.

    Only the first is Redis's silence. `on_tick(heard, missed)` returns whether it wants another tick.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, on_tick: Callable[[float, float], bool]) -> None:
        self._loop = loop
        self._on_tick = on_tick
        self.running: asyncio.Handle | None = None
        self._since = 0.0

    def start(self) -> None:
        if self.running is None:
            keep_timers_going(self._loop)  # freezegun may have been imported since the loop was first used
            self._since = clock.now()
            self.running = self._loop.call_later(TICK, self._due)

    def stop(self) -> None:
        if self.running is not None:
            self.running.cancel()
            self.running = None

    def _due(self) -> None:
        self.running = self._loop.call_soon(self._tick)  # a timer can be on time though each iteration is slow

    def _tick(self) -> None:
        self.running = None
        elapsed = clock.now() - self._since
        lag = elapsed - TICK - BRISK
        heard = elapsed if lag <= 0 else max(TICK - lag, LEAST_HEARD)
        if self._on_tick(heard, elapsed - heard):
            self.start()


async def within(seconds: float, job: Awaitable[T]) -> T:
    """As asyncio.timeout(), but counting only the time in which the loop was listening."""

    def count_down(heard: float, missed: float) -> bool:
        nonlocal seconds
        seconds -= heard
        if seconds <= 0:
            timeout.reschedule(0)
        return seconds > 0

    ticker = Ticker(asyncio.get_running_loop(), count_down)
    async with asyncio.timeout(None) as timeout:
        ticker.start()
        try:
            return await job
        finally:
            ticker.stop()
