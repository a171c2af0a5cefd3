"""The one event loop that runs every blocking lock of a process."""

import contextlib
import os
import threading
from _queue import SimpleQueue  # gevent replaces that of `queue` with one for greenlets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from .._core.runtime import Runtime, current_runtime
from ._loop import Loop
from ._native import closed_gate, start_despite_signals, start_native_thread, wait_at
from ._shelter import note_caller, sheltered

P = ParamSpec("P")
T = TypeVar("T")


class _DaemonThreads(ThreadPoolExecutor):
    """Daemon threads for look-ups and logins. The usual pool refuses work once the main thread has ended.

    They are reused and never end: under gevent, one that ends while the process exits can abort it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._idle: list[SimpleQueue[Callable[[], None]]] = []  # the inboxes of the threads that have no job

    def submit(self, job: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(*arguments, **options))
                except BaseException as error:  # as gevent's Timeout is
                    future.set_exception(error)

        if self._idle:  # only the loop's thread takes from it
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            start_native_thread(partial(self._serve, inbox), "aiolock worker")
        inbox.put(work)
        return future

    def _serve(self, inbox: SimpleQueue[Callable[[], None]]) -> None:
        while True:
            inbox.get()()
            self._idle.append(inbox)


class Engine:
    """A loop on a daemon thread. It never stops: the process ends under it."""

    runtime: Runtime | None = None

    def __init__(self) -> None:
        """Call this on that thread: gevent's selector belongs to the one that makes it."""
        self.pid = os.getpid()
        self.loop = sheltered(Loop)  # whatever the application's policy: a fork must find it harmless
        self.loop.set_default_executor(_DaemonThreads())
        self.loop.call_soon(self._note_runtime)

    def run(self) -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # as from a finaliser
                self.loop.run_forever()

    def _note_runtime(self) -> None:
        self.runtime = current_runtime()


# By pid, since a fork that is made in C runs no hook. A parent's engine is kept: finalising it would disturb the
# selector that they share.
_engines: dict[int, Engine] = {}
_turns: dict[int, SimpleQueue[None]] = {}  # to make it. Only new threads take one: a signal could interrupt a caller
_inherited: list[Engine] = []


def running_engine() -> Engine | None:
    return _engines.get(os.getpid())


def start_engine() -> Engine:
    note_caller()
    pid, started, failures = os.getpid(), closed_gate(), list[Exception]()

    def fail(error: Exception) -> None:
        failures.append(error)
        started.release()

    def main() -> None:
        free: SimpleQueue[None] = SimpleQueue()
        free.put(None)
        turn = _turns.setdefault(pid, free)
        turn.get()
        try:
            # One that comes second has no hub of gevent's to tear down, which could abort a process that exits.
            engine = None if pid in _engines else _engines.setdefault(pid, Engine())
        except Exception as error:
            fail(error)
            return
        finally:
            turn.put(None)
        started.release()
        if engine is not None:
            engine.run()

    start_despite_signals(main, "aiolock", fail)
    wait_at(started, pid)
    if failures:
        advice = "; Python 3.12 starts none once the main thread has ended, so use a lock before that, as with locked()"
        late = not threading.main_thread().is_alive()
        raise RuntimeError(f"aiolock's thread could not start: {failures[0]}{advice if late else ''}") from failures[0]
    return _engines[pid]


def _leave_to_parent() -> None:
    """A descendant may get the pid of a process that has ended."""
    _inherited.extend(_engines.values())
    _engines.clear()
    _turns.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
