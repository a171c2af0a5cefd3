"""What aiolock keeps for one event loop, and how it ends with that loop."""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import AsyncGenerator
from contextvars import Context
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

from .._base import clock
from .._base.background import Background
from .._base.inheritance import close_inherited_sockets
from .._base.log import log
from .claim import Key
from .cleanup import GRACE
from .line import Line
from .roster import Roster
from .turnstile import Turnstile
from .watchdog import Watchdog

SWEEP_EVERY = 1.0
IDLE_SWEEPS = 5  # an unused session closes after this many
WARNINGS_REMEMBERED = 256


class Session(Protocol):
    """The connections to one server or group of servers, which the runtime closes when they are idle."""

    def sweep(self) -> int:
        """Do the periodic chores. Returns for how many sweeps there has been no request."""

    def awaited(self) -> bool:
        """Whether somebody may be waiting for a reply."""

    def insisting(self) -> bool:
        """Whether a release is under way, with its caller or without."""

    def close(self) -> None: ...


class Runtime:
    """Everything that lives as long as one event loop: sessions, lines, the roster and the watchdog.

    Only its loop keeps it alive, so a loop that is dropped unclosed takes the connections with it.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.sessions: list[Session] = []
        self.bindings: WeakKeyDictionary[object, object] = WeakKeyDictionary()  # finds a client's session quickly
        self.ended = False
        self.pid = os.getpid()
        self.background = Background(loop)
        self.roster = Roster()
        self.turnstile = Turnstile(loop)
        self.lines: dict[Key, Line] = {}
        self.watchdog = Watchdog(self.background)
        self._warned: deque[int] = deque(maxlen=WARNINGS_REMEMBERED)
        self._sweeper: asyncio.TimerHandle | None = None
        # A loop closes its async generators after its last task has ended: the only shutdown hook that it has.
        self._shutdown_hook = self._until_shutdown()
        with contextlib.suppress(StopIteration):
            self._shutdown_hook.asend(None).send(None)
        # A loop that is run and closed by hand skips even that.
        self._close_loop = loop.close
        vars(loop).update(close=self._close_with_loop, _aiolock_runtime=self)
        _runtimes.add(self)

    @property
    def disowned(self) -> bool:
        """Whether this process is a fork, so that the holds are the parent's. One made in C runs no hook to say so."""
        return self.pid != os.getpid()

    def add_session(self, session: Session) -> None:
        self.sessions.append(session)
        self._sweep_later()

    def line(self, key: Key) -> Line:
        if key not in self.lines:
            self.lines[key] = Line(self.loop)
        return self.lines[key]

    def close_line(self, key: Key) -> None:
        self.lines.pop(key).close()

    def warn_once(self, message: str, *arguments: str) -> None:
        if (digest := hash((message, arguments))) not in self._warned:
            self._warned.append(digest)
            log.warning(message, *arguments)

    def _sweep_later(self) -> None:
        if self._sweeper is None:
            self._sweeper = self.loop.call_later(SWEEP_EVERY, self._sweep, context=Context())

    def _sweep(self) -> None:
        self._sweeper = None
        if self.disowned:  # a daemon has gone on with its parent's loop, and can never release what this would renew
            self.watchdog.close()
            return
        self.watchdog.catch_up()
        for key, line in list(self.lines.items()):
            if not line.waiters and not line.used:
                self.close_line(key)
            line.used = False
        idle = [session for session in self.sessions if session.sweep() >= IDLE_SWEEPS]
        if idle:
            keys = *(keeper.claim.key for keeper in self.roster.everything()), *self.lines
            needed = {session for sessions, _ in keys for session in sessions}
            for session in idle:
                if session not in needed:
                    self.sessions.remove(session)
                    session.close()
        if self.sessions:
            self._sweep_later()
        else:
            self.watchdog.stop()

    def _close_with_loop(self) -> None:
        """Sockets and tasks can end only on a running loop, so run it for the few turns that they need."""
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
        inside = any(entry.scope for keeper in self.roster.everything() for entry in keeper.entries)
        return inside or any(session.awaited() for session in self.sessions)

    async def _shut_down(self) -> None:
        await asyncio.sleep(0)  # other generators are closing too, and may release locks
        limit = clock.now() + GRACE
        while clock.now() < limit and self._still_cleaning_up():
            await asyncio.sleep(0.005)
        await self._close()

    async def _close(self) -> None:
        self.ended = True
        _runtimes.discard(self)
        del vars(self.loop)["_aiolock_runtime"]
        if self.loop.close == self._close_with_loop:
            self.loop.close = self._close_loop  # type: ignore[method-assign]
        self.watchdog.close()
        for key in list(self.lines):
            self.close_line(key)
        while self.sessions:
            self.sessions.pop().close()
        if self._sweeper is not None:
            self._sweeper.cancel()
        await self.background.finish()


_runtimes: WeakSet[Runtime] = WeakSet()
_inherited: list[Runtime] = []


def current_runtime() -> Runtime:
    loop = asyncio.get_running_loop()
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
