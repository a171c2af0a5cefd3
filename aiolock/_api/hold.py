"""The user's handle on one entry into a lock."""

from collections.abc import Callable
from types import TracebackType
from typing import Protocol, Self, TypeVar, TypeVarTuple

from .._base import clock
from .._base.options import Duration, check_lease
from .._core.cleanup import GRACE
from .._core.entry import Entry
from .._core.owner import current_owner
from .._core.scope import TaskScope
from .._net.libraries import Client
from .._store.claim import ServerClaim
from . import handover
from .transaction import Transaction, require_exclusive

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Origin(Protocol):
    """What a hold asks of the lock that made it."""

    def __call__(self, entry: Entry, purpose: str) -> tuple[ServerClaim, Client]:
        """The hold's one claim, and the lock's client. Raises TypeError where there are several."""


class HoldFacts:
    """What a hold can say without asking Redis, in any thread."""

    __slots__ = ("__weakref__", "_entry")

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    @property
    def name(self) -> str:
        """The Redis key. On a multilock, the first in sorted order."""
        return self._entry.name

    @property
    def owner(self) -> str:
        """An opaque string, unique to the grant; `info()` shows it and `force_release()` takes it."""
        return self._entry.keepers[0].claim.owner

    @property
    def fence(self) -> int:
        """Greater than the fence of every earlier grant of this name."""
        return self._entry.keepers[0].fence

    @property
    def fences(self) -> dict[str, int]:
        """The fence of each name. On a multilock, `name` and `fence` are those of the first in sorted order."""
        return {keeper.claim.name: keeper.fence for keeper in self._entry.keepers}

    @property
    def lost(self) -> bool:
        """Whether the hold ended before its release. A loss is final."""
        return self._entry.tell_of_loss() is not None

    @property
    def remaining(self) -> float:
        """Seconds for which the hold is safe if no further renewal succeeds."""
        return self._entry.remaining()

    def check(self) -> None:
        """Raise LockLostError unless the hold still protects the caller. No I/O; any thread may call it."""
        self._entry.check()

    def __repr__(self) -> str:
        lost = self._entry.lost_error()
        state = "lost" if lost else "released" if self._entry.released else f"{self.remaining:.1f} s left"
        return f"<Hold {self.name!r} fence={self.fence} {state}>"


class Hold(HoldFacts):
    """One entry into a lock. Locks make these; there is no need to construct one.

    `async with hold:` makes the task its owner, interrupts that on a loss, and releases at the end.
    """

    __slots__ = ("_origin",)

    def __init__(self, entry: Entry, origin: Origin) -> None:
        self._entry = entry
        self._origin = origin

    async def wait_lost(self) -> None:
        """Return when the hold is lost. A release is no loss: cancel this when the work is done."""
        await self._entry.wait_lost()

    async def extend(self, lease: Duration | None = None) -> None:
        """Make the time left at least `lease` (by default the lock's), within `max_hold`.

        Raises LockLostError, LockNotHeldError or LockUnavailableError.
        """
        ttl = None if lease is None else check_lease(lease)
        self._entry.require_unreleased()
        await self._entry.refresh(self._entry.keepers, ttl, clock.now() + GRACE)

    def transaction(self) -> Transaction:
        """`async with hold.transaction() as tx:` applies the block's commands only if the hold is still ours.

        Raises TypeError unless this is a hold of a mutex or a write lock.
        """
        claim, client = self._origin(self._entry, "has no transaction")
        require_exclusive(claim)
        return Transaction(self._entry, claim, client)  # type: ignore[abstract]  # its mixin declares more than it uses

    async def detach(self, lease: Duration | None = None) -> str:
        """Give the hold up without freeing the name, and return a token with which `lock.adopt()` takes it over.

        Its time left becomes at least `lease` (by default the lock's), within `max_hold`, and renewal stops. If this
        raises, the hold is still the caller's: RuntimeError if it is re-entered, TypeError on a multilock or Redlock.
        """
        ttl = None if lease is None else check_lease(lease)
        return await handover.detach(self._entry, self._origin(self._entry, "can't be detached")[0], ttl)

    async def downgrade(self) -> None:
        """Turn a write hold into a read hold, with the same fence. It counts as one from the call on.

        Raises RuntimeError during a transaction or with a nested write, and TypeError on any other kind of hold.
        """
        await handover.downgrade(self._entry, self._origin(self._entry, "can't be downgraded")[0])

    async def run_in_thread(self, function: Callable[[*Arguments], T], /, *arguments: *Arguments) -> T:
        """Call `function` in a worker thread. A cancellation, a loss, `release()` and `detach()` wait for it.

        Once a cancellation waits, `check()` raises in that thread, so that it can stop early.
        """
        return await self._entry.run_errand(lambda: function(*arguments))

    async def release(self) -> None:
        """End the hold, from any task. Raises LockLostError if it was lost, LockNotHeldError the second time."""
        await self._entry.release()

    async def __aenter__(self) -> Self:
        await self._entry.enter_block(current_owner(), TaskScope(None))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._entry.close_scope(error)
