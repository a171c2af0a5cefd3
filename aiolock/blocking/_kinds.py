"""Each kind of blocking lock, made from its asyncio twin."""

from collections.abc import Iterable
from functools import cached_property
from typing import Unpack

from .._api.clients import SyncClient, asyncio_twin
from .._api.multilock import AsyncRedisMultiLock
from .._api.mutex import AsyncRedisLock
from .._api.redlock import AsyncRedlock
from .._api.rwlock import AsyncRedisReadWriteLock
from .._api.semaphore import AsyncRedisSemaphore
from .._base.keywords import check_keywords
from .._base.options import BasicOptions, Duration, ThreadServerOptions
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
        super().__init__(AsyncRedisLock(asyncio_twin(client), name, min_hold=min_hold, **options))


class RedisMultiLock(BaseLock):
    """All of `names` or none, as AsyncRedisMultiLock."""

    def __init__(self, client: SyncClient, names: Iterable[str], **options: Unpack[ThreadServerOptions]) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        super().__init__(AsyncRedisMultiLock(asyncio_twin(client, "RedisMultiLock"), names, **options))


class _Side(BaseLock):
    """The read lock or the write lock of a RedisReadWriteLock."""

    def __init__(self, twin: AsyncRedisReadWriteLock, side: str) -> None:
        super().__init__(getattr(twin, side))
        self._side = side

    def __repr__(self) -> str:
        return f"<RedisReadWriteLock.{self._side} {self.name!r}>"


class RedisReadWriteLock:
    """`read` and `write` are blocking locks on `name`, as those of AsyncRedisReadWriteLock."""

    def __init__(self, client: SyncClient, name: str, **options: Unpack[ThreadServerOptions]) -> None:
        check_keywords(self, options, ThreadServerOptions.__optional_keys__)
        twin = AsyncRedisReadWriteLock(asyncio_twin(client, "RedisReadWriteLock"), name, **options)
        self.read: BaseLock = _Side(twin, "read")
        self.write: BaseLock = _Side(twin, "write")
        self._name = name

    @cached_property
    def name(self) -> str:
        """The Redis key."""
        return self._name

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name!r}>"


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
        super().__init__(AsyncRedisSemaphore(twin, name, limit, resizable=resizable, permits=permits, **options))


class Redlock(BaseLock):
    """A lock that a majority of `clients`, each on an independent server, must grant, as AsyncRedlock."""

    def __init__(self, clients: Iterable[SyncClient], name: str, **options: Unpack[BasicOptions]) -> None:
        if isinstance(clients, (str, bytes)) or not isinstance(clients, Iterable):
            raise TypeError(f"clients must be a list of clients, not {type(clients).__name__}")
        check_keywords(self, options, BasicOptions.__optional_keys__)
        twins = [asyncio_twin(client, "Redlock") for client in clients]
        super().__init__(AsyncRedlock(twins, name, **options))
