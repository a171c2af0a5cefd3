"""What aiolock keeps for one event loop, and how it ends with that loop."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator
from contextvars import Context
from weakref import WeakSet

from .._base import clock
from .._base.inheritance import close_inherited_sockets
from .cleanup import REPLY_TIME
from .hold import HoldState
from .loop_state import LoopState
from .owner import NEEDS_A_TASK

SWEEP_EVERY = 1.0


class Connections:
    """A loop's connections, as far as they live and end with it. There are none until the store puts its own here."""

    def sweep(self) -> bool:
        """Do the periodic chores, and close those that are idle. Returns whether any are left."""
        return False

    def awaited(self) -> bool:
        """Whether somebody may be waiting for a reply."""
        return False

    def close(self) -> None: ...


class Runtime(LoopState[HoldState]):
    """Only its loop keeps it alive, so a loop that is dropped unclosed takes the connections with it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.connections = Connections()
        self.ended = False
        self._sweeper: asyncio.TimerHandle | None = None
        # A loop closes its async generators after its last task has ended: the only shutdown hook that it has.
        self._shutdown_hook = self._until_shutdown()
        with contextlib.suppress(StopIteration):
            self._shutdown_hook.asend(None).send(None)
        # A loop that is run and closed by hand skips even that.
        self._close_loop = loop.close
        vars(loop).update(close=self._close_with_loop, _aiolock_runtime=self)
        _runtimes.add(self)

    def sweep_later(self) -> None:
        if self._sweeper is None:
            self._sweeper = self.loop.call_later(SWEEP_EVERY, self._sweep, context=Context())

    def _sweep(self) -> None:
        self._sweeper = None
        if self.disowned:  # a daemon has gone on with its parent's loop, and can never release what this would renew
            self.watchdog.close()
            return
        self.watchdog.catch_up()
        for hold in list(self.lost_holds):
            hold.forget_if_spent()
        for key, waiters in list(self.waiters.items()):
            if not waiters.by_id and not waiters.used:
                self.close_waiters(key)
            waiters.used = False
        if self.connections.sweep():
            self.sweep_later()
        else:
            self.watchdog.stop()

    def _close_with_loop(self) -> None:
        """Sockets and tasks can end only on a running loop, so run it for the few iterations that they need."""
        try:
            # The garbage collector closes a loop too, but by then it has cleared the weak references.
            if self in _runtimes and not (self.disowned or self.loop.is_running() or _inside_a_loop()):
                self.loop.stop()
                self.loop.run_forever()  # uses up a stop() that the application may have asked for
                self.loop.run_until_complete(self._close())
                self.loop.run_until_complete(self._shutdown_hook.aclose())
        finally:
            self._close_loop()

    async def _until_shutdown(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            if not (self.ended or self.disowned or self.loop.is_closed()):
                await self._shut_down()

    def _still_cleaning_up(self) -> bool:
        return any(hold.scope for held in self.holds.values() for hold in held) or self.connections.awaited()

    async def _shut_down(self) -> None:
        await asyncio.sleep(0)  # other generators are closing too, and may release locks
        until = clock.now() + REPLY_TIME
        while clock.now() < until and self._still_cleaning_up():
            await asyncio.sleep(0.005)
        await self._close()

    async def _close(self) -> None:
        self.ended = True
        _runtimes.discard(self)
        del vars(self.loop)["_aiolock_runtime"]
        if self.loop.close == self._close_with_loop:
            self.loop.close = self._close_loop  # type: ignore[method-assign]
        self.watchdog.close()
        for key in list(self.waiters):
            self.close_waiters(key)
        self.connections.close()
        if self._sweeper is not None:
            self._sweeper.cancel()
        await self.background.finish()


_runtimes: WeakSet[Runtime] = WeakSet()
_inherited: list[Runtime] = []


def current_runtime() -> Runtime:
    if (loop := asyncio._get_running_loop()) is None:  # noqa: SLF001  # as under trio
        raise RuntimeError(NEEDS_A_TASK)
    runtime: Runtime | None = getattr(loop, "_aiolock_runtime", None)
    if runtime is None or runtime.pid != os.getpid():
        close_inherited_sockets()  # the first chance, after a fork that ran no hooks
        runtime = Runtime(loop)
    return runtime


def _inside_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _leave_to_parent() -> None:
    close_inherited_sockets()
    # Kept, not dropped: finalising a loop would take its descriptors off the selector that the parent shares.
    _inherited.extend(_runtimes)
    _runtimes.clear()
    for runtime in _inherited:
        runtime.pid = 0  # a descendant may get the same one


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
