"""Who is calling a blocking lock."""

import asyncio
import sys
import threading
from types import FrameType
from typing import Protocol

from .._core.owner import AnyTask, Owner
from .._core.stacks import frames_up_to


class _RawGreenlet(Protocol):
    """What every greenlet has. Those of gevent also have a name and an outcome."""

    dead: bool
    gr_frame: FrameType | None


class _OtherTask(AnyTask):
    """A task of another loop, which blocks that loop for the call."""

    __slots__ = ()

    def frames(self) -> list[FrameType]:
        outermost = getattr(self.runner.get_coro(), "cr_frame", None)
        running = (frames_up_to(each) for each in sys._current_frames().values())  # noqa: SLF001
        return next((frames for frames in running if outermost in frames), None) or super().frames()


class _Greenlet(Owner):
    """A greenlet, gevent's or any other."""

    __slots__ = ()
    runner: _RawGreenlet

    @property
    def name(self) -> str:
        return str(getattr(self.runner, "name", None) or "greenlet")

    def ended(self) -> bool:
        return self.runner.dead

    def frames(self) -> list[FrameType]:
        return frames_up_to(self.runner.gr_frame)  # none while it runs

    def failure(self) -> BaseException | None:
        ending = getattr(self.runner, "exception", None) or getattr(self.runner, "value", None)
        if isinstance(ending, sys.modules["greenlet"].GreenletExit):  # it was killed
            return asyncio.CancelledError()
        return getattr(self.runner, "exception", None)


class _Thread(Owner):
    """A thread. Each has one of these."""

    __slots__ = ("_failure",)
    runner: threading.Thread

    def __init__(self, thread: threading.Thread) -> None:
        super().__init__(thread)
        self._failure: BaseException | None = None
        # Nothing public tells whether a thread raised or returned.
        if report := vars(thread).get("_invoke_excepthook"):

            def note_failure(*arguments: object) -> None:
                self._failure = sys.exception()
                report(*arguments)

            vars(thread)["_invoke_excepthook"] = note_failure

    @property
    def name(self) -> str:
        return self.runner.name

    def ended(self) -> bool:
        return self.runner is not threading.main_thread() and not self.runner.is_alive()  # atexit runs on that one

    def failure(self) -> BaseException | None:
        return self._failure

    def frames(self) -> list[FrameType]:
        return [] if self.ended() else frames_up_to(sys._current_frames().get(self.runner.ident or 0))  # noqa: SLF001


class _PatchedThread(_Thread):
    """A thread that gevent runs as a greenlet, which never sees the thread's exception."""

    __slots__ = ("_greenlet",)

    def __init__(self, thread: threading.Thread, greenlet: _RawGreenlet) -> None:
        super().__init__(thread)
        self._greenlet = greenlet

    def ended(self) -> bool:
        return self._greenlet.dead


_local = threading.local()


def calling_owner() -> Owner:
    if (loop := asyncio._get_running_loop()) and (task := asyncio.current_task(loop)):  # noqa: SLF001
        return _OtherTask(task)
    if (greenlet := sys.modules.get("greenlet")) and (current := greenlet.getcurrent()).parent is not None:
        thread = vars(threading)["_active"].get(id(current))  # gevent's thread ids are those of its greenlets
        if thread is None or isinstance(thread, vars(threading)["_DummyThread"]):
            return _Greenlet(current)
        if "_aiolock_owner" not in vars(thread):
            thread._aiolock_owner = _PatchedThread(thread, current)  # noqa: SLF001
        patched: Owner = vars(thread)["_aiolock_owner"]
        return patched
    if not hasattr(_local, "owner"):
        _local.owner = _Thread(threading.current_thread())
    owner: Owner = _local.owner
    return owner
