"""The kinds of lock that two versions must share. Both import this, so it uses the public API alone."""

from collections.abc import Callable
from dataclasses import dataclass

import aiolock


@dataclass(frozen=True)
class Kind:
    make: Callable  # (client, name, **options) -> a lock
    make_reader: Callable | None = None  # the same, for a lock that any number may hold while nobody holds the first
    permits: int = 1
    fair: bool = True
    topologies: tuple = ("single", "cluster")


def multilock(client, name, **options):
    return aiolock.AsyncRedisMultiLock(client, [name, f"{name}-second"], **options)


def write_lock(client, name, **options):
    return aiolock.AsyncRedisReadWriteLock(client, name, **options).write


def read_lock(client, name, **options):
    return aiolock.AsyncRedisReadWriteLock(client, name, **options).read


def semaphore(client, name, limit=2, **options):
    return aiolock.AsyncRedisSemaphore(client, name, limit, **options)


KINDS = {
    "mutex": Kind(aiolock.AsyncRedisLock),
    "multilock": Kind(multilock),
    "read-write": Kind(write_lock, make_reader=read_lock),
    "semaphore": Kind(semaphore, permits=2),
    "redlock": Kind(aiolock.AsyncRedlock, fair=False, topologies=("independent",)),
}
