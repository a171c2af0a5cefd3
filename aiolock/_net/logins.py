"""Credential providers: a synchronous one is asked off the loop, and a streaming one is asked again and again."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base import clock
from .._base.background import Background
from .libraries import library_of
from .lookups import own_threads

REST = 200  # a streaming provider is left alone for this many times as long as it took to answer
LONGEST_REST = 60.0


@dataclass(frozen=True)
class BlockingProvider:
    """Equal for one provider. It also hides a streaming one, whose only listener an asyncio client would replace."""

    provider: Any = field(repr=False)

    async def get_credentials_async(self) -> Any:
        return await asyncio.get_running_loop().run_in_executor(None, self.provider.get_credentials)


async def log_in_off_loop(connection: Any) -> None:
    """A connect hook, because valkey-py and early redis-py would call even a wrapped provider on the loop."""
    blocking = connection.credential_provider
    credentials = await blocking.get_credentials_async()
    fixed = library_of(connection).sync.UsernamePasswordCredentialProvider
    connection.credential_provider = fixed(*(None, *credentials)[-2:]) if credentials else None
    try:
        await connection.on_connect()
    finally:
        connection.credential_provider = blocking


class TokenWatch:
    """Notices a streaming provider's new token by asking, since the provider's one listener is the client."""

    def __init__(self, background: Background, on_change: Callable[[Sequence[Any]], None]) -> None:
        self._background = background
        self._on_change = on_change
        self._credentials: Sequence[Any] | None = None
        self._asking: asyncio.Task[None] | None = None
        self._due = 0.0

    def look(self, provider: Any) -> None:
        streams = hasattr(provider.provider if isinstance(provider, BlockingProvider) else provider, "is_streaming")
        if streams and (self._asking is None or (self._asking.done() and clock.now() >= self._due)):
            self._asking = self._background.spawn(self._ask(provider), "login")

    def close(self) -> None:
        if self._asking is not None:
            self._asking.cancel()

    async def _ask(self, provider: Any) -> None:
        began, known = clock.now(), self._credentials
        with contextlib.suppress(Exception), own_threads(self._background.loop):  # the next login reports a failure
            async with asyncio.timeout(LONGEST_REST):
                self._credentials = tuple(await provider.get_credentials_async())
        self._due = clock.now() + min(REST * (clock.now() - began), LONGEST_REST)
        if self._credentials and known is not None and self._credentials != known:
            self._on_change(self._credentials)
