"""The types of what the twins take and return, for editors and type checkers."""

from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

T = TypeVar("T")

Duration = float | timedelta
Call: TypeAlias = Coroutine[Any, Any, T]  # what an `async def` returns


class Client(Protocol):
    """An asyncio client of redis-py or valkey-py, by shape."""

    def __aenter__(self) -> object: ...

    def get_encoder(self) -> object: ...


class SyncClient(Protocol):
    """A synchronous one."""

    def __enter__(self) -> object: ...

    def get_encoder(self) -> object: ...


class Options(TypedDict, total=False):
    """The options that every kind takes."""

    lease: Duration
    wait: Duration | None
    renew: bool
    max_hold: Duration | None
    reentry: Literal["nested", "task"]
    label: str | None
    replicas: int | None
    max_waiters: int | None
    warn_after: Duration | None
    group: str | None


class MutexOptions(Options, total=False):
    """Those of a mutex."""

    min_hold: Duration | None


class SemaphoreOptions(Options, total=False):
    """Those of a semaphore."""

    permits: int | None
    resizable: bool


class Defaults(MutexOptions, SemaphoreOptions, total=False):
    """Those of any kind."""


class AsyncOptions(Options, total=False):
    """In asyncio, each kind has one more."""

    cancel_on_loss: bool


class AsyncMutexOptions(AsyncOptions, MutexOptions, total=False):
    """Those of an asyncio mutex."""


class AsyncSemaphoreOptions(AsyncOptions, SemaphoreOptions, total=False):
    """Those of an asyncio semaphore."""


class AsyncDefaults(AsyncOptions, Defaults, total=False):
    """Those of any asyncio kind."""


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration
