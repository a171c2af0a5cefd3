"""What the core asks of a kind of lock, and the answers that it can get.

Errors are answers too, so that a future that nobody awaits any more ends quietly.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from .._base.errors import LockError, LockUnavailableError
from .._base.info import Holder
from .._base.modes import Mode
from .waiters import LocalWaiters

Key = tuple[tuple[object, ...], str]  # the sessions that a lock lives on, and its name


@dataclass(slots=True)
class Granted:
    """The answer to an attempt that took the name."""

    fence: int
    sent: float
    skipped: bool = False  # Redis had dropped this process's places in the queue


@dataclass(slots=True)
class Busy:
    """The answer to an attempt that did not take the name."""

    name: str
    look_in: float  # seconds until the name may come free with no message
    ticket: int = 0  # the waiter's place: lower is earlier
    skipped: bool = False
    held_by: str | None = None  # in words for people
    holder: Holder | None = None
    refused: bool = False  # too many wait already, so it has no place in the queue
    repeats: int = 0  # if it may be that nobody has the name: how often even a last try is worth repeating


@dataclass(slots=True, order=True)
class Confirmed:
    """Redis had the hold when it ran a request that was `sent` then."""

    sent: float


class Gone(Enum):
    """Redis doesn't have the hold."""

    GONE = auto()


GONE = Gone.GONE
Answer = Granted | Busy | LockError
Confirmation = Confirmed | Gone | LockUnavailableError


class Renewer(Protocol):
    """Whoever has asked for a renewal with others."""

    def renewed_with_others(self, ttl: float, sent: float | None) -> None:
        """`sent` is None unless it worked."""


class Claim(Protocol):
    """One acquisition of one name: how to try, renew and release it. An answer or an error is due at `reply_by`."""

    key: Key
    name: str
    owner_id: str  # what Redis knows the holder by
    mode: Mode

    def attempt(self, ttl: float, last: bool, reply_by: float, urgent: bool = False) -> Awaitable[Answer]:
        """Take the lock. If it is busy, keep a place in the queue, or give it up if `last`."""

    def listen(self, waiters: LocalWaiters) -> bool:
        """After a Busy, have wake-ups sent to `waiters`. False while they can't be relied on."""

    def withdraw(self, reply_by: float) -> Future[Confirmation] | None:
        """Undo whatever the attempts did or may yet do. None if nothing was sent."""

    def renew(self, ttl: float, count: int, reply_by: float) -> Future[Confirmation]:
        """Record the number of entries, and raise the time left to `ttl`."""

    def renew_with_others(self, ttl: float, count: int, renewer: Renewer) -> bool:
        """As `renew`, in one write with others. False if that can't be done now."""

    def watch(self, ask: Callable[[], None]) -> None:
        """Be audible to those who want the name, and call `ask` whenever the grant may be gone."""

    def linger(self, deadline: float, fence: int) -> None:
        """After `watch`: the grant is lost, but nobody may have the name until `release` or `deadline`."""

    def unwatch(self) -> None: ...

    def release(self, reply_by: float) -> Future[Confirmation]:
        """Give up the grant."""
