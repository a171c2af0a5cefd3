"""The one event loop that runs every blocking lock of a process."""

import asyncio
import contextlib
import os
from _queue import SimpleQueue  # gevent replaces that of `queue` with one for greenlets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from .._base import clock
from .._core.runtime import Runtime, current_runtime
from ._native import closed_gate, start_native_thread
from ._shelter import note_caller, sheltered

P = ParamSpec("P")
T = TypeVar("T")


class _Errands(ThreadPoolExecutor):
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
            start_native_thread(partial(self._serve, inbox), "aiolock errand")
        inbox.put(work)
        return future

    def _serve(self, inbox: SimpleQueue[Callable[[], None]]) -> None:
        while True:
            inbox.get()()
            self._idle.append(inbox)


class _Loop(asyncio.SelectorEventLoop):
    """Its wake-up lets a signal handler's TimeoutError through, where asyncio's swallows every OSError."""

    def time(self) -> float:
        return clock.now()  # a test may freeze the usual one

    def _write_to_self(self) -> None:
        try:  # noqa: SIM105  # each call comes here, and suppress() is slow
            self._csock.send(b"\0")  # type: ignore[attr-defined]
        except BlockingIOError:  # it has plenty to wake it
            pass

    def _read_from_self(self) -> None:
        try:  # noqa: SIM105
            self._ssock.recv(4096)  # type: ignore[attr-defined]  # once: asyncio's reads on until it fails
        except BlockingIOError:
            pass


class Engine:
    """A loop on a daemon thread. It never stops: the process ends under it."""

    runtime: Runtime | None = None

    def __init__(self) -> None:
        """Call this on that thread: gevent's selector belongs to the one that makes it."""
        self.loop = sheltered(_Loop)  # whatever the application's policy: a fork must find it harmless
        self.loop.set_default_executor(_Errands())
        self.loop.call_soon(self._note_runtime)

    def run(self) -> None:
        while True:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # as from a finaliser
                self.loop.run_forever()

    def _note_runtime(self) -> None:
        self.runtime = current_runtime()


def _free_turn() -> SimpleQueue[None]:
    turn: SimpleQueue[None] = SimpleQueue()
    turn.put(None)
    return turn


_turn = _free_turn()  # to make the engine. Only new threads take it: a signal could interrupt a caller that has it
_engines: dict[str, Engine] = {}
_inherited: list[Engine] = []


def running_engine() -> Engine | None:
    return _engines.get("current")


def start_engine() -> Engine:
    note_caller()
    started = closed_gate()

    def main() -> None:
        _turn.get()
        try:
            if "current" in _engines:
                return  # with no hub of gevent's to tear down, which could abort a process that exits
            engine = _engines["current"] = Engine()
        finally:
            _turn.put(None)
            started.release()
        engine.run()

    start_native_thread(main, "aiolock")
    started.acquire()
    if "current" not in _engines:
        raise RuntimeError("aiolock's thread could not make an event loop")
    return _engines["current"]


def _leave_to_parent() -> None:
    global _turn
    _turn = _free_turn()  # the thread that had it may not exist here
    if engine := _engines.pop("current", None):
        _inherited.append(engine)  # finalising it would disturb the selector that the parent shares


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
