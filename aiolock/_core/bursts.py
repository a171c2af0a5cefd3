"""Lets a crowd through a part at a time."""

import asyncio
from collections import deque

PER_ITERATION = 200
RECOUNT_AT = 50  # counting on across iterations saves a callback in each


class BurstLimiter:
    """A loop runs all the tasks that are ready before any timer, so a burst of acquires would hold up renewals.

    Beyond the first few, they wait here, which costs far less than asking Redis, and go on in later iterations.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.passed = 0  # below RECOUNT_AT, counting is all that `hold_up` does
        self._queue: deque[asyncio.Future[None]] = deque()

    def hold_up(self) -> asyncio.Future[None] | None:
        """What to wait for before going on, if anything."""
        self.passed += 1
        if self.passed == RECOUNT_AT:
            self._loop.call_soon(self._let_through)
        if self.passed <= PER_ITERATION:
            return None
        self._queue.append(self._loop.create_future())
        return self._queue[-1]

    def _let_through(self) -> None:
        if not self._queue:
            self.passed = 0
            return
        for _ in range(min(PER_ITERATION, len(self._queue))):
            if not (place := self._queue.popleft()).done():
                place.set_result(None)
        self._loop.call_soon(self._let_through)
