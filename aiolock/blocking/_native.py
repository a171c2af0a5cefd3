"""Threads and waits that do the right thing under gevent too."""

import _thread
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Protocol

LOOK_FOR_FORK_EVERY = 1.0


class Gate(Protocol):
    """Where one caller waits until another thread opens it."""

    def acquire(self, blocking: bool, timeout: float, /) -> bool: ...

    def release(self) -> None: ...


class _GreenletGate:
    """Blocks only the greenlet that waits. Of gevent's objects, only an async watcher is meant for other threads."""

    def __init__(self, gevent: ModuleType) -> None:
        self._opened = gevent.event.Event()
        self._watcher = gevent.get_hub().loop.async_()
        self._watcher.start(self._open)

    def acquire(self, blocking: bool, timeout: float, /) -> bool:
        return bool(self._opened.wait(timeout))

    def release(self) -> None:
        self._watcher.send()

    def _open(self) -> None:
        self._watcher.close()
        self._opened.set()


def _is_patched() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def _has_hub() -> bool:
    hubs = sys.modules.get("gevent._hub_local")
    return hubs is not None and hubs.get_hub_if_exists() is not None


def closed_gate() -> Gate:
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet is not None and (eventlet.is_monkey_patched("thread") or eventlet.is_monkey_patched("socket")):
        raise RuntimeError("a blocking lock can't be used after eventlet.monkey_patch(): use gevent, or real threads")
    gevent = sys.modules.get("gevent")
    if gevent is not None and (_is_patched() or _has_hub()):
        __import__("gevent.event")
        return _GreenletGate(gevent)
    gate = threading.Lock()
    gate.acquire()
    return gate


def wait_at(gate: Gate, pid: int) -> None:
    """Wait for a thread of process `pid`. A greenlet outlives a fork, but that thread doesn't."""
    while not gate.acquire(True, LOOK_FOR_FORK_EVERY):
        if os.getpid() != pid:
            raise RuntimeError("the process forked during this call of a blocking lock, which stays with the parent")


def start_native_thread(main: Callable[[], None], name: str) -> None:
    """A greenlet would starve while a body computes, and would make its neighbours seem to be in a running loop."""
    if _is_patched():
        sys.modules["gevent"].get_hub()  # the first hub to be made is the main one, which must be the caller's
        sys.modules["gevent.monkey"].get_original("_thread", "start_new_thread")(main, ())
    else:
        threading.Thread(target=main, name=name, daemon=True).start()


def start_despite_signals(main: Callable[[], None], name: str, failed: Callable[[Exception], None]) -> None:
    """Thread.start() garbles a signal handler's exception, so it is called on a bare thread, where no handler runs."""

    def start() -> None:
        try:
            start_native_thread(main, name)
        except Exception as error:
            failed(error)

    try:
        if _is_patched():
            start_native_thread(main, name)
        else:
            _thread.start_new_thread(start, ())
    except RuntimeError as error:
        if not str(error).startswith("can't "):  # it is a handler's
            raise
        failed(error)
