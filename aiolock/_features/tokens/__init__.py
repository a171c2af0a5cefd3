"""A mutex whose holds belong to tokens, not to tasks."""

import weakref
from asyncio import Future
from typing import NamedTuple

from ..._base import clock
from ..._base.modes import MUTEX
from ..._base.options import Options
from ..._base.telemetry import labels_of, telemetry
from ..._core.acquisition import take
from ..._core.claim import GONE, Claim, Confirmation, Granted
from ..._core.cleanup import REPLY_TIME, finish
from ..._core.hold import HoldState
from ..._core.lease import Lease
from ..._core.owner import StandIn
from ..._core.runtime import current_runtime
from ..._net.libraries import Client
from ..._net.selection import check_selections
from ..._net.settings import pool_of
from ..._store.inspect import result_of, sight
from ..._store.session import Session, session_for
from . import claim as by_token

_LABELS = labels_of(MUTEX.access, None)


class _TokenHold(HoldState):
    """Keeps only a lease that is renewed. Anybody may extend a fixed one, so Redis alone knows when that ends."""

    def admit(self, claim: Claim, options: Options, granted: Granted) -> bool:
        if options.renew:
            return super().admit(claim, options, granted)
        return Lease(options, granted.sent).loss(clock.now()) is None


class Taken(NamedTuple):
    """A hold that this process took, and can therefore release in one step."""

    token: bytes
    hold: HoldState
    claim: Claim
    at: float


class TokenMutex:
    """One name, for callers who tell holds apart by token. It raises aiolock's own errors."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name
        self._latest: Taken | None = None  # a mutex has one holder, so every earlier hold is over

    async def acquire(self, token: bytes, options: Options, owner: StandIn) -> Taken | None:
        runtime, started = current_runtime(), clock.now()
        if crowd := runtime.bursts.hold_up():
            await crowd
        await check_selections(runtime.background, (self._client,))
        hold = _TokenHold(runtime, (pool_of(self._client), TokenMutex), MUTEX, owner)
        hold.lock = weakref.ref(self)
        claim = by_token.TokenClaim(self._session(), self._name, options, hold, token)
        if await take(hold, claim, options, started + options.wait) is not None:
            if telemetry:
                telemetry.timed_out(_LABELS, refused=False)
            return None
        self._latest = taken = Taken(token, hold, claim, clock.now())
        if telemetry:
            telemetry.entered(_LABELS, taken.at - started)
        return taken

    async def release(self, token: bytes) -> bool:
        """Whether the token held the name. A cancellation waits for the answer."""
        if (reply := self.give_up(self._own(token))) is not None and await _released(reply):
            return True
        # Even if our own hold is over: another process may have taken the name with the same token.
        return await _released(by_token.release(self._session(), self._name, token))

    def give_up(self, taken: Taken | None) -> Future[Confirmation] | None:
        """Start the release of just that hold. None if it is known to be over."""
        if taken is None or taken is not self._latest:
            return None
        self._latest = None
        if taken.hold.grants:
            return next(iter(taken.hold.end()), None)
        if telemetry:
            telemetry.released(_LABELS, clock.now() - taken.at)
        return taken.claim.release(clock.now() + REPLY_TIME)

    async def extend(self, token: bytes, ms: int, add: bool) -> bool:
        return bool(await result_of(by_token.extend(self._session(), self._name, token, ms, add)))

    async def owned(self, token: bytes) -> bool:
        own = self._own(token)
        found = bool(await result_of(by_token.find(self._session(), self._name, token)))
        if own is not None and not found:
            own.hold.end()  # its code has seen the loss, so nobody need wait for it
        return found

    async def locked(self) -> bool:
        info = (await sight(self._session(), self._name)).info
        return info is not None and bool(info.holders)

    def _own(self, token: bytes) -> Taken | None:
        taken = self._latest
        return taken if taken is not None and taken.token == token and taken.hold.runtime is current_runtime() else None

    def _session(self) -> Session:
        return session_for(current_runtime(), self._client)


async def _released(reply: Future[Confirmation]) -> bool:
    await finish([reply])
    return await result_of(reply) is not GONE
