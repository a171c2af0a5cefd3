"""redis-py's `Lock` as a careful user would run it, with as much of aiolock's interface as a worker needs.

It is extended every third of the lease. The body is cancelled when an extension is refused, or when a lease has passed
since the last one that was confirmed was sent.
"""

import asyncio
import contextlib
import inspect
import time
from time import monotonic

from redis.asyncio import RedisCluster
from redis.asyncio.lock import Lock
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff
from redis.exceptions import LockNotOwnedError, RedisClusterException, RedisError

import aiolock

from .plan import LEASE

POLL = 0.02
TRUSTED = LEASE * 0.99
FAILURES = RedisError, RedisClusterException, OSError


def prompt_cluster_settings():
    """By default the client finds a promoted replica only after the holds that the failover lost have ended."""
    settings = {"retry": Retry(ConstantBackoff(POLL), 10), "topology_refresh_min_interval": POLL}
    known = inspect.signature(RedisCluster.__init__).parameters
    return {name: value for name, value in settings.items() if name in known}


class TimedLock(Lock):
    async def do_acquire(self, token):
        self.deadline = monotonic() + TRUSTED
        self.fences = {self.name: time.time_ns() // 1000}  # no fence, but it dates the grant as one does
        self.owner = token.decode()
        return await super().do_acquire(token)

    @property
    def remaining(self):
        return max(0.0, self.deadline - monotonic())


@contextlib.asynccontextmanager
async def careful_lock(client, name, wait):
    lock = TimedLock(client, name, timeout=LEASE, sleep=POLL, blocking_timeout=wait, thread_local=False)
    try:
        acquired = await lock.acquire()
    except FAILURES as error:
        raise aiolock.LockUnavailableError(name) from error
    if not acquired:
        raise aiolock.LockTimeoutError(name)
    try:
        if not lock.remaining:
            raise TimeoutError
        async with asyncio.timeout(lock.remaining) as limit:
            extender = asyncio.create_task(_extend(lock, limit))
            try:
                yield lock
            finally:
                extender.cancel()
    except TimeoutError:
        raise aiolock.LockLostError(name) from None
    finally:
        with contextlib.suppress(*FAILURES):
            await lock.release()


async def _extend(lock, limit):
    while True:
        await asyncio.sleep(max(POLL, lock.remaining - LEASE * 2 / 3))
        sent, lost = monotonic(), False
        try:
            await lock.extend(LEASE, replace_ttl=True)
        except LockNotOwnedError:
            lost = True
        except FAILURES:
            continue
        if limit.expired() or asyncio.current_task().cancelling():
            return
        if lost:
            limit.reschedule(0)
            return
        lock.deadline = sent + TRUSTED
        limit.reschedule(lock.deadline)
