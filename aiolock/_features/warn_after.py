"""The warning about a hold that lasts too long."""

import asyncio
import traceback
from contextvars import Context

from .._base import clock
from .._base.log import log
from .._core.hold import HoldState


class LongHoldTimer:
    """Logs once, with the owner's stack, if `hold` lasts longer than `after`."""

    def __init__(self, hold: HoldState, after: float) -> None:
        self._hold = hold
        self._after = after
        self._due = clock.now() + after
        self._timer: asyncio.TimerHandle | None = hold.runtime.loop.call_later(after, self._look, context=Context())
        hold.on_end += (self._end,)

    def _end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            if clock.now() > self._due:  # the body kept the loop from running the timer
                self._warn()

    def _look(self) -> None:
        if (left := self._due - clock.now()) > 0:  # the loop's clock has leapt
            self._timer = self._hold.runtime.loop.call_later(left + 0.001, self._look)
        else:
            self._warn()

    def _warn(self) -> None:
        self._timer, hold = None, self._hold
        if hold.remaining():
            stack = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in hold.owner.frames())
            where = "".join(stack.format()).rstrip() or "  (it has ended)"
            warning = "lock %r has been held for over %g s by %r, at:\n%s"
            log.warning(warning, hold.name, self._after, hold.owner.name, where)
