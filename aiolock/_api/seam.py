"""How aiolock.blocking drives a lock for an owner of its own. Nothing else uses the faces' private names."""
# ruff: noqa: SLF001

from collections.abc import Callable
from math import inf
from types import FrameType
from typing import TypeVar

from .._base import clock
from .._base.background import Call
from .._base.options import Default, Duration, check_text
from .._core.claim import Busy
from .._core.cleanup import GRACE, finish
from .._core.entry import Entry
from .._core.owner import Owner
from .._core.scope import Scope
from .base import AsyncBaseLock, time_out
from .hold import Hold, HoldFacts
from .transaction import Transaction, _Block

T = TypeVar("T")


def entry_of(hold: HoldFacts) -> Entry:
    return hold._entry


def wait_of(lock: AsyncBaseLock, wait: Duration | Default | None) -> float:
    return lock._options.wait_for(wait)


def acquire(
    lock: AsyncBaseLock, owner: Owner, wait: float, if_busy: Callable[[Busy, float], T], block: Scope | None
) -> Call[Hold | T]:
    return lock._acquire(owner, wait, if_busy, block)


def adopt(lock: AsyncBaseLock, owner: Owner, token: str) -> Call[Hold]:
    return lock._acquire(owner, inf, time_out, None, check_text("token", token))


async def take_back(hold: HoldFacts | None) -> None:
    """Undo an acquire or adoption that its caller never heard of. Unlike a release, this leaves no min_hold."""
    if hold is not None:
        entry, limit = hold._entry, clock.now() + GRACE
        granted = [keeper.claim for keeper in entry.keepers if keeper.entries == [entry]]  # the others were re-entered
        entry.scope = None
        if replies := [*entry.leave(keep_name=True), *filter(None, (claim.withdraw(limit) for claim in granted))]:
            await finish(replies)


def release(lock: AsyncBaseLock, owner: Owner) -> Call[None]:
    return lock._release(owner)


def owned(lock: AsyncBaseLock, owner: Owner) -> Call[bool]:
    return lock._owned(owner, lock._name)


def discard(transaction: Transaction) -> None:
    """End its block without a commit, unless that has ended."""
    if transaction._block is _Block.INSIDE:
        transaction._block = _Block.AFTER
        transaction._claim.transactions -= 1


def leave_block(lock: AsyncBaseLock, owner: Owner, frame: FrameType, error: BaseException | None) -> Call[None]:
    return lock._ledger.take_ending(frame, owner.runner).close_scope(error)
