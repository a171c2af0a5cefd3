"""A thread's handle on one entry into a lock."""

import asyncio
import contextlib
import sys
from math import inf
from types import TracebackType
from typing import Never, Self

from .._api import hold
from .._base.keywords import only_wait, refuses_others
from .._base.options import Duration, check_wait
from .._core.owner import Owner
from .._features.handover import undo_detach
from ._block import Block, WatchedExit, block_for
from ._bridge import carried_out, run
from ._owner import calling_owner
from ._transaction import Transaction


class Hold(hold.HoldFacts):
    """One entry into a blocking lock. Any thread may use it. Locks make these; there is no need to construct one."""

    __slots__ = ()

    @property
    def _on_engine(self) -> hold.Hold:
        return hold.Hold(self._state, self._client)

    @refuses_others
    def wait_lost(self, wait: Duration | None = None, **misnamed: Never) -> bool:
        """Whether the hold is lost within `wait`. A release is no loss."""
        if misnamed:
            raise only_wait(self, "wait_lost", misnamed)
        run(self._wait_lost, check_wait(wait))
        return self.lost

    def extend(self, lease: Duration | None = None) -> None:
        """Make the time left at least `lease` (by default the lock's), within `max_hold`.

        Raises LockLostError, LockNotHeldError or LockUnavailableError.
        """
        run(self._on_engine.extend, lease)

    def transaction(self) -> Transaction:
        """`with hold.transaction() as tx:` applies the block's commands only if the hold is still ours.

        Raises TypeError unless this is a hold of a mutex or a write lock.
        """
        return Transaction(self._on_engine.transaction())  # type: ignore[abstract]  # its mixin declares more than it uses

    def detach(self, lease: Duration | None = None) -> str:
        """Give the hold up without freeing the name, and return a token with which `lock.adopt()` takes it over.

        Its time left becomes at least `lease` (by default the lock's), within `max_hold`, and renewal stops. If this
        raises, the hold is still the caller's: RuntimeError if it is re-entered, TypeError on a multilock or Redlock.
        """
        return run(self._on_engine.detach, lease, undo=lambda _: undo_detach(self._state))

    def downgrade(self) -> None:
        """Turn a write hold into a read hold, with the same fence. It counts as one from the call on.

        Raises RuntimeError during a transaction or with a nested write, and TypeError on any other kind of hold.
        """
        run(self._on_engine.downgrade)

    @carried_out
    def release(self) -> None:
        """End the hold. Raises LockLostError if it was lost, LockNotHeldError the second time."""
        run(self._on_engine.release)

    def __enter__(self) -> Self:
        try:
            block = block_for(self, sys._getframe(1))
            run(self._enter, calling_owner(), block, undo=lambda _: self._drop())
        except BaseException:
            run(self._drop_unless_entered)  # after `with lock.acquire():` nobody else could release it
            raise
        return self

    @WatchedExit
    @carried_out
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run(self._state.exit_block, error)

    async def _enter(self, owner: Owner, block: Block) -> None:
        await self._state.enter_block(owner, block)
        block.if_skipped(self._state.end_skipped_block)

    async def _drop_unless_entered(self) -> None:
        if self._state.scope is None:
            await self._drop()

    async def _drop(self) -> None:
        self._state.scope = None
        await self._state.release(quietly=True)

    async def _wait_lost(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if seconds == inf else seconds):
                await self._on_engine.wait_lost()
