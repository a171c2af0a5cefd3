"""A hold that passes from one owner to another through a token."""

import re
from asyncio import Future
from collections.abc import Callable
from hashlib import sha256
from math import ceil
from typing import NamedTuple, Self

from ..._base import clock
from ..._base.errors import LockLostError, named
from ..._base.modes import Mode
from ..._base.options import Options
from ..._core.claim import Answer, Confirmation, Granted
from ..._core.cleanup import REPLY_TIME
from ..._core.grant import Grant
from ..._core.hold import HoldState
from ..._core.lease import Loss
from ..._net.link import Reply
from ..._net.request import Effect, Request
from ..._store.claim import ServerClaim
from ..._store.inspect import result_of
from ..._store.session import Session

_FORM = re.compile(r"([\w-]+:\d+)\.(\d+)\.(\d+)\.(\d+)\.(\w+)", re.ASCII)


class Token(NamedTuple):
    """All that an adopter needs, so that detaching stores nothing in Redis. It is no secret."""

    owner_id: str
    fence: int
    expiry_ms: int  # by the server's clock
    min_hold_ms: int

    def write(self, name: str, mode: Mode) -> str:
        facts = ".".join(map(str, self))
        seal = sha256(f"{facts} {mode.access} {mode.permits} {name}".encode()).hexdigest()[:10]
        return f"{facts}.{seal}"

    @classmethod
    def read(cls, text: str, name: str, mode: Mode) -> Self:
        if not (found := len(text) < 200 and _FORM.fullmatch(text)):
            raise ValueError("token is not one that detach() gave")
        token = cls(found[1], int(found[2]), int(found[3]), int(found[4]))
        if token.write(name, mode) != text:
            raise ValueError(f"token is damaged, or is not for the name, mode and permits of lock {name!r}")
        return token


class _Detachment(Request[int | None]):
    """A run of detach.lua. Its result is the hold's expiry, unless that is gone."""

    replicated = True

    def read(self, reply: Reply) -> int | None:
        return None if reply == [b"gone"] else int(reply[1])


class _Adoption(Request[Answer]):
    """A run of adopt.lua."""

    replicated = True

    def read(self, reply: Reply) -> Answer:
        if reply != [b"gone"]:
            return Granted(int(reply[1]), self.sent)
        why = "the token was used, or its hold expired or was force-released"
        return named(LockLostError, self.name, f"lock {self.name!r} can't be adopted: {why}")


async def detach(hold: HoldState, claim: ServerClaim, ttl: float | None, prepare: Callable[[], None]) -> str:
    """`prepare` is called just before Redis is asked."""
    grant = hold.grants[0]
    _require_sole(hold)
    await hold.finish_pending()
    _require_sole(hold)
    prepare()
    now, script = clock.now(), claim.script("detach", __package__)
    arguments = *claim.subject, b"%d" % ceil(grant.lease.allowed_ttl(ttl or grant.lease.options.lease, now) * 1000)
    request = _Detachment(claim.session.router, claim.name, script, claim.keys.all, arguments, now + REPLY_TIME)
    expiry = await result_of(claim.submit(request))
    if expiry is None and not hold.ended:
        grant.lose(Loss.GONE)
    _require_sole(hold)
    if hold.pending:
        raise RuntimeError(f"run_in_thread() was called on this hold of {hold.name!r} as it was being detached")
    grant.stop()
    hold.end()
    return Token(claim.owner_id, grant.fence, expiry or 0, claim.min_hold_ms).write(claim.name, claim.mode)


def undo_detach(hold: HoldState) -> None:
    """For a caller that never got the token."""
    [stopped] = hold.grants
    hold.reopen()
    hold.join(grant := Grant(hold.runtime.watchdog, stopped.claim, stopped.lease, stopped.fence, clock.now()))
    grant.plan()  # its lease is not new


def _require_sole(hold: HoldState) -> None:
    hold.require_open()
    hold.check()
    if len(hold.grants[0].users) > 1:
        raise RuntimeError(f"a re-entered hold of {hold.name!r} can't be detached: its other entries count on it")


class AdoptingClaim(ServerClaim):
    """Takes over a detached hold, and is an ordinary claim from then on."""

    _adoption: _Adoption | None = None

    def __init__(self, session: Session, name: str, mode: Mode, options: Options, who: bytes, token: str) -> None:
        super().__init__(session, name, mode, options, session.new_owner_id(), who)
        self._token = Token.read(token, name, mode)
        self.min_hold_ms = self._token.min_hold_ms

    def attempt(self, ttl: float, last: bool, reply_by: float, urgent: bool = False) -> Future[Answer]:
        terms = self._token.owner_id.encode(), b"%d" % ceil(ttl * 1000), self.who, b"%d" % self.min_hold_ms
        earlier, script = self._adoption, self.script("adopt", __package__)
        self._adoption = _Adoption(
            self.session.router, self.name, script, self.keys.all, self.subject + terms, reply_by
        )
        if earlier is not None:
            self._adoption.effect = Effect.REPEATED
        return self.submit(self._adoption)

    def withdraw(self, reply_by: float) -> Future[Confirmation] | None:
        """Put the detached hold back."""
        if self._adoption is None:
            return None
        self._adoption.future.cancel()
        if self._adoption.effect in (Effect.NONE, Effect.REJECTED):
            return None
        terms = self._token.owner_id.encode(), b"%d" % self._token.expiry_ms, b"%d" % self._token.fence
        return self.release(reply_by, self.script("put_back", __package__), terms)
