"""A hold that passes from one owner to another through a token."""

import re
from asyncio import Future
from hashlib import sha256
from math import ceil
from typing import NamedTuple, Self

from .._base.errors import LockLostError, LockUnavailableError, named
from .._base.modes import Mode
from .._base.options import Options
from .._core.claim import Confirmation, Granted
from .._core.cleanup import Uninterruptible
from .._net.link import Reply
from .._net.request import Effect, Request
from .claim import ServerClaim
from .content import word_of
from .requests import Answer, Update, fence_from
from .session import Session

_FORM = re.compile(r"([\w-]+:\d+)\.(\d+)\.(\d+)\.(\d+)\.(\w+)", re.ASCII)


class Token(NamedTuple):
    """All that an adopter needs, so that detaching stores nothing in Redis. It is no secret."""

    owner: str
    fence: int
    expiry_ms: int  # by the server's clock
    min_hold_ms: int

    def write(self, name: str, mode: Mode) -> str:
        facts = ".".join(map(str, self))
        seal = sha256(f"{facts} {mode.access} {mode.permits} {name}".encode()).hexdigest()[:10]
        return f"{facts}.{seal}"

    @classmethod
    def read(cls, text: str, name: str, mode: Mode) -> Self:
        if not isinstance(text, str):
            raise TypeError(f"token must be a str, not {type(text).__name__}")
        if not (found := len(text) < 200 and _FORM.fullmatch(text)):
            raise ValueError("token is not one that detach() gave")
        token = cls(found[1], int(found[2]), int(found[3]), int(found[4]))
        if token.write(name, mode) != text:
            raise ValueError(f"token is damaged, or is not for the name, mode and permits of lock {name!r}")
        return token


class _Detachment(Request[int]):
    """A run of lua/detach.lua."""

    replicated = True

    def read(self, reply: Reply) -> int:
        return int(reply)


class _Adoption(Request[Answer]):
    """A run of lua/adopt.lua."""

    replicated = True

    def read(self, reply: Reply) -> Answer:
        if reply:
            return Granted(fence_from(reply), self.sent)
        why = "the token was used, or its hold expired or was force-released"
        return named(LockLostError, self.name, f"lock {self.name!r} can't be adopted: {why}")


def detach(claim: ServerClaim, ttl: float, limit: float) -> Future[int | LockUnavailableError]:
    """Raise the time left to `ttl`. The answer is the hold's expiry, or 0 if it is gone."""
    if claim.word != word_of(claim.mode):  # Redis may have yet to hear of its downgrade
        claim.downgrade(limit)
    arguments = claim.owner, claim.word, ceil(ttl * 1000)
    router, keys = claim.session.router, claim.keys.to_release
    return claim.submit(_Detachment(router, claim.name, claim.scripts.detach, keys, arguments, limit))


class AdoptingClaim(ServerClaim):
    """Takes over a detached hold, and is an ordinary claim from then on."""

    __slots__ = ("_adoption", "_token")

    def __init__(self, session: Session, name: str, mode: Mode, options: Options, who: str, token: Token) -> None:
        super().__init__(session, name, mode, options, session.new_owner(), who)
        self.min_hold_ms = token.min_hold_ms
        self._token = token
        self._adoption: _Adoption | None = None

    def attempt(
        self, ttl: float, last: bool, limit: float, called: bool = False, dibs: tuple[int, ...] | None = None
    ) -> Future[Answer | LockUnavailableError]:
        arguments = self.owner, self.word, self._token.owner, ceil(ttl * 1000), self.who, self.min_hold_ms
        earlier, router = self._adoption, self.session.router
        self._adoption = _Adoption(router, self.name, self.scripts.adopt, self.keys.to_acquire, arguments, limit)
        if earlier is not None:
            self._adoption.effect = Effect.REPEATED
        return self.submit(self._adoption)

    def withdraw(self, limit: float, quietly: bool = False) -> Future[Confirmation] | None:
        """Put the detached hold back."""
        if self._adoption is None:
            return None
        self._adoption.future.cancel()
        if self._adoption.effect in (Effect.NONE, Effect.REJECTED):
            return None
        token, router = self._token, self.session.router
        arguments = self.owner, self.word, token.owner, token.expiry_ms, token.fence
        future: Future[Confirmation] = Uninterruptible(loop=router.loop)
        request = Update(router, self.name, self.scripts.put_back, self.keys.to_release, arguments, limit, future)
        request.insist_until = self.insistence(limit)
        return self.submit(request)
