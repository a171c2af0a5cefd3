"""One run of a script, through lost connections, redirects and a flushed script cache."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from enum import Enum, auto
from functools import lru_cache
from math import inf
from typing import Generic, NamedTuple, TypeVar

from .._base import clock
from .._base.errors import LockUnavailableError, unavailable
from .connection import Connection, State, Words, pack_command
from .link import Reply
from .pacing import backoff
from .refusals import Remedy, code_of, remedy_for
from .replicas import Acknowledgements
from .replication import Replication
from .routed import LONGEST_PAUSE, Routed
from .router import Router
from .topology import Address

T = TypeVar("T")

QUICK_REDIRECTS = 16  # more means that the nodes disagree, and need a moment
_ASKING = pack_command((b"ASKING",))


class Script(NamedTuple):
    """Lua, and the digest that Redis knows it by."""

    source: bytes
    sha: bytes


class Effect(Enum):
    """What a request may have done on the server."""

    NONE = auto()  # it has not been written
    ONCE = auto()  # it has been written, and no earlier copy can have run
    REPEATED = auto()  # an earlier copy may have run too
    REJECTED = auto()  # its only copy was answered with an error


_NONE, _ONCE, _REPEATED = Effect.NONE, Effect.ONCE, Effect.REPEATED  # Python 3.11 is slow to find an enum's members


class _Headers(dict[int, bytes]):
    """What comes between two words of a command, by the second's length. hiredis takes longer to format each."""

    def __missing__(self, length: int) -> bytes:
        return self.setdefault(length, b"\r\n$%d\r\n" % length)


_HEADERS = _Headers()


@lru_cache(maxsize=1024)
def _packed_start(sha: bytes, keys: Words, arguments: int) -> bytes:
    """A command up to its arguments. That is most of it, and the same each time that a name is used."""
    words = b"EVALSHA", sha, b"%d" % len(keys), *keys
    return b"*%d" % (len(words) + arguments) + b"".join([_HEADERS[len(word)] + word for word in words])


class Request(Routed, Generic[T]):
    """A script that may be sent more than once. A subclass says what its reply means.

    `future` gets `read(reply)`, or a LockUnavailableError by `reply_by`. After that, or once the future is
    cancelled, the script is not sent again, so whatever is asked for next is ordered behind it.
    """

    # What most requests never look at has its default on the class.
    persist_until = 0.0  # until then it waits for a server that can't be reached
    _trouble: Exception | None = None
    _failures = 0
    _detours = 0
    _pauses = 0

    def __init__(
        self,
        router: Router,
        name: str,  # for errors
        script: Script,
        keys: tuple[bytes, ...],
        arguments: Words,
        reply_by: float,
        future: asyncio.Future[T | LockUnavailableError] | None = None,
    ) -> None:
        self.router = router
        self.name = name
        self.key = keys[0]
        self.reply_by = reply_by
        self.submitted = clock.now()
        self.future = asyncio.Future(loop=router.loop) if future is None else future
        self.replicas = 0
        self.lease = inf  # that it starts or renews
        self.replies = 1  # 2 while it follows an ASK
        self.sent = 0.0
        self.effect = _NONE
        self.connection: Connection | None = None  # the last that it was written to
        self._script = script
        self._keys = keys
        self._arguments = arguments

    @abstractmethod
    def read(self, reply: Reply) -> T: ...

    def needs_replicas(self, reply: Reply) -> bool:
        """Where `replicated`: whether `reply` is one of those."""
        return reply not in (b"gone", [b"gone"])

    def wanted(self) -> bool:
        return not self.future.done() or clock.now() < self.insist_until

    def awaited(self) -> bool:
        return not self.future.done()

    def start(self, connection: Connection) -> None:
        connection.send(self)

    def pack(self, connection: Connection) -> bytes | None:
        if self.future.done() and not self.wanted():
            return None
        self.sent = clock.now()
        self.connection = connection
        if self.effect is not _REPEATED:
            self.effect = _ONCE
        # The first use on a connection carries the source, so that NOSCRIPT can't undo the order of requests.
        sha, keys, arguments = self._script.sha, self._keys, self._arguments
        if sha in connection.known_scripts:
            parts = [_packed_start(sha, keys, len(arguments))]
            for word in arguments:
                parts.append(_HEADERS[len(word)])
                parts.append(word)
            parts.append(b"\r\n")
            command = b"".join(parts)
        else:
            connection.known_scripts.add(sha)
            command = pack_command((b"EVAL", self._script.source, b"%d" % len(keys), *keys, *arguments))
        return _ASKING + command if self.replies == 2 else command

    def answer(self, connection: Connection, reply: Reply) -> None:
        if self.replies == 2:
            self.replies, reply = 1, reply[1]
        if isinstance(reply, Exception):
            self.refused(connection, reply)
        elif (
            not self.replicated
            or self.replicas == 0
            or (self.replicas is None and clock.now() < connection.unreplicated_until)
            or not self._awaits_replicas(reply)
        ):
            self.router.open.pop(self, None)
            if not self.future.done():
                try:
                    self.future.set_result(self.read(reply))
                except Exception as error:  # the other requests on this connection have no part in it
                    self._unreadable(error)
        elif self.replicas is None:
            connection.attachment(Replication).add(self, reply)
        else:
            connection.attachment(Acknowledgements).add(connection, self, reply, self.replicas)

    def refused(self, connection: Connection, error: Exception) -> None:
        remedy = remedy_for(error)
        if remedy.ends_connection:
            connection.close(error)
            self.connection = None
            self.fail(connection, error)
            return
        self._trouble = error
        if remedy is Remedy.SEND_SCRIPT:
            connection.known_scripts.clear()
            self.router.route(self)
        elif remedy is Remedy.FOLLOW and (address := self.router.topology.redirected(error, connection.address)):
            self._detours += 1
            if self._detours % QUICK_REDIRECTS:
                self.follow(address, asking=code_of(error) == "ASK")
            else:
                self.retry_later()
        elif remedy.passes:
            if remedy is Remedy.RERUN:
                self.effect = Effect.REPEATED
            self.retry_later()
        else:
            self._give_up(error)

    def drop_keys(self) -> bool:
        """Go on with the first key alone. False if there were no others."""
        others, self._keys = self._keys[1:], self._keys[:1]
        return bool(others)

    def follow(self, address: Address, asking: bool) -> None:
        self.replies = 2 if asking else 1
        self.router.route(self, address)

    def repeat(self, cause: Exception) -> None:
        self._trouble, self.effect = cause, Effect.REPEATED
        self.retry_later()

    def retry_later(self) -> None:
        self._pauses += 1
        longest = min(LONGEST_PAUSE, self.patience / 4) if self.awaited() else 1.0
        self.router.loop.call_later(backoff(self._pauses, longest), self.router.route, self)

    def fail(self, connection: Connection, error: Exception) -> None:
        """Try on another connection, unless too many have failed. The router paces them."""
        if connection is self.connection:
            self.effect = Effect.REPEATED
        self.replies = 1
        earlier, self._trouble = self._trouble, error
        unreached, remedy = connection.state is State.UNREACHED, connection.remedy
        if remedy is Remedy.LOG_IN and (unreached or (earlier is not None and remedy_for(earlier) is remedy)):
            self._give_up(error)  # a fresh login is no good either
            return
        if isinstance(error, TimeoutError):  # `reply_by` bounds the wait for a stalled server
            if unreached:
                self.patience *= 2  # the handshake may just be slow
        elif not remedy.passes:
            self._failures += 2 if connection.delay else 1  # a delayed one follows other failures
        if self._failures < self.router.topology.tries or clock.now() < self.persist_until:
            self.router.route(self)
        else:
            self._give_up(error)

    def settle(self, reply: Reply) -> None:
        """The replicas have what it wrote, so its reply counts."""
        assert self.connection is not None
        self.replicated = False
        self.answer(self.connection, reply)

    def abort(self, cause: Exception) -> None:
        if not self.future.done():
            self.future.set_result(unavailable(self.name, cause))

    def time_out(self) -> None:
        self.abort(self._trouble or TimeoutError("no answer in time"))

    def _awaits_replicas(self, reply: Reply) -> bool:
        try:
            return self.needs_replicas(reply)
        except (LookupError, TypeError):  # it can't be read, as reading it will report
            return False

    def _unreadable(self, error: Exception) -> None:
        unreadable = ValueError(f"its reply can't be read ({error!r})")
        unreadable.__cause__ = error
        self.abort(unreadable)

    def _give_up(self, error: Exception) -> None:
        errors = self.router.topology.library.errors
        insisting = clock.now() < self.insist_until
        rejected = isinstance(error, errors.ResponseError | errors.AuthenticationError)
        if insisting:
            self.retry_later()
        if rejected and self.effect is Effect.ONCE:
            self.effect = Effect.REJECTED
        if rejected or not insisting:  # a refusal won't end while the caller waits
            self.abort(error)
