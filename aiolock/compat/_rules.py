"""What redis-py's Lock means by its arguments, results and errors, for both classes of aiolock.compat."""

import contextlib
import threading
from collections.abc import Iterator
from decimal import Decimal
from itertools import takewhile
from math import inf
from numbers import Real
from types import SimpleNamespace
from typing import Any, Literal, Protocol, Self, TypeAlias

from .._api.clients import Client, check_key_on, errors_of
from .._api.tokens import StandIn, Taken, TokenMutex
from .._base import clock
from .._base.errors import LockConflictError, LockUnavailableError
from .._base.log import log
from .._base.options import SHORTEST_LEASE, Options

Name = str | bytes | bytearray | memoryview | int | float
Token = str | bytes
AsGiven: TypeAlias = Any  # a client or a name: each class of redis-py and valkey-py annotates them differently

LONGEST_TIMEOUT = 1e10  # Lua counts that many ms exactly, and 300 years are as good as more
_LONGEST_IN_REDIS = 2**63 / 1000
_SCRIPTS = (
    "lua_release",
    "lua_extend",
    "lua_reacquire",
    "LUA_RELEASE_SCRIPT",
    "LUA_EXTEND_SCRIPT",
    "LUA_REACQUIRE_SCRIPT",
)


class RedisPyLock:
    """The state and the rules. Its coroutines may run on another thread, so they never touch `local`."""

    valkey: AsGiven

    def __init__(
        self,
        redis: AsGiven,
        name: Name,
        timeout: float | None = None,
        sleep: float = 0.1,
        blocking: bool = True,
        blocking_timeout: float | None = None,
        thread_local: bool = True,
        raise_on_release_error: bool = True,
    ) -> None:
        self.redis: AsGiven = redis
        self.name: AsGiven = name
        self.timeout = timeout
        self.sleep = sleep
        self.blocking = blocking
        self.blocking_timeout = blocking_timeout
        self.thread_local = bool(thread_local)
        self.raise_on_release_error = raise_on_release_error
        self.local = threading.local() if self.thread_local else SimpleNamespace()
        self.local.token = None
        self._terms(True, None)  # refuses bad ones at once
        self.register_scripts()
        for subclass in takewhile(lambda kind: kind is not RedisPyLock, type(self).__mro__):
            for attribute in _SCRIPTS:
                _refuse_script(attribute, vars(subclass).get(attribute))

    def __setattr__(self, attribute: str, value: AsGiven) -> None:
        """redis-py reads its client and its name at each call."""
        if attribute in ("redis", "valkey"):  # each library's own class has it under the library's name
            self._client: Client = self._asyncio_client(value)
            self._encoder, self._errors = self._client.get_encoder(), errors_of(value)
            vars(self).update(redis=value, valkey=value)
            if "name" in vars(self):
                self.name = self.name
        elif attribute == "name":
            key = check_key_on(self._client, _Key.of(value, self._encoder))
            self._mutex: TokenMutex = TokenMutex(self._client, key)
        elif attribute in _SCRIPTS:
            _refuse_script(attribute, value)
        super().__setattr__(attribute, value)

    def register_scripts(self) -> None:
        """Does nothing: each connection is sent the scripts that it needs."""

    def _asyncio_client(self, redis: AsGiven) -> Client:
        raise NotImplementedError

    # On the caller's thread

    @property
    def _token(self) -> Token | None:
        return getattr(self.local, "token", None)  # other threads start without one

    def _encode(self, token: Token) -> bytes:
        return bytes(self._encoder.encode(token))

    def _token_to_take(self, token: Token | None) -> bytes:
        return clock.new_id().replace("-", "").encode() if token is None else self._encode(token)

    def _terms(self, blocking: bool | None, blocking_timeout: float | None) -> Options:
        """Read anew for each acquire, since callers may set the attributes."""
        patience = self.blocking_timeout if blocking_timeout is None else blocking_timeout
        wait = inf if patience is None else max(0, _seconds("blocking_timeout", patience, -inf, inf))
        if not (self.blocking if blocking is None else blocking):
            wait = 0
        lease = self._lease()
        return Options(max(lease, SHORTEST_LEASE), wait, renew=False) if lease else Options(wait=wait)

    def _lease(self) -> float:
        return _seconds("timeout", self.timeout, 0, _LONGEST_IN_REDIS) if self.timeout else 0

    def _check_extensible(self, verb: str) -> None:
        if self._token is None:
            raise self._refusal(f"can't {verb} it, as it was not acquired")
        if self.timeout is None:
            raise self._refusal(f"can't {verb} it, as it has no timeout")

    @contextlib.contextmanager
    def _releasing(self) -> Iterator[Token]:
        """Gives the token, and forgets it once Redis has answered. After an outage it is kept for another try."""
        token = self._token
        if token is None:
            raise self._refusal("can't release it, as it was not acquired or is already released")
        try:
            yield token
        except self._errors.LockNotOwnedError:
            self._forget(token)
            raise
        self._forget(token)

    def _forget(self, token: Token) -> None:
        if self._token == token:  # tasks share `local`, and the next holder may have set it by now
            self.local.token = None

    @contextlib.contextmanager
    def _leaving_block(self) -> Iterator[None]:
        try:
            yield
        except self._errors.LockError as error:
            if self.raise_on_release_error:
                raise
            log.warning("%s", error)

    def _still_busy(self) -> Exception:
        return self._refusal("it stayed busy for the time allowed")

    # On the loop

    async def _take(self, token: bytes, options: Options, who: StandIn) -> Taken | None:
        with self._own_errors():
            return await self._mutex.acquire(token, options, who)

    async def _release(self, token: Token) -> None:
        with self._own_errors():
            if not await self._mutex.release(self._encode(token)):
                raise self._not_owned("release")

    async def _extend(self, token: Token | None, seconds: float, add: bool) -> Literal[True]:
        ms = int(max(0, _seconds("additional_time", seconds, -inf, _LONGEST_IN_REDIS)) * 1000)
        with self._own_errors():
            if token is None or not await self._mutex.extend(self._encode(token), ms, add):
                raise self._not_owned("extend")
        return True

    async def _owned(self, token: Token | None) -> bool:
        with self._own_errors():
            return token is not None and await self._mutex.owned(self._encode(token))

    async def _locked(self) -> bool:
        with self._own_errors():
            return await self._mutex.locked()

    # Errors

    @contextlib.contextmanager
    def _own_errors(self) -> Iterator[None]:
        """Callers catch those of their client's library."""
        try:
            yield
        except LockUnavailableError as error:
            raise self._errors.ConnectionError(str(error)) from error
        except LockConflictError as error:
            raise self._errors.LockError(str(error), lock_name=self.name) from error

    def _refusal(self, why: str) -> Exception:
        error: Exception = self._errors.LockError(f"lock {self.name!r}: {why}", lock_name=self.name)
        return error

    def _not_owned(self, verb: str) -> Exception:
        message = f"lock {self.name!r}: can't {verb} it, as it is no longer owned"
        error: Exception = self._errors.LockNotOwnedError(message, lock_name=self.name)
        return error


class _Encoder(Protocol):
    """That of a client."""

    encoding: str

    def encode(self, value: Name, /) -> bytes | memoryview: ...


class _Key(str):
    """A name as text, for messages, that encodes to the key of redis-py's lock even if that key is no text."""

    _bytes: bytes

    @classmethod
    def of(cls, name: Name, encoder: _Encoder) -> Self:
        if isinstance(name, bool) or not isinstance(name, Name):
            raise TypeError(f"name must be text, bytes or a number, not {type(name).__name__}")
        try:
            encoded = bytes(name if isinstance(name, bytearray) else encoder.encode(name))  # an old encoder refuses one
        except UnicodeEncodeError as error:
            raise ValueError(f"name is not valid {encoder.encoding}: {error.reason}") from None
        try:
            key = cls(encoded.decode(encoder.encoding, "surrogateescape"))
        except UnicodeDecodeError:  # UTF-16 has no escape for a stray ASCII byte
            key = cls("".join(chr(0xDC00 + byte) for byte in encoded))
        key._bytes = encoded
        return key

    def encode(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        return self._bytes


def _refuse_script(attribute: str, script: object) -> None:
    if script is not None:
        raise TypeError(
            f"{attribute} can't be replaced, since aiolock.compat runs its own scripts. To set the time left, call "
            "extend(seconds, replace_ttl=True); or leave this lock on redis-py's class"
        )


def _seconds(argument: str, given: object, least: float, most: float) -> float:
    if not isinstance(given, Real | Decimal):
        raise TypeError(f"{argument} must be seconds, not {type(given).__name__}")
    seconds = float(given)
    if not least <= seconds <= most:  # NaN fails this too
        raise ValueError(f"{argument} must be from {least:g} to {most:g} seconds, not {seconds}")
    return min(seconds, LONGEST_TIMEOUT)
