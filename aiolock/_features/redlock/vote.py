"""The answers of independent servers to one question."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from ..._base.errors import LockConflictError, LockError, unavailable

A = TypeVar("A")
T = TypeVar("T")

STRAGGLERS = 0.02  # how long a vote that is not unanimous waits for the other servers


class Tally(Generic[A]):
    """The arithmetic of a majority of `size` servers. Those that fail, or were not asked, count for neither side."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.majority = size // 2 + 1
        self.ayes: list[A] = []
        self.noes: list[A] = []
        self.errors: list[LockError] = []

    @property
    def carried(self) -> bool:
        return len(self.ayes) >= self.majority

    @property
    def defeated(self) -> bool:
        """Whether so many said no that the rest can't be a majority."""
        return len(self.noes) > self.size - self.majority

    @property
    def quorate(self) -> bool:
        return len(self.ayes) + len(self.noes) >= self.majority

    @property
    def telling(self) -> bool:
        """Whether enough servers answered for the result to be an answer, and not an outage."""
        return self.quorate or self.defeated

    @property
    def final(self) -> bool:
        """Whether more answers could add nothing."""
        return self.carried or len(self.noes) >= self.majority or len(self.errors) > self.size - self.majority

    def error(self, name: str) -> LockError:
        """Why there is no majority either way."""
        for error in self.errors:
            if isinstance(error, LockConflictError):
                return error
        cause = self.errors[0].__cause__ if self.errors else None
        trouble = ConnectionError(f"no majority of the {self.size} servers ({cause or 'no answer'})")
        trouble.__cause__ = cause
        return unavailable(name, trouble)


class Vote(Generic[A, T]):
    """Sets `result` to `verdict(tally)` once more answers can't change it, so that nobody waits for a dead server.

    With `grace`, servers that are that much later than the majority aren't waited for either.
    """

    def __init__(
        self,
        size: int,
        ballots: Sequence[asyncio.Future[A]],
        in_favour: Callable[[A], bool],
        verdict: Callable[[Tally[A]], T],
        result: asyncio.Future[T],
        grace: float | None,
    ) -> None:
        self._tally = Tally[A](size)
        self._outstanding = len(ballots)
        self._in_favour = in_favour
        self._verdict = verdict
        self._result = result
        self._grace = grace
        self._timer: asyncio.TimerHandle | None = None
        for ballot in ballots:
            ballot.add_done_callback(self._count)

    def _count(self, ballot: asyncio.Future[A]) -> None:
        tally = self._tally
        self._outstanding -= 1
        if self._result.done():
            return
        if not ballot.cancelled():
            answer = ballot.result()
            if isinstance(answer, LockError):
                tally.errors.append(answer)
            else:
                (tally.ayes if self._in_favour(answer) else tally.noes).append(answer)
        # Half of an even number defeats a vote, but the rest show whether one holder has a majority.
        if tally.final or not self._outstanding or (tally.defeated and self._grace is None):
            self._close()
        elif tally.telling and self._grace is not None and self._timer is None:
            self._timer = self._result.get_loop().call_later(self._grace, self._close)

    def _close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if not self._result.done():
            self._result.set_result(self._verdict(self._tally))


def poll(
    size: int, ballots: Sequence[asyncio.Future[A]], in_favour: Callable[[A], bool], grace: float = STRAGGLERS
) -> asyncio.Future[Tally[A]]:
    result: asyncio.Future[Tally[A]] = asyncio.get_running_loop().create_future()
    Vote(size, ballots, in_favour, lambda tally: tally, result, grace)
    return result
