"""For type checkers only. Each ignored line is a mistake that they must see, since an unused ignore is an error."""

# pyright: reportUnnecessaryTypeIgnoreComment=error

from datetime import timedelta
from typing import assert_type

import redis
import redis.asyncio

from aiolock import AsyncLocks, AsyncRedisLock, AsyncRedisSemaphore, Hold, blocking

locks = AsyncLocks(lambda: redis.asyncio.Redis(), prefix="shop:", lease=timedelta(seconds=5), cancel_on_loss=False)
threads = blocking.Locks(redis.Redis(), min_hold=1)


class Shop:
    @locks.locked("{item}")
    async def sell(self, item: int, *, note: str = "") -> str:
        return note

    @locks.skip_if_busy(lambda self: "count", wait=1)
    async def count(self) -> int:
        return 1

    @threads.locked("{item}")
    def buy(self, item: int) -> str:
        return ""

    @threads.skip_if_busy("tidy")
    def tidy(self) -> int:
        return 1


@locks.once_per(60, "{day}")
async def digest(day: str) -> bytes:
    return b""


@threads.once_per(60, "{day}")
def report(day: str) -> bytes:
    return b""


async def get() -> int | None:
    return None


async def build(hold: Hold) -> int:
    return hold.fence


def resize(photo: str, *, width: int) -> float:
    return 1.0


async def in_asyncio(shop: Shop) -> None:
    assert_type(await shop.sell(1, note=""), str)
    assert_type(await shop.count(), int | None)
    assert_type(await digest("Monday"), bytes | None)
    assert_type(await locks.lead("a", build), int)
    assert_type(await locks.single_flight("a", get, build), int)
    assert_type(locks("a", min_hold=1), AsyncRedisLock)
    assert_type(locks.semaphore("a", 2, permits=1), AsyncRedisSemaphore)
    assert_type(await locks.current_hold().run_in_thread(resize, "a", width=1), float)
    await locks.current_hold().run_in_thread(resize, "a", width="1")  # type: ignore[arg-type]
    await shop.sell("1")  # type: ignore[arg-type]
    await digest()  # type: ignore[call-arg]
    locks("a", timeout=1)  # type: ignore[call-arg]
    locks.locked("a", lease="1")  # type: ignore[arg-type]
    locks.multi(["a"], min_hold=1)  # type: ignore[call-arg]
    locks.locked("a")(resize)  # type: ignore[arg-type]
    AsyncLocks("redis://")  # type: ignore[arg-type]


def in_threads(shop: Shop) -> None:
    assert_type(shop.buy(1), str)
    assert_type(shop.tidy(), int | None)
    assert_type(report("Monday"), bytes | None)
    assert_type(threads.lead("a", lambda hold: hold.fence), int)
    assert_type(threads.current_hold(), blocking.Hold)
    report(1)  # type: ignore[arg-type]
    threads("a", cancel_on_loss=True)  # type: ignore[call-arg]
