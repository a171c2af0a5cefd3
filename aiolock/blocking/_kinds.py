"""Each kind of blocking lock."""

from collections.abc import Iterable
from functools import partial
from typing import Unpack

from .._api.base import LockFacts
from .._api.clients import SyncClient, asyncio_twin, check_name_on
from .._api.driver import Driver
from .._api.multilock import MultiDriver
from .._api.redlock import RedlockDriver
from .._api.semaphore import permit_mode
from .._base.keywords import check_keywords
from .._base.modes import MUTEX, READ, WRITE
from .._base.options import BasicOptions, Duration, ThreadServerOptions, check_options
from ._lock import BaseLock


class RedisLock(BaseLock):
    """A fair, re-entrant lock on the Redis key `name`. Any number of threads may share one object.

    Args:
        client: A synchronous client of redis-py, valkey-py or fakeredis: a plain one, a Sentinel's master_for(...) or
            a Cluster client. The lock opens its own connections with the client's settings.
        name: The Redis key. No prefix is added.
        lease: How long the lock outlives a holder that died. By default 30 s.
        wait: How long to queue. None, the default: without limit. 0: one try.
        renew: False: a fixed lease. By default it is renewed each third of its length.
        max_hold: The hold is lost this long after its grant.
        reentry: "nested", the default: a thread may take the name again inside its own `with`.
            "task": after a bare `acquire()` too.
        label: Shown to operators beside the host, pid and thread name.
        replicas: A grant or renewal counts only once this many replicas acknowledge it.
            None, the default: the healthy ones, however many there are. 0: none.
        min_hold: The name stays taken until this long after the grant, however soon it is released.
        max_waiters: If the name is busy and this many wait already, a newcomer is told "busy" at once.
        warn_after: A hold that lasts longer logs one warning, with its owner's stack.
        group: The metrics' attribute `aiolock.group`: one of a few fixed words.

    Durations are seconds or a timedelta. There is no `cancel_on_loss`: nothing can interrupt a thread, so
    `hold.check()` and the end of the block tell of a loss.
    """

    def __init__(
        self, client: SyncClient, name: str, *, min_hold: Duration | None = None, **options: Unpack[ThreadServerOptions]
    ) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        twin, checked = asyncio_twin(client), check_options(min_hold=min_hold, **options)
        self._driver = Driver(twin, (check_name_on(twin, name),), MUTEX, checked)


class RedisMultiLock(BaseLock):
    """All of `names` or none, as AsyncRedisMultiLock."""

    def __init__(self, client: SyncClient, names: Iterable[str], **options: Unpack[ThreadServerOptions]) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        self._driver = MultiDriver(asyncio_twin(client, "RedisMultiLock"), names, check_options(**options))


class _Side(BaseLock):
    """The read lock or the write lock of a RedisReadWriteLock."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __repr__(self) -> str:
        return f"<RedisReadWriteLock.{self._driver.mode.access} {self.name!r}>"


class RedisReadWriteLock(LockFacts):
    """`read` and `write` are blocking locks on `name`, as those of AsyncRedisReadWriteLock."""

    def __init__(self, client: SyncClient, name: str, **options: Unpack[ThreadServerOptions]) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        twin, checked = asyncio_twin(client, "RedisReadWriteLock"), check_options(**options)
        self._driver = Driver(twin, (check_name_on(twin, name),), READ, checked)
        self.read: BaseLock = _Side(self._driver)
        self.write: BaseLock = _Side(Driver(twin, (name,), WRITE, checked))


class RedisSemaphore(BaseLock):
    """Up to `limit` leased permits on `name`, as AsyncRedisSemaphore."""

    def __init__(
        self,
        client: SyncClient,
        name: str,
        limit: int,
        *,
        resizable: bool = False,
        permits: int | None = None,
        **options: Unpack[ThreadServerOptions],
    ) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        twin = asyncio_twin(client, "RedisSemaphore")
        mode = permit_mode(limit, permits, resizable)
        self._driver = Driver(twin, (check_name_on(twin, name),), mode, check_options(**options))


class Redlock(BaseLock):
    """A lock that a majority of `clients`, each on an independent server, must grant, as AsyncRedlock."""

    def __init__(self, clients: Iterable[SyncClient], name: str, **options: Unpack[BasicOptions]) -> None:
        check_keywords(self, options, BasicOptions.__optional_keys__)
        twin_of = partial(asyncio_twin, blocking_name="Redlock")
        self._driver = RedlockDriver(clients, twin_of, name, check_options(**options))
