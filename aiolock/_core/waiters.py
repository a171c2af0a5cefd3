"""The tasks of one event loop that wait for one name. The queue that counts is in Redis."""

import asyncio
from collections.abc import Callable, Iterator
from itertools import islice
from math import inf
from operator import attrgetter

from .._base import clock
from .alarm import Alarm
from .bursts import PER_ITERATION

LOOK_EVERY = 5.0  # covers lost messages and unanswered turns
POLL_EVERY = 0.1
RETRIES_A_SECOND = 200  # of all names together


class Waiter(Alarm):
    """One task's place among the waiters."""

    __slots__ = ("alerts_seen", "on_turn", "owner_id", "ticket")

    def __init__(self, owner_id: str, on_turn: Callable[[], None] | None = None) -> None:
        super().__init__()
        self.owner_id = owner_id
        self.ticket: float = inf
        self.on_turn = on_turn  # asks Redis for it, an iteration of the loop before its task could
        self.alerts_seen = 0  # how often everybody had been woken when this waiter last asked Redis


class LocalWaiters:
    """One timer and one set of subscriptions, however many tasks wait. The first waiter looks for all."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.by_id: dict[str, Waiter] = {}
        self.sources: dict[object, object] = {}  # of wake-ups, for their own use
        self.on_close: list[Callable[[], None]] = []
        self.polling = True
        self.used = True  # since the last sweep
        self._alerts = 0  # counts wake_all(), so that a mishap that every waiter reports wakes them all only once
        self._behind = False  # an attempt failed, so somebody may have missed a turn
        self._loop = loop
        self._timer: asyncio.TimerHandle | None = None
        self._look_at = inf
        self._looker: Waiter | None = None  # asking Redis for all, so another must if it leaves

    # What waiters report

    def join(self, waiter: Waiter) -> None:
        self.by_id[waiter.owner_id] = waiter

    def asks(self, waiter: Waiter) -> None:
        waiter.alerts_seen = self._alerts

    def answered(self, waiter: Waiter, skipped: bool) -> None:
        if self._behind:
            self.wake_all()
        elif skipped:
            self.share_news(waiter)

    def share_news(self, waiter: Waiter) -> None:
        """What `waiter` has heard concerns everybody, so they must ask too, unless they have been woken since."""
        if waiter.alerts_seen == self._alerts:
            self.wake_all()

    def attempt_failed(self, names: int) -> None:
        """Poll, but more slowly the more `names` there are: an outage fails them all."""
        self._behind = self.polling = True
        pause = min(max(POLL_EVERY, names / RETRIES_A_SECOND), LOOK_EVERY)
        if self.by_id and (pause > POLL_EVERY or self._look_at > clock.now() + pause):
            self._set_timer(clock.jitter(pause / 2, pause))

    def stay(self, waiter: Waiter, ticket: int, look_in: float, listening: bool) -> None:
        """Redis has told `waiter` that the name is busy."""
        waiter.ticket = ticket
        self.polling = not listening
        if waiter is self._looker and not waiter.woken:
            self._looker = None
        self.look_in(look_in)
        if waiter.alerts_seen != self._alerts:  # its answer is older than the last alert
            waiter.wake()

    def leave(self, waiter: Waiter, granted: bool) -> None:
        del self.by_id[waiter.owner_id]
        waiter.on_turn = None
        self.used = True
        if self.polling or (waiter is self._looker and (waiter.woken or not granted)):
            self.look_in(0.01)

    # What messages report

    def wake(self, owner_id: str) -> None:
        if waiter := self.by_id.get(owner_id):
            if waiter.sleeping and waiter.on_turn is not None:
                waiter.on_turn()
            waiter.wake()

    def wake_all(self) -> None:
        self._alerts += 1
        self._behind = False
        self._set_timer(LOOK_EVERY)
        self._wake_some(iter(list(self.by_id.values())), self._alerts)

    def _wake_some(self, waiters: Iterator[Waiter], alert: int) -> None:
        """A part in each iteration of the loop, so that a crowd holds up no renewal."""
        part = list(islice(waiters, PER_ITERATION)) if alert == self._alerts else []
        for waiter in part:
            if waiter.alerts_seen != alert:
                waiter.wake()
        if len(part) == PER_ITERATION:
            self._loop.call_soon(self._wake_some, waiters, alert)

    def look_in(self, seconds: float) -> None:
        """Have the first waiter ask Redis in `seconds` at the latest."""
        if not self.by_id:
            return
        seconds = min(seconds, POLL_EVERY if self.polling else LOOK_EVERY)
        if seconds <= 0:
            self._look()
        elif clock.now() + seconds < self._look_at:
            self._set_timer(seconds)

    def poll(self) -> None:
        """Messages may not arrive: poll until an answer from Redis says otherwise."""
        was_listening, self.polling = not self.polling, True
        self.look_in(0 if was_listening else POLL_EVERY)  # Redis takes us for dead unless it hears from us soon

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        while self.on_close:
            self.on_close.pop()()

    def _set_timer(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._look_at = clock.now() + seconds
        self._timer = self._loop.call_later(seconds, self._look)

    def _look(self) -> None:
        self._look_at = inf
        if self.by_id:
            self._looker = min(self.by_id.values(), key=attrgetter("ticket"))
            if self._looker.woken:  # Redis has yet to answer it, as in an outage; the answer sets the next poll
                self._set_timer(LOOK_EVERY)
            else:
                self._looker.wake()
                self.look_in(LOOK_EVERY)
