"""Many readers or one writer."""

from typing import Unpack

from .._base.keywords import check_keywords
from .._base.modes import READ, WRITE
from .._base.options import ServerOptions, check_options
from .._net.libraries import Client
from .base import AsyncBaseLock, LockFacts
from .clients import check_client, check_name_on
from .driver import Driver


class _Side(AsyncBaseLock):
    """The `read` or the `write` of an AsyncRedisReadWriteLock."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __repr__(self) -> str:
        return f"<AsyncRedisReadWriteLock.{self._driver.mode.access} {self.name!r}>"


class AsyncRedisReadWriteLock(LockFacts):
    """`read` and `write` are locks on `name`, with AsyncRedisLock's methods and options (but for `min_hold`).

    They are granted in arrival order, and adjacent readers enter together. A writer may nest a read. A reader that
    asks to write gets LockConflictError at once, since it would wait for itself.

    Each reader has its own lease. A nested read keeps the write lock until both have ended. A queued writer that
    freezes, or dies without Redis noticing, keeps later readers out until the present ones have left and its turn has
    passed.
    """

    def __init__(self, client: Client, name: str, **options: Unpack[ServerOptions]) -> None:
        check_keywords(self, options, ServerOptions.__optional_keys__)
        names, checked = (check_name_on(check_client(client, "RedisReadWriteLock"), name),), check_options(**options)
        self._driver = Driver(client, names, READ, checked)
        self.read: AsyncBaseLock = _Side(self._driver)
        self.write: AsyncBaseLock = _Side(Driver(client, names, WRITE, checked))
