"""The body of a `with` or an `async with`, its interruption, and what comes out of it."""

import asyncio
from collections.abc import Iterator
from types import FrameType

from anyio.lowlevel import checkpoint_if_cancelled

from .._base.errors import LockLostError, LockOutcomeUnknownError
from .wait_for import work_awaited_by


class BlockScope:
    """A body that can't be interrupted."""

    def __init__(self, frame: FrameType | None) -> None:
        self.frame = frame  # where the block is written, which tells apart the blocks on one lock object

    def skipped(self) -> bool:
        """Whether the block has been left without a word to us."""
        return False

    def encloses_caller(self) -> bool:
        """Whether its owner's present call comes from the body."""
        return True

    def interrupt(self, why: str) -> None: ...

    def close(self) -> bool:
        """The body has ended. Returns whether we cancelled it, and nobody else did."""
        self.frame = None
        return False


class TaskScope(BlockScope):
    """Cancels one body at most once, and takes that cancellation back."""

    def __init__(self, frame: FrameType | None, task: object) -> None:
        """The body is about to start in `task`."""
        assert isinstance(task, asyncio.Task)
        self.frame = frame
        self._task = task
        self._cancelling = task.cancelling()
        self._cancelled = self._closed = False

    def interrupt(self, why: str) -> None:
        if not (self._cancelled or self._closed):
            if work := work_awaited_by(self._task):
                work.get_loop().call_soon(self._repeat_if_dropped, work, why)  # first, to run just before the task does
            self._cancelled = self._task.cancel(why)

    def close(self) -> bool:
        self.frame, self._closed = None, True
        return self._cancelled and self._task.uncancel() <= self._cancelling and self._task is asyncio.current_task()

    def _repeat_if_dropped(self, work: asyncio.Future[object], why: str) -> None:
        if work.done() and not work.cancelled() and self._cancelled and not self._closed:
            self._cancelled = False
            self._task.uncancel()
            work.get_loop().call_soon(self.interrupt, why)


async def raise_if_only_loss(
    error: BaseException, loss: LockLostError | None, owner_ids: set[str], interrupted: bool
) -> None:
    """Raise a hold's loss in place of `error`, if that is our interruption, or a group of nothing else."""
    if not isinstance(error, asyncio.CancelledError | BaseExceptionGroup):
        return
    leaves = [leaf for leaf in _leaves(error) if not (interrupted and isinstance(leaf, asyncio.CancelledError))]
    losses = [leaf for leaf in leaves if isinstance(leaf, LockLostError) and leaf.owner in owner_ids]
    if len(losses) < len(leaves):
        return
    if losses:
        unknown = (each for each in (*losses, loss) if isinstance(each, LockOutcomeUnknownError))  # it says the most
        raise (chosen := next(unknown, losses[0])) from chosen.__cause__
    if loss is not None:
        await checkpoint_if_cancelled()  # an anyio scope that was cancelled at the same moment comes first
        displaced = error.__context__  # what the body was raising when it was interrupted
        if cause := loss.__cause__ or (displaced if isinstance(displaced, Exception) else None):
            raise loss.with_traceback(error.__traceback__) from cause
        raise loss from error  # which shows where the body was


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
