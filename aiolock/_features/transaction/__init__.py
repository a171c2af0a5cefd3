"""Writes that Redis applies only while the hold is ours."""

import asyncio
from collections.abc import Generator
from enum import Enum, auto
from functools import cache, partial
from types import TracebackType
from typing import Any, Literal, Self, TypeAlias
from weakref import WeakKeyDictionary

from redis.client import EMPTY_RESPONSE, NEVER_DECODE
from redis.commands import AsyncCoreCommands

from ..._base import clock
from ..._base.errors import outcome_unknown
from ..._base.modes import MUTEX, WRITE
from ..._core.cleanup import LONG_REPLY_TIME
from ..._core.hold import HoldState
from ..._core.lease import Loss
from ..._net.connection import pack_command
from ..._net.libraries import Client, Library, library_of
from ..._net.link import Reply
from ..._store.claim import ServerClaim
from .commit import Commit

Untyped: TypeAlias = Any  # as redis-py leaves a client's encoder, its callbacks and what a command returns

# These would change the connection that every lock of this client depends on.
_REFUSED_WORDS = """ASKING AUTH CLIENT DISCARD EXEC HELLO MONITOR MULTI PSUBSCRIBE PSYNC PUNSUBSCRIBE QUIT
READONLY READWRITE REPLCONF RESET SELECT SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE SYNC UNSUBSCRIBE UNWATCH WATCH"""
_REFUSED = frozenset(_REFUSED_WORDS.encode().split())


_under_way: WeakKeyDictionary[ServerClaim, int] = WeakKeyDictionary()  # how many are open or in flight


def is_under_way(claim: ServerClaim) -> bool:
    return _under_way.get(claim, 0) > 0


def _require_exclusive(hold: HoldState) -> None:
    if hold.mode_of(hold.grants[0]) not in (MUTEX, WRITE):
        raise TypeError("only a mutex or a write lock has a transaction: other holders may be at work too")


class _Block(Enum):
    """Where the program is, relative to the transaction's `async with`."""

    BEFORE = auto()
    INSIDE = auto()
    AFTER = auto()


class Transaction(AsyncCoreCommands):
    """Buffers redis-py commands, and applies them when its `async with` block ends without an exception.

    `results` then has their replies. Leaving the block raises LockLostError or LockUnavailableError if nothing was
    written, and LockOutcomeUnknownError if the reply was lost.

    Testing the truth of a buffered command is a TypeError, since it has no reply yet. As with MULTI, a command that
    fails rolls nothing back; its error is raised, and is in `results` too. A LockLostError from the lock's own exit
    says nothing about transactions that had already ended.

    Keep transactions small: they share a connection with renewals, and take turns on it, at two round trips each.
    """

    _is_async_client: Literal[True]  # only for type checkers, which choose redis-py's overloads by it

    def __new__(cls, hold: HoldState, claim: ServerClaim, client: Client) -> Self:
        kind: type[Self] = _with_commands(cls, library_of(client))
        return super().__new__(kind)

    def __init__(self, hold: HoldState, claim: ServerClaim, client: Client) -> None:
        _require_exclusive(hold)
        self.results: list[Reply] = []
        self._hold = hold
        self._client: Untyped = client
        self._refusal: type[Exception] = library_of(client).errors.ResponseError
        self._claim = claim
        self._encoder = client.get_encoder()
        self._commands: list[tuple[object, bytes, dict[str, object]]] = []
        self._block = _Block.BEFORE

    def execute_command(self, *args: object, **options: object) -> Untyped:
        """Buffer any command. Raises ValueError for one that would change the connection, and for EVALSHA.

        A missing script would fail the transaction halfway, so use EVAL.
        """
        if self._block is not _Block.INSIDE:
            raise RuntimeError("a transaction takes commands only inside its `async with` block")
        words = (*self._encoder.encode(args[0]).split(), *map(self._encoder.encode, args[1:]))
        if words[0].upper() in _REFUSED:
            raise ValueError(f"{args[0]} can't be part of a transaction")
        if words[0].upper().startswith(b"EVALSHA"):
            raise ValueError("use eval() in a transaction: with evalsha(), a missing script would fail it halfway")
        self._commands.append((args[0], pack_command(tuple(map(bytes, words))), options))
        return _Buffered(self)

    def get_encoder(self) -> Untyped:
        """The encoder of the lock's client."""
        return self._encoder

    def __await__(self) -> Generator[None, None, Self]:
        """As on a redis-py pipeline, a buffered command may be awaited."""
        yield from ()
        return self

    async def __aenter__(self) -> Self:
        if self._block is not _Block.BEFORE:
            raise RuntimeError("a transaction can be used only once")
        self._require_held()
        _require_exclusive(self._hold)  # it may have been downgraded since
        self._block = _Block.INSIDE
        _under_way[self._claim] = _under_way.get(self._claim, 0) + 1
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._take_results(await self._leave(error))

    async def _leave(self, error: BaseException | None) -> list[Reply] | None:
        """Redis's replies, if the commands were applied."""
        if self._block is not _Block.INSIDE:
            return None
        self._block = _Block.AFTER
        try:
            return await self._commit() if error is None else None
        finally:
            _under_way[self._claim] -= 1

    async def _commit(self) -> list[Reply]:
        self._require_held()
        claim, reply_by = self._claim, clock.now() + LONG_REPLY_TIME
        script, arguments = claim.script("renew", None), claim.renewal_arguments(0, 0)
        commit = Commit(claim.session.router, claim.name, script, (claim.keys.lock,), arguments, reply_by)
        commit.owner_id = claim.owner_id
        commit.writes = [packed for _, packed, options in self._commands if EMPTY_RESPONSE not in options]
        try:
            replies = await claim.submit(commit)
        except asyncio.CancelledError:
            if commit.may_have_run and self._hold.lost_error():  # a plain loss would invite a second write
                self._hold.grants[0].explain = partial(outcome_unknown, self._hold.name, self._claim.owner_id)
            raise
        if replies is None:
            if not self._hold.ended:
                self._hold.grants[0].lose(Loss.GONE)
            self._hold.check()  # raises
        assert replies is not None
        if isinstance(replies, Exception):
            raise replies
        return replies

    def _take_results(self, replies: list[Reply] | None) -> None:
        """This runs the application's response callbacks, so it is for the application's thread, and needs no loop."""
        if replies is None:
            return
        rest = iter(replies)
        self.results = [
            options[EMPTY_RESPONSE] if EMPTY_RESPONSE in options else self._convert(name, options, next(rest))
            for name, _, options in self._commands
        ]
        for result in self.results:
            if isinstance(result, self._refusal):
                raise result

    def _require_held(self) -> None:
        self._hold.check()
        self._hold.require_open()

    def _convert(self, name: object, options: dict[str, object], reply: Reply) -> Reply:
        if isinstance(reply, self._refusal):
            return reply
        if NEVER_DECODE not in options:
            reply = self._decode(reply)
        callback = self._client.response_callbacks.get(name)
        options = {key: value for key, value in options.items() if key not in ("keys", NEVER_DECODE)}
        return callback(reply, **options) if callback else reply

    def _decode(self, reply: Reply) -> Reply:
        if isinstance(reply, dict):
            return {self._decode(key): self._decode(value) for key, value in reply.items()}
        if isinstance(reply, (list, set)):
            return type(reply)(map(self._decode, reply))
        return self._encoder.decode(reply)


@cache
def _with_commands(kind: type, library: Library) -> type:
    """`kind` with the library's own command methods, whose options its response callbacks expect."""
    if issubclass(kind, library.commands):
        return kind
    ours = {name: vars(kind)[name] for name in ("__module__", "__doc__", "__init__", "execute_command", "get_encoder")}
    return type(kind.__name__, (library.commands, kind), ours)


class _Buffered:
    """What a command returns. It can be awaited or chained, as on a pipeline, but it is not the command's reply."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def __getattr__(self, name: str) -> Untyped:
        return getattr(self._transaction, name)

    def __await__(self) -> Generator[None, None, Self]:
        yield from ()
        return self

    def __bool__(self) -> bool:
        raise TypeError("a command in a transaction has not run yet: read through the client, or see tx.results after")
