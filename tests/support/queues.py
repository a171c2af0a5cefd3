"""Watching a queue, and passing a name through it."""

import asyncio
import contextlib
from unittest import mock

from aiolock import AsyncRedisLock

from .clocks import slack
from .internals import keys_of
from .waiting import LONG, now, until, use


@contextlib.contextmanager
def within(seconds):
    start = now()
    yield
    assert now() - start < seconds + slack()


def no_polling():
    """With `no_timer`, this leaves a waiter nothing but messages."""
    return mock.patch("aiolock._core.waiters.POLL_EVERY", 3600)


def queue_of(admin, name):
    return admin.zrange(keys_of(name.encode())[1], 0, -1)


async def until_listening(admin, name, count=1):
    """Wait until `count` waiters are queued with a confirmed subscription."""
    await until(lambda: sum(entry.endswith(" L") for entry in queue_of(admin, name)) == count)


async def pushed_hand_off(admin, holder, waiter, name="job"):
    """Pass `name` from one client to another, by a message. Needs the `no_timer` fixture."""
    with no_polling():
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            wanted = AsyncRedisLock(waiter, name, lease=LONG)
            async with AsyncRedisLock(holder, name, lease=LONG) as first:
                second = tasks.create_task(use(wanted))
                await until_listening(admin, name)
                info = await wanted.info()
                assert ([each.owner for each in info.holders], info.waiting) == ([first.owner], 1)
    assert second.result().fence > first.fence
    assert not admin.exists(name)
