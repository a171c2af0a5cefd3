"""Fair, cancellation-safe Redis locks for asyncio.

The layers, each importing only from those below it:

    _locks/    the public classes; a kind of lock says only which claim to make
    _redis/    all I/O: claims (scripts and replies), commands, the subscriber, topologies, lua/
    _core/     no Redis: the acquire loop, holds, grants and their watchdog, clean-up
    _errors, _info, _options
"""

from ._core.hold import Hold
from ._errors import (
    LockConflictError,
    LockError,
    LockLostError,
    LockNotHeldError,
    LockTimeoutError,
    LockUnavailableError,
)
from ._info import Holder, LockInfo
from ._locks.mutex import AsyncRedisLock
from ._locks.redlock import AsyncRedlock

__all__ = [
    "AsyncRedisLock",
    "AsyncRedlock",
    "Hold",
    "Holder",
    "LockConflictError",
    "LockError",
    "LockInfo",
    "LockLostError",
    "LockNotHeldError",
    "LockTimeoutError",
    "LockUnavailableError",
]
