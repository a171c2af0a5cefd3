"""A mutex whose holds belong to tokens, not to tasks."""

import weakref
from asyncio import Future
from collections.abc import Awaitable
from typing import Any, NamedTuple, TypeVar

from .._base import clock
from .._base.errors import LockUnavailableError
from .._base.modes import MUTEX
from .._base.options import Options
from .._base.telemetry import labels_of, telemetry
from .._core.acquisition import Acquisition
from .._core.claim import Claim, Confirmation, Granted
from .._core.cleanup import GRACE, finish
from .._core.entry import Entry
from .._core.lease import Lease, Loss
from .._core.owner import StandIn
from .._core.runtime import current_runtime
from .._net.libraries import Client
from .._net.selection import check_selections, with_one_connection
from .._net.settings import pool_of
from .._store import tokens
from .._store.inspect import sight
from .._store.session import Session, session_for
from .clients import check_client, check_key_on

T = TypeVar("T")

_LABELS = labels_of(MUTEX.access, None)


class _TokenEntry(Entry):
    """Keeps only a lease that is renewed. Anybody may extend a fixed one, so Redis alone knows when that ends."""

    __slots__ = ()

    def admit(self, claim: Claim, options: Options, granted: Granted) -> bool:
        if options.renew:
            return super().admit(claim, options, granted)
        return Lease(options, granted.sent).loss(clock.now()) is None

    def lose_quietly(self) -> None:
        """A hold that is gone may have been released elsewhere, by its token. That is no loss."""
        for keeper in self.keepers:
            keeper.lose(Loss.UNCLAIMED)


class Caller(NamedTuple):
    """The task or thread that asks."""

    name: str
    runner: weakref.ref[Any]


class Grant(NamedTuple):
    """A hold that this process took, and can therefore release in one step."""

    token: bytes
    entry: Entry
    claim: Claim
    at: float

    def give_up(self) -> Future[Confirmation] | None:
        """Start the release. None if the hold is known to be over."""
        if self.entry.keepers:
            return next(iter(self.entry.leave()), None)
        if telemetry:
            telemetry.released(_LABELS, clock.now() - self.at)
        return self.claim.release(clock.now() + GRACE)


class TokenMutex:
    """One name, for callers who tell holds apart by token. It raises aiolock's own errors."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = check_client(client)
        self._selecting = with_one_connection(client)
        self._name = check_key_on(client, name)
        self._latest: Grant | None = None  # a mutex has one holder, so every earlier grant is over

    async def acquire(self, token: bytes, options: Options, who: Caller) -> Grant | None:
        runtime, started = current_runtime(), clock.now()
        if crowd := runtime.turnstile.hold_up():
            await crowd
        if self._selecting:
            await check_selections(runtime.background, self._selecting)
        entry = _TokenEntry(runtime, (pool_of(self._client), TokenMutex), MUTEX, StandIn(*who))
        entry.lock = weakref.ref(self)
        claim = tokens.TokenClaim(
            self._session(), self._name, options, who.name, token, entry.lose_quietly, on_released=entry.leave
        )
        if await Acquisition(entry, claim, options, started + options.wait).run() is not None:
            if telemetry:
                telemetry.timed_out(_LABELS, refused=False)
            return None
        self._latest = grant = Grant(token, entry, claim, clock.now())
        if telemetry:
            telemetry.entered(_LABELS, grant.at - started)
        return grant

    async def release(self, token: bytes) -> bool:
        """Whether the token held the name. A cancellation waits for the answer."""
        grant = self._latest
        if grant is not None and grant.token == token and grant.entry.runtime is current_runtime():
            self._latest = None
            if (reply := grant.give_up()) is not None and await _released(reply):
                return True
        # Even if our own grant is over: another process may have taken the name with the same token.
        return await _released(tokens.release(self._session(), self._name, token))

    def give_up(self, grant: Grant | None) -> Future[Confirmation] | None:
        """Start the release of just that grant, unless it is over."""
        if grant is None or grant is not self._latest:
            return None
        self._latest = None
        return grant.give_up()

    async def extend(self, token: bytes, ms: int, add: bool) -> bool:
        return bool(await _answer(tokens.extend(self._session(), self._name, token, ms, add)))

    async def owned(self, token: bytes) -> bool:
        grant = self._latest
        if await _answer(tokens.find(self._session(), self._name, token)):
            return True
        if grant is not None and grant.token == token and grant.entry.runtime is current_runtime():
            grant.entry.leave()  # its code has seen the loss, so nobody need wait for it
        return False

    async def locked(self) -> bool:
        info = (await sight(self._session(), self._name)).info
        return info is not None and bool(info.holders)

    def _session(self) -> Session:
        return session_for(current_runtime(), self._client)


async def _released(reply: Future[Confirmation]) -> bool:
    await finish([reply])
    return await _answer(reply) is not None


async def _answer(reply: Awaitable[T | LockUnavailableError]) -> T:
    answer = await reply
    if isinstance(answer, LockUnavailableError):
        raise answer
    return answer
