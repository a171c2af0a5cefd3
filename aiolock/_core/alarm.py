"""A sleep that can be cut short."""

import asyncio
from math import inf

from .._base import clock
from .._base.frozen import keep_timers_going


class Alarm:
    """Lets one task sleep until it is woken. A wake-up that comes before the sleep is not lost."""

    __slots__ = ("_ringing", "_timer", "woken")

    def __init__(self) -> None:
        self.woken = False
        self._ringing: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def sleeping(self) -> bool:
        return self._ringing is not None and not self._ringing.done()

    def wake(self) -> None:
        self.woken = True
        if self._ringing is not None and not self._ringing.done():
            self._ringing.set_result(None)

    async def sleep(self, until: float) -> None:
        if not self.woken:
            loop = asyncio.get_running_loop()
            self._ringing = loop.create_future()
            if until != inf:
                self._set(loop, until)
            try:
                await self._ringing
            finally:
                if self._timer is not None:
                    self._timer.cancel()
                    self._timer = None
        self.woken = False

    def _set(self, loop: asyncio.AbstractEventLoop, until: float) -> None:
        keep_timers_going(loop)  # freezegun may have been imported since the loop was first used
        # Some loops round timers down to the millisecond.
        self._timer = loop.call_later(until - clock.now() + 0.001, self._ring, loop, until)

    def _ring(self, loop: asyncio.AbstractEventLoop, until: float) -> None:
        if clock.now() >= until:
            self.wake()
        else:  # the loop's clock has leapt
            self._set(loop, until)
