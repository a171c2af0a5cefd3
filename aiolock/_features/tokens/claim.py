"""Mutexes that are held under a token of the caller's, by which any process can find them."""

from asyncio import Future
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from ..._base import clock
from ..._base.errors import LockUnavailableError
from ..._base.modes import MUTEX
from ..._base.options import Options
from ..._core.claim import GONE, Confirmation, Confirmed
from ..._core.cleanup import LONG_REPLY_TIME, REPLY_TIME, Uninterruptible
from ..._core.hold import HoldState
from ..._core.lease import Loss
from ..._net.connection import Urgency
from ..._net.link import Reply
from ..._net.request import Effect, Request
from ..._store.claim import ServerClaim
from ..._store.session import Session


class TokenClaim(ServerClaim):
    """A claim for `hold` whose holder's description ends with the digest of a token."""

    def __init__(self, session: Session, name: str, options: Options, hold: HoldState, token: bytes) -> None:
        listens = ("listens",) if options.renew else ()
        who = session.describe.__wrapped__(hold.owner.name, None, *listens, {"token": _digest(token), "added": ""})
        super().__init__(session, name, MUTEX, options, session.new_owner_id(), who)
        self._hold = hold

    def renew(self, ttl: float, count: int, reply_by: float) -> Future[Confirmation]:
        reply = super().renew(ttl, count, reply_by)
        reply.add_done_callback(self._renewed)  # ahead of the grant's, which would report a loss
        return reply

    def watch(self, ask: Callable[[], None]) -> None:
        super().watch(ask)
        if self._listener is not None:
            self._listener.on_released = self._hold.end

    def _renewed(self, reply: Future[Confirmation]) -> None:
        if not reply.cancelled() and reply.result() is GONE and not self._hold.ended:
            self._hold.grants[0].lose(Loss.UNCLAIMED)


class _Found(NamedTuple):
    """The holder that gave a token."""

    owner_id: str
    listens: bool


class _ByToken(Request[_Found | bool]):
    """A run of token.lua. Its result is the holder, or else whether it did its work."""

    urgency = Urgency.AHEAD

    def read(self, reply: Reply) -> _Found | bool:
        if reply[0] == b"owner":
            return _Found(reply[1].decode(), bool(reply[2]))
        return {b"done": True, b"gone": False}[reply[0]]


def find(session: Session, name: str, token: bytes) -> Future[_Found | bool | LockUnavailableError]:
    return session.submit(_request(session, name, token, LONG_REPLY_TIME, b"find"))


def extend(
    session: Session, name: str, token: bytes, ms: int, add: bool
) -> Future[_Found | bool | LockUnavailableError]:
    """Add `ms` to the time left, or raise it to that."""
    arguments = b"add" if add else b"raise", b"%d" % ms, clock.new_id()[-12:].encode()
    request = _request(session, name, token, LONG_REPLY_TIME, *arguments)
    request.replicated, request.replicas = True, None
    return session.submit(request)


def release(session: Session, name: str, token: bytes) -> Future[Confirmation]:
    """Find the owner, then send its ordinary release: a repeat of that can't end a later hold with the same token."""
    outcome: Future[Confirmation] = Uninterruptible(loop=session.router.loop)
    search = _request(session, name, token, REPLY_TIME, b"find", b"", b"", token)

    # Callbacks, so that no cancellation can come between the two steps.
    def found(_: object) -> None:
        answer = search.future.result()
        if isinstance(answer, _Found):
            claim = ServerClaim(session, name, MUTEX, Options(), answer.owner_id, b"")
            script = claim.script("release_elsewhere" if answer.listens else "release", __package__)
            reply = claim.release(search.reply_by, script)
            reply.add_done_callback(lambda _: outcome.set_result(reply.result()))
        elif isinstance(answer, LockUnavailableError):
            outcome.set_result(answer)
        else:  # a second copy finds no string if the first one deleted it
            outcome.set_result(Confirmed(search.sent) if answer or search.effect is Effect.REPEATED else GONE)

    session.submit(search).add_done_callback(found)
    return outcome


def _request(session: Session, name: str, token: bytes, seconds: float, *arguments: bytes) -> _ByToken:
    script, keys = session.script("token", __package__), (name.encode(session.encoding),)
    return _ByToken(session.router, name, script, keys, (_digest(token).encode(), *arguments), clock.now() + seconds)


def _digest(token: bytes) -> str:
    return sha256(token).hexdigest()[:32]  # of fixed length and plain letters, whatever the token is
