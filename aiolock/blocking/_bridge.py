"""Runs a coroutine on the engine for a caller that blocks.

A signal handler may raise in the caller at almost any instruction. So the caller only posts and waits, and all
that must not be torn happens on the engine.
"""

import asyncio
import atexit
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Generic, ParamSpec, TypeVar, TypeVarTuple

from .._base import clock
from .._core.cleanup import REPLY_TIME
from .._core.runtime import current_runtime
from .._store.session import Sessions
from ._engine import running_engine, start_engine
from ._loop import Loop
from ._native import Gate, closed_gate, wait_at
from ._shelter import after_delivery

P = ParamSpec("P")
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_running: set[asyncio.Task[None]] = set()  # a loop refers to its tasks only weakly
_calls = ContextVar("aiolock_calls", default=0)  # how many of this caller's may have reached the engine


class _Job(Generic[T]):
    """One call. Its methods run on the engine."""

    result: T
    error: BaseException | None = None
    posted = _given_up = False
    _task: asyncio.Task[None] | None = None  # while it runs

    def __init__(self, loop: Loop, begin: Callable[[], Awaitable[T]], undo: Callable[[T], object] | None) -> None:
        self.done = closed_gate()
        self._loop = loop
        self._begin = begin
        self._undo = undo

    def start(self) -> None:
        self._task = asyncio.Task(self._work(), loop=self._loop, name="aiolock call")
        self.posted = True
        _running.add(self._task)

    def give_up(self, cleaned: Gate | None) -> None:
        if self._given_up:
            return
        self._given_up = True
        _running.add(task := asyncio.create_task(self._clean_up(cleaned), name="aiolock call"))
        task.add_done_callback(_running.discard)

    async def _work(self) -> None:
        try:
            self.result = await self._begin()
        except BaseException as error:
            self.error = error
        _running.discard(self._task)  # not in a callback, which would cost each call one more
        self._task = None  # freed in the caller, its weak references' callbacks would swallow a signal's exception
        after_delivery(partial(self._loop.to_open.append, self.done))

    async def _clean_up(self, cleaned: Gate | None) -> None:
        try:
            if not self.posted:  # the caller was interrupted before it had posted the job
                self._loop.to_open.append(self.done)
                return
            if self._task is not None:
                self._task.cancel()  # it has begun, since it was made first: so a release goes through
                await asyncio.wait([self._task])
            undoing = self._undo(self.result) if self.error is None and self._undo else None
            if isinstance(undoing, Awaitable):
                await undoing
        finally:
            if cleaned is not None:
                self._loop.to_open.append(cleaned)


def run(
    function: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments, undo: Callable[[T], object] | None = None
) -> T:
    """Return or raise what `function(*arguments)` does.

    An exception in the caller cancels it, waits for its clean-up and goes on. If the result came first, `undo` gets it.
    """
    if sys.is_finalizing():  # daemon threads have been stopped
        raise RuntimeError("a blocking lock can't be used while the interpreter shuts down, as from a finaliser")
    engine = running_engine() or start_engine()
    loop, calls = engine.loop, _calls.get()
    if asyncio._get_running_loop() is loop:  # noqa: SLF001  # the public one raises, which is slow
        raise RuntimeError("a blocking lock can't be used on aiolock's own thread, as from a finaliser")
    job = _Job(loop, partial(function, *arguments), undo)
    try:
        _calls.set(calls + 1)
        loop.call_soon_threadsafe(job.start)
        wait_at(job.done, engine.pid)
        if job.error is None:
            return job.result
    except BaseException:
        try:
            if os.getpid() != engine.pid:
                raise  # the job is the parent's, and nothing runs this copy of its loop
            cleaned = closed_gate()
            loop.call_soon_threadsafe(job.give_up, cleaned)
        except BaseException:  # a second one: don't wait, but don't let the job go on
            loop.call_soon_threadsafe(job.give_up, None)
            raise
        wait_at(cleaned, engine.pid)
        if not job.posted:
            _calls.set(calls)
        raise
    try:
        raise job.error
    finally:
        job.error = None  # else it would be in a cycle with this frame


def carried_out(release: Callable[P, None]) -> Callable[P, None]:
    """For a method that releases: if an exception comes before it has reached the engine, it is called again."""

    @wraps(release)
    def insist(*arguments: P.args, **options: P.kwargs) -> None:
        calls = None
        try:
            calls = _calls.get()
            return release(*arguments, **options)
        except BaseException:
            if calls is None or calls == _calls.get():
                with contextlib.suppress(Exception):  # the first one goes on
                    release(*arguments, **options)
            raise

    return insist


async def _finish_releases() -> None:
    until, sessions = clock.now() + REPLY_TIME, current_runtime().connections
    while clock.now() < until and isinstance(sessions, Sessions) and sessions.insisting():
        await asyncio.sleep(0.005)


@atexit.register
def _at_exit() -> None:
    if running_engine() is not None:
        with contextlib.suppress(RuntimeError):  # eventlet has patched the process since
            run(_finish_releases)
