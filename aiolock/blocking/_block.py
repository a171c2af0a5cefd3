"""Notices a `with` block that was left without its `__exit__`.

A signal handler can raise at the first instruction of `__exit__`, before any `try`. But the interpreter keeps the
`__exit__` that it looked up only until the block is over. So each look-up gets a new object, and we watch that.
"""

import asyncio
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import FrameType
from typing import Concatenate, Generic, ParamSpec, TypeVar, overload

from .._core.scope import BlockScope

P = ParamSpec("P")
T = TypeVar("T")

_looked_up = threading.local()
# A pool's thread may enter a generator's block for one request, then serve another. Each has its own context.
_entered: ContextVar[tuple[weakref.ref["Block"], ...]] = ContextVar("aiolock_blocks", default=())


class Block(BlockScope):
    """A `with` block. Nothing can interrupt a thread, so it only tells whether it has been left."""

    def __init__(self, target: object, frame: FrameType, its_exit: weakref.ref[object] | None) -> None:
        super().__init__(frame)
        self.target = id(target)
        self._exit = its_exit
        self._alarm: weakref.ref[object] | None = None

    def if_skipped(self, tidy: Callable[[], object]) -> None:
        """Have the running loop call `tidy` as soon as the block is left, unless `disarm` comes first."""
        if self._exit is not None and (its_exit := self._exit()) is not None:
            loop = asyncio.get_running_loop()
            self._alarm = weakref.ref(its_exit, lambda _: loop.call_soon_threadsafe(tidy))

    def disarm(self) -> None:
        """An ordinary exit must run no weak reference's callback, which would swallow a signal's exception."""
        self._alarm = None

    def close(self) -> bool:
        self.frame = self._alarm = None
        return False

    def skipped(self) -> bool:
        return self._exit is not None and self._exit() is None

    def encloses_caller(self) -> bool:
        return any(block() is self for block in _entered.get())  # a call takes its context to the engine


class WatchedExit(Generic[T, P]):
    """Decorates an `__exit__` method."""

    def __init__(self, method: Callable[Concatenate[T, P], None]) -> None:
        self._method = method

    @overload
    def __get__(self, target: None, kind: type[T]) -> Callable[Concatenate[T, P], None]: ...

    @overload
    def __get__(self, target: T, kind: type[T]) -> Callable[P, None]: ...

    def __get__(self, target: T | None, kind: type[T]) -> Callable[..., None]:
        if target is None:  # as by an exit stack
            return self._method
        bound, frame = partial(self._method, target), sys._getframe(1)
        _looked_up.latest = weakref.ref(bound), (id(target), id(frame), frame.f_lineno)
        return bound


def block_for(target: object, frame: FrameType) -> Block:
    """For `__enter__`. A `with` statement has just looked up its `__exit__`, on the same line."""
    its_exit, where = vars(_looked_up).pop("latest", (None, None))
    watched = where == (id(target), id(frame), frame.f_lineno) and its_exit() is not None
    block = Block(target, frame, its_exit if watched else None)
    if watched:
        its_exit().block = block  # which keeps it for just long enough
    _entered.set((*(each for each in _entered.get() if (outer := each()) and outer.frame), weakref.ref(block)))
    return block


def block_around(target: object) -> Block | None:
    """The innermost block on `target` that the caller is in, or is entering. Another thread may have its context."""
    for each in reversed(_entered.get()):
        if (block := each()) and block.target == id(target) and not block.skipped():
            frame: FrameType | None = sys._getframe(1)
            while frame is not None and frame is not block.frame:
                frame = frame.f_back
            return None if frame is None else block
    return None
