"""Fair, cancellation-safe Redis locks for asyncio. aiolock.blocking has the same locks for threads.

The layers, each importing only from those below it:

    _cli/           the `aiolock` command, on the public API alone
    compat.py       redis-py's interface
    blocking/       the same locks for threads, through _api/seam.py
    _api/           what users touch: the locks, Hold, Transaction, scan
    _store/         locks as Redis keeps them: keys, lua/, replies, claims, quorums, commits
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
from ._api.transaction import Transaction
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

__all__ = [
    "AsyncBaseLock",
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
