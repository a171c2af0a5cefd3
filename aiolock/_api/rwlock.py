"""Many readers or one writer."""

from functools import cached_property
from typing import Unpack

from .._base.keywords import check_keywords
from .._base.modes import READ, WRITE
from .._base.options import ServerOptions, check_options
from .._net.libraries import Client
from .base import AsyncBaseLock
from .clients import check_client
from .server import ServerLock


class _Side(ServerLock):
    """The `read` or the `write` of an AsyncRedisReadWriteLock."""

    def __repr__(self) -> str:
        return f"<AsyncRedisReadWriteLock.{self._mode.access} {self._name!r}>"


class AsyncRedisReadWriteLock:
    """`read` and `write` are locks on `name`, with AsyncRedisLock's methods and options (but for `min_hold`).

    They are granted in arrival order, and adjacent readers enter together. A writer may nest a read. A reader that
    asks to write gets LockConflictError at once, since it would wait for itself.
    """

    def __init__(self, client: Client, name: str, **options: Unpack[ServerOptions]) -> None:
        check_client(client, "RedisReadWriteLock")
        check_keywords(self, options, ServerOptions.__optional_keys__)
        checked = check_options(**options)
        self.read: AsyncBaseLock = _Side(client, name, READ, checked)
        self.write: AsyncBaseLock = _Side(client, name, WRITE, checked)
        self._name = name

    @cached_property
    def name(self) -> str:
        """The Redis key."""
        return self._name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"
