"""Who holds a lock."""

import asyncio
import weakref
from abc import ABC, abstractmethod
from contextvars import ContextVar
from enum import Enum, auto
from operator import methodcaller
from types import FrameType

from .scope import BlockScope
from .stacks import frames_of

Task = asyncio.Task[object]

NEEDS_A_TASK = "a lock must be awaited in an asyncio task"

# The task that last used a lock in this context, and the one before it. A child task inherits the value.
_lineage: ContextVar[tuple[weakref.ref[Task], ...]] = ContextVar("aiolock_lineage", default=())


class Owner(ABC):
    """Whoever runs the code that a lock guards. Two owners are the same if they have the same `runner`."""

    __slots__ = ("runner",)

    def __init__(self, runner: object) -> None:
        self.runner = runner

    @property
    @abstractmethod
    def name(self) -> str: ...

    def acting(self, loop: asyncio.AbstractEventLoop) -> object:
        """The runner that is asking now, on the running `loop`. Only it may re-enter."""
        return self.runner

    def frames(self) -> list[FrameType]:
        """Where it is now, outermost first."""
        return []

    def kin(self) -> list[object]:
        """The runners whose holds it would wait for in vain."""
        return [self.runner]

    @abstractmethod
    def ended(self) -> bool: ...

    @abstractmethod
    def failure(self) -> BaseException | None:
        """The exception or cancellation that ended it. One that returned may have passed its hold on."""


class StandIn(Owner):
    """An owner that is only a name. It never fails, and without a `runner` it is the same as no other."""

    __slots__ = ("_name",)

    def __init__(self, name: str, runner: object = None) -> None:
        super().__init__(runner or object())
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def kin(self) -> list[object]:
        return []

    def ended(self) -> bool:
        return False

    def failure(self) -> None:
        return None


class Departed(StandIn):
    """Stands for an owner that has returned, so that we don't keep its result alive."""

    __slots__ = ()

    def ended(self) -> bool:
        return True


class AnyTask(Owner):
    """An asyncio task as an owner, whichever loop it is on."""

    __slots__ = ()
    runner: Task

    @property
    def name(self) -> str:
        return self.runner.get_name()

    def ended(self) -> bool:
        return self.runner.done()

    def failure(self) -> BaseException | None:
        if not self.runner.done():
            return None
        return asyncio.CancelledError() if self.runner.cancelled() else self.runner.exception()

    def frames(self) -> list[FrameType]:
        return frames_of(self.runner)


class TaskOwner(AnyTask):
    """A task of the loop that keeps its holds."""

    __slots__ = ("_by_proxy", "_get_name")
    name = property(methodcaller("_get_name"))  # each acquire asks, and this runs no Python code

    def __init__(self, task: Task | None) -> None:
        if task is None:
            raise RuntimeError(NEEDS_A_TASK)
        self.runner = task
        self._get_name = task.get_name
        self._by_proxy = False
        lineage = _lineage.get()
        if not (lineage and lineage[0]() is task):  # those that it spawns may come to wait for what it takes
            _lineage.set((weakref.ref(task), *lineage[:1]))

    def act_by_proxy(self) -> None:
        """Its call will run in another task, which it does nothing but wait for."""
        self._by_proxy = True

    def acting(self, loop: asyncio.AbstractEventLoop) -> object:
        return self.runner if self._by_proxy else asyncio.current_task(loop)

    def kin(self) -> list[object]:
        return [asyncio.current_task(), *(task() for task in _lineage.get())]


class Standing(Enum):
    """How things are with the owner of a hold."""

    PRESENT = auto()
    SKIPPED_EXIT = auto()  # it has left its block without a word to us
    FAILED = auto()
    RETURNED = auto()  # it may have passed the hold on
    FORGOT = auto()  # it has returned, and nothing refers to the hold


def check_owner(owner: Owner, scope: BlockScope | None, handle: weakref.ref[object] | None, moot: bool) -> Standing:
    """`moot`: its end changes nothing, so leave its exception to asyncio."""
    if scope is not None and scope.skipped():
        return Standing.SKIPPED_EXIT
    if moot or not owner.ended():
        return Standing.PRESENT
    if owner.failure() is not None:
        return Standing.FAILED
    if scope is not None or handle is None:
        return Standing.PRESENT
    return Standing.FORGOT if handle() is None else Standing.RETURNED


def caller() -> TaskOwner | None:
    try:
        task = asyncio.current_task()
    except RuntimeError:  # as in asyncio.run(lock.acquire())
        return None
    return None if task is None else TaskOwner(task)


def current_owner() -> TaskOwner:
    return TaskOwner(asyncio.current_task())
