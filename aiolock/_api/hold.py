"""The user's handle on one entry into a lock."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import TracebackType
from typing import ParamSpec, Self, TypeVar

from .._base import clock
from .._base.modes import WRITE
from .._base.options import Duration, check_lease
from .._core.cleanup import REPLY_TIME
from .._core.hold import HoldState
from .._core.owner import current_owner
from .._core.scope import TaskScope
from .._features import downgrade, handover
from .._features.run_in_thread import check_thread, run_in_thread
from .._features.transaction import Transaction, is_under_way
from .._net.libraries import Client
from .._store.claim import ServerClaim

T = TypeVar("T")
P = ParamSpec("P")


def one_server(thing: T | None, purpose: str) -> T:
    if thing is None:
        raise TypeError(f"a multilock or a Redlock {purpose}: no one server knows that it is held")
    return thing


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class HoldFacts:
    """What a hold can say without asking Redis, in any thread."""

    _state: HoldState
    _client: Client | None  # if it has one name on one server

    @property
    def name(self) -> str:
        """The Redis key. On a multilock, the first in sorted order."""
        return self._state.name

    @property
    def owner(self) -> str:
        """An opaque string, unique to the grant; `info()` shows it and `force_release()` takes it."""
        return self._state.grants[0].claim.owner_id

    @property
    def fence(self) -> int:
        """Greater than the fence of every earlier grant of this name."""
        return self._state.grants[0].fence

    @property
    def fences(self) -> dict[str, int]:
        """The fence of each name. On a multilock, `name` and `fence` are those of the first in sorted order."""
        return {grant.claim.name: grant.fence for grant in self._state.grants}

    @property
    def lost(self) -> bool:
        """Whether the hold ended before its release. A loss is final."""
        return self._state.tell_of_loss() is not None

    @property
    def remaining(self) -> float:
        """Seconds for which the hold is safe if no further renewal succeeds."""
        return self._state.remaining()

    def check(self) -> None:
        """Raise LockLostError unless the hold still protects the caller. No I/O; any thread may call it."""
        self._state.check()
        check_thread(self._state)

    def __repr__(self) -> str:
        lost = self._state.lost_error()
        state = "lost" if lost else "released" if self._state.ended else f"{self.remaining:.1f} s left"
        return f"<Hold {self.name!r} fence={self.fence} {state}>"


class Hold(HoldFacts):
    """One entry into a lock. Locks make these; there is no need to construct one.

    `async with hold:` makes the task its owner, interrupts that on a loss, and releases at the end.
    """

    __slots__ = ()

    async def wait_lost(self) -> None:
        """Return when the hold is lost. A release is no loss: cancel this when the work is done."""
        await self._state.wait_lost()

    async def extend(self, lease: Duration | None = None) -> None:
        """Make the time left at least `lease` (by default the lock's), within `max_hold`.

        Raises LockLostError, LockNotHeldError or LockUnavailableError. It never revives a lost hold.
        """
        ttl = None if lease is None else check_lease(lease)
        self._state.require_open()
        await self._state.refresh(self._state.grants, ttl, clock.now() + REPLY_TIME)

    def transaction(self) -> Transaction:
        """`async with hold.transaction() as tx:` applies the block's commands only if the hold is still ours.

        Raises TypeError unless this is a hold of a mutex or a write lock.
        """
        client = one_server(self._client, "has no transaction")
        return Transaction(self._state, self._claim("has no transaction"), client)  # type: ignore[abstract]

    async def detach(self, lease: Duration | None = None) -> str:
        """Give the hold up without freeing the name, and return a token with which `lock.adopt()` takes it over.

        Its time left becomes at least `lease` (by default the lock's), within `max_hold`, and renewal stops. If this
        raises, the hold is still the caller's: RuntimeError if it is re-entered, TypeError on a multilock or Redlock.
        """
        ttl = None if lease is None else check_lease(lease)
        claim = self._claim("can't be detached")
        return await handover.detach(self._state, claim, ttl, partial(downgrade.settle_mode, self._state, claim))

    async def downgrade(self) -> None:
        """Turn a write hold into a read hold, with the same fence. It counts as one from the call on.

        Raises RuntimeError during a transaction or with a nested write, and TypeError on any other kind of hold.

        The readers at the head of the queue enter. If the call is cancelled or meets an outage, it completes in the
        background, and a second call is harmless.
        """
        claim = self._claim("can't be downgraded")
        if self._state.mode == WRITE and is_under_way(claim):
            raise RuntimeError(f"lock {self.name!r} can't be downgraded during a transaction")
        await downgrade.downgrade(self._state, claim)

    async def run_in_thread(self, function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """Call `function` in a worker thread. A cancellation, a loss, `release()` and `detach()` wait for it.

        Once a cancellation waits, `check()` raises in that thread, so that it can stop early. The lease is renewed
        meanwhile. A call that is still queued for a thread is called off, and never runs.
        """
        return await run_in_thread(self._state, lambda: function(*arguments, **keywords))

    async def release(self) -> None:
        """End the hold, from any task. Raises LockLostError if it was lost, LockNotHeldError the second time."""
        self._state.require_open()
        await self._state.release()

    async def __aenter__(self) -> Self:
        owner = current_owner()
        await self._state.enter_block(owner, TaskScope(None, owner.runner))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._state.exit_block(error)

    def _claim(self, purpose: str) -> ServerClaim:
        claim = self._state.grants[0].claim  # a plain lock may have re-entered a Redlock on one server
        return one_server(claim if self._client is not None and isinstance(claim, ServerClaim) else None, purpose)
