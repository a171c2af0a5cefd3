"""Mutexes that are held under a token of the caller's, by which any process can find them."""

from asyncio import Future
from collections.abc import Callable
from hashlib import sha256

from .._base import clock
from .._base.errors import LockUnavailableError
from .._base.modes import MUTEX
from .._base.options import Options
from .._core.claim import Confirmation
from .._core.cleanup import GRACE, Uninterruptible
from .._net.connection import Urgency, Word
from .._net.link import Reply
from .._net.request import Effect, Request
from .claim import ServerClaim
from .inspect import ANSWER_WITHIN
from .scripts import TOKEN
from .session import Session


class TokenClaim(ServerClaim):
    """A claim whose holder's description ends with the digest of a token."""

    __slots__ = ("_on_gone", "_on_released")

    def __init__(
        self,
        session: Session,
        name: str,
        options: Options,
        task: str,
        token: bytes,
        on_gone: Callable[[], object],
        on_released: Callable[[], object],  # it has turned out to be gone because its token released it
    ) -> None:
        listens = ',"listens"' if options.renew else ""
        who = f'{session.describe(task, None)[:-1]}{listens},{{"token":"{_digest(token)}","added":""}}]'
        super().__init__(session, name, MUTEX, options, session.new_owner(), who)
        self._on_gone = on_gone
        self._on_released = on_released

    def linger(self, deadline: float, fence: int) -> None:
        assert self._listener is not None
        self._listener.on_released = self._on_released
        super().linger(deadline, fence)

    def renew(self, ttl: float, count: int, limit: float) -> Future[Confirmation]:
        reply = super().renew(ttl, count, limit)
        reply.add_done_callback(self._renewed)  # ahead of the keeper's, which would report a loss
        return reply

    def _renewed(self, reply: Future[Confirmation]) -> None:
        if not reply.cancelled() and reply.result() is None:
            self._on_gone()


class _ByToken(Request[str | bool]):
    """A run of lua/token.lua. Its result is the holder's owner, or else whether it did its work."""

    urgency = Urgency.AHEAD

    def read(self, reply: Reply) -> str | bool:
        if isinstance(reply, bytes) and b":" in reply:
            return reply.decode()
        if reply not in (0, 1):
            raise ValueError(f"it is {reply!r:.100}")
        return bool(reply)


def find(session: Session, name: str, token: bytes) -> Future[str | bool | LockUnavailableError]:
    return _run(session, name, token, ("find",), clock.now() + ANSWER_WITHIN).future


def extend(session: Session, name: str, token: bytes, ms: int, add: bool) -> Future[str | bool | LockUnavailableError]:
    """Add `ms` to the time left, or raise it to that."""
    action = ("add", ms, clock.new_id()[-12:]) if add else ("raise", ms)
    return _run(session, name, token, action, clock.now() + ANSWER_WITHIN).future


def release(session: Session, name: str, token: bytes) -> Future[Confirmation]:
    """Find the owner, then send its ordinary release: a repeat of that can't end a later hold with the same token."""
    limit = clock.now() + GRACE
    outcome: Future[Confirmation] = Uninterruptible(loop=session.router.loop)
    search = _run(session, name, token, ("find", token), limit)

    # Callbacks, so that no cancellation can come between the two steps.
    def found(_: object) -> None:
        answer = search.future.result()
        if isinstance(answer, str):
            owner, _, listens = answer.partition(" ")
            claim = ServerClaim(session, name, MUTEX, Options(), owner, "")
            reply = claim.release_for_holder(limit) if listens else claim.release(limit)
            reply.add_done_callback(lambda _: outcome.set_result(reply.result()))
        elif isinstance(answer, LockUnavailableError):
            outcome.set_result(answer)
        else:  # a second copy finds no string if the first one deleted it
            outcome.set_result(search.sent if answer or search.effect is Effect.REPEATED else None)

    search.future.add_done_callback(found)
    return outcome


def _run(session: Session, name: str, token: bytes, action: tuple[Word, ...], limit: float) -> _ByToken:
    keys = (name.encode(session.encoding),)
    request = _ByToken(session.router, name, TOKEN, keys, (_digest(token), *action), limit)
    request.replicated = action[0] != "find"
    session.router.submit(request)
    return request


def _digest(token: bytes) -> str:
    # Of fixed length and plain letters, whatever the token is.
    return sha256(token).hexdigest()[:32]
