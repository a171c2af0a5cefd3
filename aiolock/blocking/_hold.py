"""A thread's handle on one entry into a lock."""

import asyncio
import contextlib
import sys
from math import inf
from types import TracebackType
from typing import Self

from .._api import hold, seam
from .._base.options import Duration, check_wait
from .._core.owner import Owner
from ._block import Block, WatchedExit, block_for
from ._bridge import carried_out, run
from ._owner import calling_owner
from ._transaction import Transaction


class Hold(hold.HoldFacts):
    """One entry into a blocking lock. Any thread may use it. Locks make these; there is no need to construct one."""

    __slots__ = ("_twin",)

    def __init__(self, twin: hold.Hold) -> None:
        super().__init__(seam.entry_of(twin))
        self._twin = twin

    def wait_lost(self, wait: Duration | None = None) -> bool:
        """Whether the hold is lost within `wait`. A release is no loss."""
        run(self._wait_lost, check_wait(wait))
        return self.lost

    def extend(self, lease: Duration | None = None) -> None:
        """Make the time left at least `lease` (by default the lock's), within `max_hold`.

        Raises LockLostError, LockNotHeldError or LockUnavailableError.
        """
        run(self._twin.extend, lease)

    def transaction(self) -> Transaction:
        """`with hold.transaction() as tx:` applies the block's commands only if the hold is still ours.

        Raises TypeError unless this is a hold of a mutex or a write lock.
        """
        return Transaction(self._twin.transaction())  # type: ignore[abstract]  # its mixin declares more than it uses

    def detach(self, lease: Duration | None = None) -> str:
        """Give the hold up without freeing the name, and return a token with which `lock.adopt()` takes it over.

        Its time left becomes at least `lease` (by default the lock's), within `max_hold`, and renewal stops. If this
        raises, the hold is still the caller's: RuntimeError if it is re-entered, TypeError on a multilock or Redlock.
        """
        return run(self._twin.detach, lease, undo=lambda _: self._entry.resume())

    def downgrade(self) -> None:
        """Turn a write hold into a read hold, with the same fence. It counts as one from the call on.

        Raises RuntimeError during a transaction or with a nested write, and TypeError on any other kind of hold.
        """
        run(self._twin.downgrade)

    @carried_out
    def release(self) -> None:
        """End the hold. Raises LockLostError if it was lost, LockNotHeldError the second time."""
        run(self._twin.release)

    def __enter__(self) -> Self:
        try:
            block = block_for(self, sys._getframe(1))
            run(self._enter, calling_owner(), block, undo=lambda _: self._entry.drop())
        except BaseException:
            run(self._drop_unless_entered)  # after `with lock.acquire():` nobody else could release it
            raise
        return self

    @WatchedExit
    @carried_out
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._entry.close_scope, error)

    async def _enter(self, owner: Owner, block: Block) -> None:
        await self._entry.enter_block(owner, block)
        block.if_skipped(self._entry.deserted)

    async def _drop_unless_entered(self) -> None:
        if self._entry.scope is None:
            await self._entry.drop()

    async def _wait_lost(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == inf else seconds):
                await self._twin.wait_lost()
