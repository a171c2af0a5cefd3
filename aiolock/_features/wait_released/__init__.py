"""Waiting for a name's holders to leave, without queueing for it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from math import inf

from ..._base import clock
from ..._base.errors import LockConflictError, LockError, unavailable
from ..._base.info import Holder, LockInfo
from ..._core.cleanup import LONG_REPLY_TIME
from ..._core.runtime import Runtime
from ..._core.wait import reply_due
from ..._core.waiters import Waiter
from ..._net.link import Reply
from ..._net.pacing import within
from ..._net.request import Request
from ..._store.keys import keys_of
from ..._store.session import Session
from ..._store.wakeups import wakeups_of

Read = Callable[[str], Awaitable[LockInfo | None]]

LOOK_EVERY = 0.8  # covers the ends that no message announces
READ_GAP = 0.05  # between reads for newcomers, so that a stampede shares a few
FEW = 24  # holders, which are cheap to read
_UNKNOWN = Holder()  # its key has vanished, and it has yet to say who it is


async def wait_released(
    runtime: Runtime, sessions: Sequence[Session], names: Sequence[str], read: Read, wait: float
) -> bool:
    until, parties = clock.now() + wait, {}
    with contextlib.ExitStack() as stack:
        for name in names:
            watcher = ReleaseWatcher.of(runtime, sessions, name, read)
            parties[name] = watcher.join()
            stack.callback(watcher.leave, parties[name])
        for name, party in parties.items():
            now = clock.now()
            try:
                await within(min(reply_due(now, until) - now, LONG_REPLY_TIME), party.seen.wait())
            except TimeoutError:
                raise unavailable(name, TimeoutError("no answer in time")) from None
        return all([await party.wait(until) for party in parties.values()])


def _is_adopted(holder: Holder) -> bool:
    """Whether its fence is of a later millisecond than its grant, as adopting sees to."""
    granted = holder.acquired_at
    return granted is not None and (holder.fence or 0) // 1000 > round(granted.timestamp() * 1000)


class Party:
    """The callers that share one first read, and so wait for the same holders."""

    def __init__(self) -> None:
        self.size = 0
        self.holders: list[Holder] = []
        self.trouble: Exception | None = None  # of the latest read
        self.seen, self.over = asyncio.Event(), asyncio.Event()

    def hear(self, answer: LockInfo | Exception | None) -> None:
        first = not self.seen.is_set()
        self.seen.set()
        # A key that has become something else has no holder of ours.
        ignored = isinstance(answer, LockConflictError) and not first
        self.trouble = failed = answer if isinstance(answer, Exception) and not ignored else None
        there = answer.holders if isinstance(answer, LockInfo) else ()
        if not failed and (first or self.holders == [_UNKNOWN]):
            self.holders = list(there)
        elif not failed and there != (_UNKNOWN,):
            # Adoption changes the owner, and keeps the time of the grant. So does putting the hold back.
            owners, grants = {each.owner for each in there}, {each.acquired_at for each in there}
            adopted = {each.acquired_at for each in there if _is_adopted(each)}
            self.holders = [
                each
                for each in self.holders
                if each.owner in owners or each.acquired_at in (grants if _is_adopted(each) else adopted)
            ]
        if not self.holders or (failed and not isinstance(answer, LockError)):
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


class _Probe(Request[Reply]):
    """A run of probe.lua."""

    def read(self, reply: Reply) -> Reply:
        return reply


class ReleaseWatcher(Waiter):
    """Reads one name for all of a loop's parties: when one arrives, when a holder leaves, and now and then."""

    @classmethod
    def of(cls, runtime: Runtime, sessions: Sequence[Session], name: str, read: Read) -> "ReleaseWatcher":
        waiters = runtime.waiters.get(((*sessions, cls), name))
        return waiters.by_id[""] if waiters else cls(runtime, sessions, name, read)  # type: ignore[return-value]

    def __init__(self, runtime: Runtime, sessions: Sequence[Session], name: str, read: Read) -> None:
        super().__init__("")
        self._runtime, self._sessions, self._name, self._read = runtime, sessions, name, read
        self._key = (*sessions, type(self)), name  # none that waiters for the lock use
        self._parties: list[Party] = []
        self._next: Party | None = None  # those who called after the latest read was sent
        self._awaited: list[bytes] = []  # owners that every party waits for, if those are many
        self._read_at = -inf
        self._waiters = runtime.waiters_for(self._key)
        self._waiters.join(self)
        self._waiters.on_close.append(self._close)  # so that it ends with them, even if the loop ends first
        self._start()

    def join(self) -> Party:
        """The caller must `leave` it."""
        if self._next is None:
            self._next = Party()
            self._waiters.look_in(self._read_at + READ_GAP - clock.now())
        self._next.size += 1
        return self._next

    def leave(self, party: Party) -> None:
        party.size -= 1
        self._parties = [each for each in self._parties if each.size]
        if not (self._parties or (self._next and self._next.size)) and self._is_open():
            self._runtime.close_waiters(self._key)

    def _is_open(self) -> bool:
        return self._runtime.waiters.get(self._key) is self._waiters

    def _close(self) -> None:
        self._task.remove_done_callback(self._restart)
        self._task.cancel()

    def _start(self) -> None:
        self._task = self._runtime.background.spawn(self._run(), "release watcher")
        self._task.add_done_callback(self._restart)

    def _restart(self, task: asyncio.Task[None]) -> None:
        """A program that cancels every task may still wait for a release as it cleans up."""
        if task.cancelled() and self._is_open():
            self._start()
            self.wake()

    async def _run(self) -> None:
        while True:
            await self.sleep(inf)
            self._waiters.asks(self)
            if await self._one_still_holds() or await self._read_for_all():
                for session in self._sessions:
                    keys = keys_of(self._name.encode(session.encoding))
                    wakeups = wakeups_of(self._waiters, session.subscriber)
                    wakeups.essential = False  # it looks often enough by itself
                    wakeups.listen(session.topology.locate(keys.lock), keys.queue + b":left")
                self._waiters.stay(self, 0, LOOK_EVERY, listening=True)

    async def _read_for_all(self) -> bool:
        """Returns whether anybody still waits."""
        if self._next is not None:
            self._parties.append(self._next)
        self._next, self._read_at, parties = None, clock.now(), list(self._parties)
        answer: LockInfo | Exception | None
        try:
            answer = await self._read(self._name)
            if answer is not None and [each.owner for each in answer.holders] == [None]:
                answer = await self._with_string_named(answer)
        except Exception as error:
            answer = error
        for party in parties:
            if not party.over.is_set():
                party.hear(answer)
        waiting = [party for party in parties if not party.over.is_set()]
        # Whoever has been there since the oldest party came is waited for by the later ones too.
        many = waiting and waiting[0].trouble is None and isinstance(answer, LockInfo) and len(answer.holders) > FEW
        self._awaited = [each.owner.encode() for each in waiting[0].holders if each.owner] if many else []
        return bool(waiting)

    async def _one_still_holds(self) -> bool:
        """Without reading them all, so that a release costs no more for more holders."""
        while self._awaited and self._next is None:
            match await self._probe(self._sessions[0], *self._awaited[: -FEW - 1 : -1]):
                case [b"holder", position]:
                    del self._awaited[len(self._awaited) - position + 1 :]
                    return self._next is None
                case [b"neither"]:
                    del self._awaited[-FEW:]
                case _:
                    break
        return False

    async def _with_string_named(self, info: LockInfo) -> LockInfo:
        """Its value stands for an owner. Where no value has a majority of the servers, any may be the holder."""
        size, majority = len(self._sessions), len(self._sessions) // 2 + 1
        replies = await _replies_of(majority, [self._probe(session) for session in self._sessions])
        values = [reply[1].hex() for reply in replies if reply[0] == b"string"]
        if not values or len(values) + size - len(replies) < majority:
            return info
        votes = Counter(values)
        owners = [value for value in votes if votes[value] >= majority] or votes
        return replace(info, holders=tuple(replace(info.holders[0], owner=each) for each in owners))

    def _probe(self, session: Session, *owners: bytes) -> asyncio.Future[Reply]:
        script, keys = session.script("probe", __package__), (self._name.encode(session.encoding),)
        return session.submit(_Probe(session.router, self._name, script, keys, owners, clock.now() + LONG_REPLY_TIME))


async def _replies_of(enough: int, probes: list[asyncio.Future[Reply]]) -> list[Reply]:
    """Those that come by a moment after `enough` have, so that nobody waits for a dead server."""
    while True:
        results = [each.result() for each in probes if each.done()]
        errors = [each for each in results if isinstance(each, LockError)]
        if len(probes) - len(errors) < enough:
            raise errors[0]
        if len(results) - len(errors) >= enough:
            break
        await asyncio.wait([each for each in probes if not each.done()], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait(probes, timeout=READ_GAP)
    return [each.result() for each in probes if each.done() and not isinstance(each.result(), LockError)]
