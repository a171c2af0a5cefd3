"""asyncio's own event loop, without its selector. All use of asyncio's private names is here."""

import asyncio
import contextlib
import sys
import threading
from math import inf
from weakref import WeakKeyDictionary


class VirtualLoop(asyncio.BaseEventLoop):
    """Never waits: the world asks when it is next due, and gives it one turn at a time."""

    def __init__(self, clock, connect):
        super().__init__()
        self.set_debug(False)  # it would take a blocked loop's virtual seconds for a slow callback
        self.time = clock.read
        self._connect = connect
        self._selector = self
        self._tasks_by_age = WeakKeyDictionary()

    def next_due(self):
        """When there is work, by the loop's own clock."""
        if self._ready:
            return -inf
        return self._scheduled[0].when() if self._scheduled else inf

    def timers(self):
        return [timer for timer in self._scheduled if not timer.cancelled()]

    def tasks(self):
        """As `asyncio.all_tasks()`, but oldest first: the order of a set differs from run to run."""
        return [task for task in self._tasks_by_age if not task.done()]

    def turn(self):
        hooks, outer = sys.get_asyncgen_hooks(), asyncio._get_running_loop()
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
        asyncio._set_running_loop(self)
        self._thread_id = threading.get_ident()
        try:
            self._run_once()
        finally:
            self._thread_id = None
            asyncio._set_running_loop(outer)
            sys.set_asyncgen_hooks(*hooks)

    @contextlib.contextmanager
    def set_aside(self):
        """Let other loops take turns from within one of this loop's callbacks."""
        task = asyncio.current_task(self)
        if task is not None:
            asyncio._leave_task(self, task)
        try:
            yield
        finally:
            if task is not None:
                asyncio._enter_task(self, task)

    def call_soon(self, callback, *args, context=None):
        # Every task starts here, even one that was made without create_task().
        if isinstance(task := getattr(callback, "__self__", None), asyncio.Task):
            self._tasks_by_age[task] = None
        return super().call_soon(callback, *args, context=context)

    async def create_connection(self, protocol_factory, host=None, port=None, **_):
        return await self._connect(protocol_factory, port)

    async def getaddrinfo(self, host, port, **_):
        return []

    def run_in_executor(self, executor, func, *args):
        raise NotImplementedError("a thread would run in real time")

    def select(self, timeout):
        return []

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
