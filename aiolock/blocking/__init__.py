"""The same locks for threads and greenlets, without `await`. They stand in the same queues as the asyncio ones.

They drive the asyncio locks on one daemon thread, so renewal goes on while a body blocks or computes.
"""

from ._hold import Hold
from ._jobs import Locks
from ._kinds import RedisLock, RedisMultiLock, RedisReadWriteLock, RedisSemaphore, Redlock
from ._lock import BaseLock
from ._scan import scan

__all__ = [
    "BaseLock",
    "Hold",
    "Locks",
    "RedisLock",
    "RedisMultiLock",
    "RedisReadWriteLock",
    "RedisSemaphore",
    "Redlock",
    "scan",
]
