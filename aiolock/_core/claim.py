"""The seam between the mechanism and a kind of lock."""

from asyncio import Future
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from .._base.errors import LockError, LockUnavailableError
from .._base.info import Holder
from .._base.modes import Mode
from .line import Line

# The sessions that a lock lives on, and its name.
Key = tuple[tuple[object, ...], str]

# When the acknowledged request was sent, None if the hold is gone, or why Redis couldn't say.
# Errors are results, so that a future that nobody awaits any more ends quietly.
Confirmation = float | None | LockUnavailableError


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


class Renewable(Protocol):
    """Whoever hears how a routine renewal went."""

    def renewed(self, sent: float, ttl: float, now: float) -> None: ...

    def renew_alone(self) -> None:
        """It did not simply succeed."""


class Claim(Protocol):
    """One acquisition of one name: how to try, renew and release it.

    `limit` is the time by which an answer, or an error in its place, is due.
    """

    key: Key
    name: str
    owner: str  # the id that Redis knows the holder by
    mode: Mode

    def attempt(
        self, ttl: float, last: bool, limit: float, called: bool = False
    ) -> Awaitable[Granted | Busy | LockError]:
        """Take the lock. If it is busy, keep a place in the queue, or give it up if `last`.

        `called`: its turn has come, so it must not wait behind other attempts.
        """

    def listen(self, line: Line) -> bool:
        """After a Busy, have wake-ups sent to `line`. False while they can't be relied on."""

    def withdraw(self, limit: float) -> Future[Confirmation] | None:
        """Undo whatever the attempts did or may yet do. None if nothing was sent."""

    def renew(self, ttl: float, count: int, limit: float) -> Future[Confirmation]:
        """Record the number of entries, and raise the time left to `ttl`."""

    def renew_with_others(self, ttl: float, count: int, hold: Renewable) -> bool:
        """As `renew`, in one write with the others that are due. False if that can't be done."""

    def watch(self, ask: Callable[[], None]) -> None:
        """Be audible to those who want the name, and call `ask` whenever the grant may be gone."""

    def linger(self, deadline: float, fence: int) -> None:
        """After `watch`: the grant is lost, but nobody may have the name until `release` or `deadline`."""

    def unwatch(self) -> None: ...

    def release(self, limit: float) -> Future[Confirmation]:
        """Give up the grant."""
