"""Keeps the application's log handlers and exporters off a thread that must never wait for them.

Such a thread has a `Shelter`, and posts those calls to its couriers. Any other makes them itself.
"""

import asyncio
import atexit
import contextlib
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from typing import NamedTuple, TypeAlias

from . import clock

BACKLOG = 10_000  # calls that may wait for a slow hook; later ones are dropped
PATIENCE = 0.1  # nobody waits for a courier that is further behind than this
PATIENCE_AT_EXIT = 5.0

Job: TypeAlias = Callable[[], object]


class _Parcel(NamedTuple):
    call: Job
    context: Context
    posted: float


class Courier:
    """Has calls made elsewhere, one at a time, in order, and each in the context that posted it."""

    def __init__(self, launch: Callable[[Job], object], report_drops: Callable[[int], object]) -> None:
        self._launch = launch
        self._report_drops = report_drops
        self._pid = os.getpid()
        self.parcels: deque[_Parcel] = deque()  # one stays here until its call has returned
        self._posted = self._dropped = 0
        self._waiters: dict[Job, tuple[int, asyncio.TimerHandle]] = {}  # with how many posts each waits for
        self._under_way = False
        self._stranded = False  # no thread could be started, as during the exit
        self._exit_by: float | None = None

    def post(self, call: Job) -> bool:
        """False if it was dropped."""
        if len(self.parcels) >= BACKLOG:
            self._dropped += 1
            return False
        if not self._posted:  # exit handlers run newest first, so this precedes those that shut the hooks down
            atexit.register(self.flush)
        self._posted += 1
        self.parcels.append(_Parcel(call, copy_context(), clock.now()))
        self.set_out()
        return True

    def set_out(self) -> None:
        """Begin to deliver what is waiting. That takes a running loop."""
        if self.parcels and not self._under_way and (loop := asyncio._get_running_loop()):  # noqa: SLF001
            self._under_way = True
            loop.call_soon(self._launch_round, loop, context=Context())  # one round takes all of this turn's

    def after_delivery(self, then: Job) -> None:
        """Call `then` once all that has been posted is delivered, or is late."""
        try:
            patience = self.parcels[0].posted + PATIENCE - clock.now() if self.parcels else 0
        except IndexError:  # delivered just now
            patience = 0
        if patience > 0 and self._under_way:
            self._waiters[then] = self._posted, asyncio.get_running_loop().call_later(patience, self._let_go, then)
        else:
            then()

    def flush(self) -> None:
        """For the thread that ends the process."""
        self._exit_by = self._exit_by or clock.now() + PATIENCE_AT_EXIT
        while self.parcels and self._pid == os.getpid() and clock.now() < self._exit_by:
            time.sleep(0.005)
            if self._stranded:
                self._deliver(len(self.parcels))

    def _launch_round(self, loop: asyncio.AbstractEventLoop) -> None:
        count = len(self.parcels)

        def go_round() -> None:
            try:
                self._deliver(count)
            finally:
                if self._pid == os.getpid():
                    loop.call_soon_threadsafe(self._returned)

        try:
            self._launch(go_round)
            self._stranded = False
        except RuntimeError:  # the next post tries again
            self._under_way, self._stranded = False, True

    def _deliver(self, count: int) -> None:
        for _ in range(count):
            if self._pid != os.getpid():  # a fork copies greenlets, and the parent delivers these
                return
            try:
                self.parcels[0].context.run(self.parcels[0].call)
            except Exception:
                with contextlib.suppress(Exception):
                    traceback.print_exc()  # not logged, since logging may be what failed
            finally:
                self.parcels.popleft()

    def _returned(self) -> None:
        delivered = self._posted - len(self.parcels)
        for then in [then for then, (posts, _) in self._waiters.items() if posts <= delivered]:
            self._let_go(then)
        self._under_way = False
        if self._dropped and len(self.parcels) < BACKLOG:
            dropped, self._dropped = self._dropped, 0
            self._report_drops(dropped)
        self.set_out()

    def _let_go(self, then: Job) -> None:
        self._waiters.pop(then)[1].cancel()
        then()


class Shelter(NamedTuple):
    """One thread's couriers. There are two, so that a stuck exporter doesn't silence the log, nor the reverse."""

    logs: Courier
    measurements: Courier

    def after_delivery(self, then: Job) -> None:
        if self.logs.parcels or self.measurements.parcels:
            self.logs.after_delivery(partial(self.measurements.after_delivery, then))
        else:
            then()


class _Here(threading.local):
    shelter: Shelter | None = None


here = _Here()
