"""Waiting for a name's holders to leave, without queueing for it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from math import inf

from .._base import clock
from .._base.errors import LockError, LockUnavailableError
from .._base.info import Holder, LockInfo
from .claim import Key
from .line import Line, Waiter
from .runtime import Runtime

LOOK_EVERY = 0.8  # covers the ends that no message announces
READ_GAP = 0.05  # between reads for newcomers, so that a stampede shares a few


def _is_adopted(holder: Holder) -> bool:
    """Whether its fence is of a later millisecond than its grant, as lua/adopt.lua sees to."""
    granted = holder.acquired_at
    return granted is not None and (holder.fence or 0) // 1000 > round(granted.timestamp() * 1000)


class Party:
    """The callers that share one first read, and so wait for the same holders."""

    def __init__(self) -> None:
        self.size = 0
        self.holders: list[Holder] = []
        self.trouble: LockError | None = None  # of the latest read
        self.seen, self.over = asyncio.Event(), asyncio.Event()

    def hear(self, answer: LockInfo | LockError | None) -> None:
        first = not self.seen.is_set()
        self.seen.set()
        self.trouble = (
            answer if isinstance(answer, LockUnavailableError) or (first and isinstance(answer, LockError)) else None
        )
        if self.trouble is None:
            there = answer.holders if isinstance(answer, LockInfo) else ()
            # Adoption changes the owner, and keeps the time of the grant. So does putting the hold back.
            owners, grants = {each.owner for each in there}, {each.acquired_at for each in there}
            adopted = {each.acquired_at for each in there if _is_adopted(each)}
            self.holders = [
                each
                for each in (there if first else self.holders)
                if each.owner in owners or each.acquired_at in (grants if _is_adopted(each) else adopted)
            ]
        if not self.holders:
            self.over.set()

    async def wait(self, until: float) -> bool:
        """Call it once the party has `seen` its first read."""
        while not self.over.is_set() and (left := until - clock.now()) > 0:  # the loop's timers can fire early
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if left == inf else left):
                    await self.over.wait()
        if self.trouble is not None:
            raise self.trouble.with_traceback(None)
        return self.over.is_set()


class Vigil(Waiter):
    """Reads one name for all of a loop's parties: when one arrives, when a holder leaves, and now and then."""

    def __init__(
        self, runtime: Runtime, key: Key, read: Callable[[], Awaitable[LockInfo | None]], listen: Callable[[Line], None]
    ) -> None:
        super().__init__("vigil")
        self._runtime, self._key, self._read, self._listen = runtime, key, read, listen
        self._parties: list[Party] = []
        self._next: Party | None = None  # those who called after the latest read was sent
        self._read_at = -inf
        self._line = runtime.line(key)
        self._line.join(self)
        self._line.feeds[self] = self  # so that it ends with the line, even if the loop ends first
        self._start()

    def join(self) -> Party:
        """The caller must `leave` it."""
        if self._next is None:
            self._next = Party()
            self._line.look_in(self._read_at + READ_GAP - clock.now())
        self._next.size += 1
        return self._next

    def leave(self, party: Party) -> None:
        party.size -= 1
        self._parties = [each for each in self._parties if each.size]
        if not (self._parties or (self._next and self._next.size)) and self._runtime.lines.get(self._key) is self._line:
            self._runtime.close_line(self._key)

    def close(self) -> None:
        self._task.remove_done_callback(self._restart)
        self._task.cancel()

    def _start(self) -> None:
        self._task = self._runtime.background.spawn(self._run(), "vigil")
        self._task.add_done_callback(self._restart)

    def _restart(self, task: asyncio.Task[None]) -> None:
        """A program that cancels every task may still wait for a release as it cleans up."""
        if task.cancelled() and self._runtime.lines.get(self._key) is self._line:
            self._start()
            self.wake()

    async def _run(self) -> None:
        while True:
            await self.sleep(inf)
            if self._next is not None:
                self._parties.append(self._next)
            self._next, self._read_at, parties = None, clock.now(), list(self._parties)
            self._line.asks(self)
            answer: LockInfo | LockError | None
            try:
                answer = await self._read()
            except LockError as error:
                answer = error
            for party in parties:
                if not party.over.is_set():
                    party.hear(answer)
            if not all(party.over.is_set() for party in parties):
                if not isinstance(answer, LockError):
                    self._listen(self._line)
                self._line.stay(self, 0, LOOK_EVERY, listening=True)  # its looks are frequent enough without


def vigil_for(
    runtime: Runtime, key: Key, read: Callable[[], Awaitable[LockInfo | None]], listen: Callable[[Line], None]
) -> Vigil:
    """`key` must be none that waiters for a lock use."""
    waiter = runtime.lines[key].waiters["vigil"] if key in runtime.lines else None
    return waiter if isinstance(waiter, Vigil) else Vigil(runtime, key, read, listen)
