"""What operators do to a name on one server or shard: look at it, and take it from its holder."""

from asyncio import Future
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from .._base import clock
from .._base.errors import LockConflictError, LockError, LockUnavailableError
from .._base.info import Holder, LockInfo
from .._base.modes import MUTEX, Mode
from .._core.claim import GONE, Confirmation
from .._core.cleanup import LONG_REPLY_TIME, REPLY_TIME
from .._net.link import Reply
from .._net.request import Request
from .content import Content, Form, word_of
from .holders import DAMAGE, holders_in, vanished_holders
from .keys import keys_of
from .requests import Release, Update
from .session import Session

T = TypeVar("T")


class Sighting(NamedTuple):
    """What a name holds, and who holds it."""

    content: Content
    info: LockInfo | None
    vanished: tuple[Holder, ...] = ()  # they are waited for, and are the holders of `info` if the key has none


class _Inspection(Request[Sighting | LockConflictError]):
    """A run of lua/inspect.lua."""

    def read(self, reply: Reply) -> Sighting | LockConflictError:
        word, ttl_ms, waiting, now_ms, flat, longest_us, lingering, asking = reply
        content = Content.read(word)
        if content.form is Form.DATA:
            return content.conflict(self.name)
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        try:
            holders = holders_in(content.form, fields, ttl_ms / 1000 if ttl_ms >= 0 else None, now_ms)
            vanished = vanished_holders(dict(zip(lingering[::2], lingering[1::2], strict=True)), bool(asking), now_ms)
        except DAMAGE:
            return Content.read(b"a hash with fields that are no lock's").conflict(self.name)
        info = LockInfo(self.name, tuple(holders) or vanished, waiting, longest_us / 1e6 if longest_us >= 0 else None)
        return Sighting(content, info if info.holders or waiting else None, vanished)


async def result_of(reply: Awaitable[T | LockError]) -> T:
    """The answer, raised if it is an error."""
    if isinstance(answer := await reply, LockError):
        raise answer
    return answer


def inspect(session: Session, name: str) -> Future[Sighting | LockConflictError | LockUnavailableError]:
    keys, reply_by = keys_of(name.encode(session.encoding)).all, clock.now() + LONG_REPLY_TIME
    return session.submit(_Inspection(session.router, name, session.script("inspect"), keys, (), reply_by))


async def sight(session: Session, name: str) -> Sighting:
    return await result_of(inspect(session, name))


def evict(session: Session, name: str, content: Content, owner_id: str) -> Future[Confirmation]:
    """Release somebody else's hold. Unlike our own, it is not tried again once the caller has been told."""
    shared = content.form is Form.SHARED
    script, keys = session.script("force_release", None, shared), keys_of(name.encode(session.encoding), shared).all
    arguments = owner_id.encode(), content.mode_word if shared else word_of(MUTEX)
    return session.submit(Release(session.router, name, script, keys, arguments, clock.now() + REPLY_TIME))


def dismiss(session: Session, name: str) -> Future[Confirmation]:
    """End the wait for every holder whose hold has vanished, even one that nobody has asked yet."""
    keys = keys_of(name.encode(session.encoding)).all
    return session.submit(Update(session.router, name, session.script("dismiss"), keys, (), clock.now() + REPLY_TIME))


async def force_release(session: Session, name: str, mode: Mode, owner_id: str | None) -> bool:
    content, info, vanished = await sight(session, name)
    holders = [holder for holder in (info.holders if info else ()) if holder not in vanished]
    if owner_id is not None:  # naming it shows that the caller has looked, so it works on any kind of lock
        known = any(holder.owner == owner_id for holder in (*holders, *vanished))
        return known and await _took(evict(session, name, content, owner_id))
    owners = [holder.owner for holder in holders if holder.owner is not None]
    if owners and not content.is_kind_of(mode):
        raise content.conflict(name)
    dismissed = bool(vanished or not holders) and await _took(dismiss(session, name))
    return any([await _took(evict(session, name, content, each)) for each in owners]) or dismissed


async def _took(reply: Future[Confirmation]) -> bool:
    return await result_of(reply) is not GONE
