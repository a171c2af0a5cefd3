"""Runs the application's log handlers and exporters away from the engine, where a slow one would stop renewals."""

import asyncio
import atexit
import contextlib
import logging
import sys
from _queue import SimpleQueue  # gevent replaces that of `queue` with one for greenlets
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

from .._base.hooks import Courier, Job, Shelter, here
from .._base.log import divert, log
from ._native import start_native_thread

Loop = TypeVar("Loop", bound=asyncio.AbstractEventLoop)
Hub: TypeAlias = Any  # gevent is optional, and has no annotations

LIBRARIES = "asyncio", "redis", "valkey", "fakeredis", "push_response"  # their loggers write on the engine too

_couriers: list[Courier] = []
_main_hub: Hub | None = None


class _Elsewhere:
    """Runs jobs on a thread that starts with the first; or in greenlets, if gevent has made logging's locks theirs."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._inbox: SimpleQueue[Job] | None = None

    def __call__(self, job: Job) -> None:
        if _main_hub is not None and _main_hub.loop is not None:
            _main_hub.loop.run_callback_threadsafe(sys.modules["gevent"].spawn, job)
            return
        if self._inbox is None:
            inbox: SimpleQueue[Job] = SimpleQueue()
            start_native_thread(partial(self._serve, inbox), self._name)
            self._inbox = inbox
        self._inbox.put(job)

    def _serve(self, inbox: SimpleQueue[Job]) -> None:
        while True:
            with contextlib.suppress(BaseException):  # as from a handler that calls sys.exit()
                inbox.get()()


def note_caller() -> None:
    """Call this on the application's thread, since only that one can find its hub."""
    global _main_hub
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading") and (hub := sys.modules["gevent"].get_hub()).main_hub:
        _main_hub = hub


def sheltered(make_loop: Callable[[], Loop]) -> Loop:
    """Shelter this thread, and make its loop."""
    shelter = here.shelter = Shelter(
        Courier(_Elsewhere("aiolock log"), partial(log.warning, "a slow log handler missed %d records")),
        Courier(_Elsewhere("aiolock telemetry"), partial(log.warning, "a slow exporter missed %d measurements")),
    )
    _couriers[:] = shelter
    for name, logger in logging.root.manager.loggerDict.copy().items():
        if name.partition(".")[0] in LIBRARIES and isinstance(logger, logging.Logger) and divert not in logger.filters:
            logger.filters.insert(0, divert)  # ahead of the application's
    loop = make_loop()
    loop.set_debug(False)  # the application's switch is meant for its own loops
    loop.set_exception_handler(lambda _, facts: shelter.logs.post(partial(loop.default_exception_handler, facts)))
    loop.call_soon(shelter.logs.set_out)  # making a loop logs, too
    return loop


def after_delivery(then: Job) -> None:
    """On the engine: call `then` once the hooks have caught up, so that a call's warning precedes its return."""
    assert here.shelter is not None
    here.shelter.after_delivery(then)


@atexit.register
def _flush() -> None:
    """For what later-registered exit handlers have logged."""
    for courier in _couriers:
        courier.flush()


note_caller()  # the first call may come from one of gevent's worker threads
