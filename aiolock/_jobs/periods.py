"""The record of the last period in which a job succeeded."""

import contextlib
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Protocol

from .. import LockConflictError, LockLostError, LockOutcomeUnknownError, LockUnavailableError
from .arguments import Duration, seconds

_SHORTEST, _LONGEST = 0.001, 100 * 366 * 86400


class _Transaction(Protocol):
    """That of either twin."""

    def set(self, name: str, value: int, *, px: int) -> object: ...


def check_period(period: Duration) -> int:
    """Returns microseconds."""
    if isinstance(period, bool) or not isinstance(period, (int, float, timedelta)):
        raise TypeError(f"period must be seconds or a timedelta, not {type(period).__name__}")
    if not _SHORTEST <= seconds(period) <= _LONGEST:  # NaN fails this too
        raise ValueError(f"period must be from 1 ms to 100 years, not {seconds(period)} seconds")
    return round(seconds(period) * 1e6)


class Period:
    """The present period of one name.

    Its record holds a start, not a number, so that it still means the same once a deploy has changed the length.
    Read it in a transaction too: the client's own GET may go to a replica or a cache, or wait for ever.
    """

    def __init__(self, name: str, length: int) -> None:
        self._name, self._length = name, length
        self._start = _now() // length * length
        # Among the lock's own keys, it is in that slot and under that prefix, and no lock may take it as a name.
        tag = "" if "{" in name or "}" in name else name
        self.key = f"{name}{{{tag}}}:aiolock:period"

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """The job has not begun, so an unanswered read must not say that something may have happened."""
        try:
            yield
        except LockOutcomeUnknownError as cause:
            error = LockUnavailableError(f"Redis is unavailable for lock {self._name!r}: its period could not be read")
            error.name = self._name
            raise error from cause

    @contextlib.contextmanager
    def writing(self, owner: str) -> Iterator[None]:
        """The job has run, so a failed write must not say that nothing happened."""
        try:
            yield
        except LockLostError:
            raise
        except Exception as cause:
            error = LockOutcomeUnknownError(
                f"the job under lock {self._name!r} ran, but its period was not recorded, so it may run again: {cause}"
            )
            error.name, error.owner = self._name, owner
            raise error from cause

    def is_done(self, record: bytes | str | None) -> bool:
        try:
            return record is not None and int(record) >= self._start
        except ValueError:
            error = LockConflictError(f"key {self.key!r} holds something that is not the record of a period")
            error.name = self._name
            raise error from None

    def record(self, transaction: _Transaction) -> None:
        left = self._start + 2 * self._length - _now()
        left = min(max(left, self._length), 2 * self._length)  # after a long run, or a step of the clock
        transaction.set(self.key, self._start, px=-(-left // 1000))


def _now() -> int:
    return round(time.time() * 1e6)
