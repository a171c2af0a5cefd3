"""The body of a `with` or an `async with`, and its interruption."""

import asyncio
from collections.abc import Callable, Iterator
from enum import Enum, auto
from types import FrameType
from typing import Any

from anyio.lowlevel import checkpoint_if_cancelled

from .._base.errors import LockError, LockLostError, LockOutcomeUnknownError


class Scope:
    """A body that can't be interrupted."""

    __slots__ = ("frame",)

    def __init__(self, frame: FrameType | None) -> None:
        self.frame = frame  # where the block is written, which tells apart the blocks on one lock object

    def begin(self, runner: Any) -> None:
        """The body is about to start in `runner`, the current task or thread."""

    def skipped(self) -> bool:
        """Whether the block has been left without a word to us."""
        return False

    def encloses_caller(self) -> bool:
        """Whether its owner's present call comes from the body."""
        return True

    def interrupt(self, why: str) -> None: ...

    def close(self, error: BaseException | None) -> None:
        """The body has ended, with `error`."""
        self.frame = None

    def cancelled_from_outside(self, group: BaseExceptionGroup[BaseException]) -> bool:
        """After `close`: whether `group` has a cancellation that is not ours."""
        return group.subgroup(asyncio.CancelledError) is not None

    async def replace_interruption(self, error: BaseException, loss: LockError) -> None:
        """Raise `loss` if `error` is our own cancellation. Any other error goes on unchanged."""


class Body(Enum):
    """What has been done to a task's body."""

    RUNNING = auto()
    CANCELLED = auto()  # by us, though the body may swallow it, or be cancelled from outside as well
    INTERRUPTED = auto()  # it has ended, and nobody but us had cancelled it


class TaskScope(Scope):
    """Cancels one body at most once, takes that cancellation back, and decides what comes out of the block."""

    __slots__ = ("_body", "_cancelling", "_task")

    def begin(self, runner: asyncio.Task[object]) -> None:
        self._task = runner
        self._cancelling = runner.cancelling()
        self._body = Body.RUNNING

    def interrupt(self, why: str) -> None:
        if self._body is Body.RUNNING and self._task.cancel(why):
            self._body = Body.CANCELLED

    def close(self, error: BaseException | None) -> None:
        self.frame = None
        if self._body is Body.CANCELLED:
            only_ours = self._task.uncancel() <= self._cancelling
            if only_ours and self._task is asyncio.current_task():
                self._body = Body.INTERRUPTED

    def cancelled_from_outside(self, group: BaseExceptionGroup[BaseException]) -> bool:
        return self._body is not Body.INTERRUPTED and super().cancelled_from_outside(group)

    async def replace_interruption(self, error: BaseException, loss: LockError) -> None:
        if self._body is Body.INTERRUPTED and isinstance(error, asyncio.CancelledError):
            await checkpoint_if_cancelled()  # an anyio scope that was cancelled at the same moment comes first
            displaced = error.__context__  # what the body was raising when it was interrupted
            if cause := loss.__cause__ or (displaced if isinstance(displaced, Exception) else None):
                raise loss.with_traceback(error.__traceback__) from cause
            raise loss from error  # which shows where the body was


def raise_sole_loss(
    group: BaseExceptionGroup[BaseException],
    owners: set[str],
    verdict: LockLostError | None,
    restate: Callable[[LockLostError], LockError],
) -> None:
    """If task groups have wrapped nothing but the loss of a hold with these `owners`, raise that in their place."""
    leaves = [leaf for leaf in _leaves(group) if not isinstance(leaf, asyncio.CancelledError)]
    losses = [leaf for leaf in leaves if isinstance(leaf, LockLostError) and leaf.owner in owners]
    if len(losses) < len(leaves):
        return
    if unknown := [loss for loss in losses if isinstance(loss, LockOutcomeUnknownError)]:  # it says the most
        raise unknown[0] from unknown[0].__cause__
    if losses:
        raise (error := restate(losses[0])) from error.__cause__
    if verdict is not None:
        raise restate(verdict) from group


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
