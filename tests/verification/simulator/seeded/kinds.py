"""The kinds of lock that actors take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf

from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore, AsyncRedlock


@dataclass(frozen=True)
class Kind:
    """One way to take some names, and what is promised for it."""

    title: str
    names: tuple[str, ...]
    make: Callable  # from a process's clients and the options, the lock
    servers: int = 1  # it is kept on that many, from the first
    company: float = 1  # how many may hold a name at once, if all are of this kind; or how many permits
    permits: int = 1  # that each hold takes
    resizable: bool = False  # others on its name have another limit
    inner: tuple["Kind", ...] = ()  # other kinds that a holder may re-enter with
    reenters: bool = True
    has_transaction: bool = False
    has_min_hold: bool = False
    hands_on: bool = True  # has detach and adopt
    queues: bool = True
    downgraded: "Kind | None" = None
    crowded: bool = False  # so many take it at once that the server keeps an index


def mutex(name):
    def make(clients, **options):
        return AsyncRedisLock(clients[0], name, **options)

    return Kind(f"mutex {name}", (name,), make, has_transaction=True, has_min_hold=True)


def multilock(*names):
    def make(clients, **options):
        return AsyncRedisMultiLock(clients[0], names, **options)

    return Kind(f"multilock {'+'.join(names)}", names, make, inner=tuple(map(mutex, names)), hands_on=False)


def read(name):
    def make(clients, **options):
        return AsyncRedisReadWriteLock(clients[0], name, **options).read

    return Kind(f"read {name}", (name,), make, company=inf)


def write(name):
    def make(clients, **options):
        return AsyncRedisReadWriteLock(clients[0], name, **options).write

    return Kind(f"write {name}", (name,), make, inner=(read(name),), has_transaction=True, downgraded=read(name))


def semaphore(name, limit, permits=None, resizable=False):
    def make(clients, **options):
        return AsyncRedisSemaphore(clients[0], name, limit, permits=permits, resizable=resizable, **options)

    title = f"{permits or 1} of {limit} permits of {name}"
    return Kind(title, (name,), make, company=limit, permits=permits or 1, resizable=resizable, reenters=False)


def redlock(name, servers):
    def make(clients, **options):
        return AsyncRedlock(clients[:servers], name, **options)

    return Kind(f"redlock {name}", (name,), make, servers=servers, hands_on=False, queues=False)


def crowded(kind):
    return replace(kind, crowded=True)


# A seed plays with one or two families, so that its actors meet each other often.
FAMILIES = [
    [mutex("a")],
    [mutex("a"), mutex("b"), multilock("a", "b"), multilock("b", "c"), multilock("a", "b", "c")],
    [read("rw"), read("rw"), write("rw")],
    [semaphore("two", 2)],
    [semaphore("three", 3)],
    [semaphore("nine", 9)],  # nobody waits, so an expired permit stays in the key
    [semaphore("weighted", 5, permits) for permits in (1, 2, 3, 5)],
    [semaphore("resized", limit, resizable=True) for limit in (1, 2, 3)],
    [semaphore("both", limit, permits, resizable=True) for limit, permits in ((3, 1), (3, 3), (6, 2), (6, 4))],
    [redlock("red3", 3)],
    [redlock("red4", 4)],
    [redlock("red5", 5)],
]
# These cost several times as much, so few seeds have one.
CROWDS = [
    [crowded(semaphore("many", 27))],
    [crowded(semaphore("heavy", 45, 1)), crowded(semaphore("heavy", 45, 2)), semaphore("heavy", 45, 20)],
    [crowded(read("library")), write("library")],
]
