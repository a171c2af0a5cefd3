"""One `wait` over all the waiting of a `single_flight`."""

import time
from math import inf

from .. import LockTimeoutError
from .arguments import Duration, seconds

LEAST_GAP = 0.05  # between tries


class Patience:
    """It counts from the first "busy"."""

    def __init__(self, wait: Duration | None) -> None:
        self._wait = inf if wait is None else seconds(wait)
        self._until: float | None = None
        self._next_try = -inf

    def pause(self) -> float:
        """Seconds to sleep first. A name that is kept for a frozen waiter is busy, yet has no holder to wait for."""
        now = time.monotonic()
        pause = max(0.0, min(self._next_try, self._until or now) - now)
        self._next_try = now + pause + LEAST_GAP
        return pause

    def left(self, busy: LockTimeoutError) -> float:
        """Seconds for which to wait for the builder. Raises if there are none."""
        now = time.monotonic()
        if self._until is None:
            self._until = now + min(self._wait, 1e12)
        if now >= self._until:
            raise self.ended(busy) from None
        return self._until - now

    def ended(self, busy: LockTimeoutError) -> LockTimeoutError:
        error = LockTimeoutError(f"the value under lock {busy.name!r} was still being built after {self._wait:g} s")
        error.name, error.holder = busy.name, busy.holder
        return error
