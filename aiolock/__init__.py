"""Fair, cancellation-safe Redis locks for asyncio. aiolock.blocking has the same locks for threads.

The layers, each importing only from those below it:

    _cli/           the `aiolock` command, on the public API alone
    compat/         redis-py's interface
    blocking/       the same locks for threads
    _jobs/          AsyncLocks, and what its blocking twin shares, on the public API alone
    _api/           what users touch: the locks, Hold, scan; the one place that joins a feature to the core
    _features/      hand-over, transactions, multilocks, Redlock and the like, each by itself
    _store/         one name on one server: keys, lua/, replies, the claim
    _core/ | _net/  no Redis: leases, owners, waiting | no locks: connections, requests, topologies
    _base/          errors, options, modes, the clock, telemetry
"""

__version__ = "0.3.0"  # first, since telemetry reads it as it is imported

from ._api.base import AsyncBaseLock
from ._api.hold import Hold
from ._api.multilock import AsyncRedisMultiLock
from ._api.mutex import AsyncRedisLock
from ._api.redlock import AsyncRedlock
from ._api.rwlock import AsyncRedisReadWriteLock
from ._api.scan import scan
from ._api.semaphore import AsyncRedisSemaphore
from ._base.errors import (
    LockConflictError,
    LockError,
    LockLostError,
    LockNotHeldError,
    LockOutcomeUnknownError,
    LockTimeoutError,
    LockUnavailableError,
)
from ._base.info import Holder, LockInfo
from ._features.transaction import Transaction
from ._jobs.locks import AsyncLocks  # last, since it imports the names above from here

__all__ = [
    "AsyncBaseLock",
    "AsyncLocks",
    "AsyncRedisLock",
    "AsyncRedisMultiLock",
    "AsyncRedisReadWriteLock",
    "AsyncRedisSemaphore",
    "AsyncRedlock",
    "Hold",
    "Holder",
    "LockConflictError",
    "LockError",
    "LockInfo",
    "LockLostError",
    "LockNotHeldError",
    "LockOutcomeUnknownError",
    "LockTimeoutError",
    "LockUnavailableError",
    "Transaction",
    "scan",
]
