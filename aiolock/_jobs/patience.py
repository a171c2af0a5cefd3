"""One `wait` over all the waiting of a `single_flight`."""

import time
from math import inf

from .. import LockTimeoutError
from .arguments import Duration, seconds


class Patience:
    """It counts from the first "busy"."""

    def __init__(self, wait: Duration | None) -> None:
        self._wait = inf if wait is None else seconds(wait)
        self._until: float | None = None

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
