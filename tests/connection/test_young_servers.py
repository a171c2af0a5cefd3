"""A server that has only just begun to serve holds first acquires back."""

import asyncio
import contextlib
import time

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore, AsyncRedlock, blocking
from aiolock._net import restarts

from ..support.servers import Server
from ..support.waiting import cancel, now, until, use

pytestmark = pytest.mark.usefixtures("real_hold_back")


@pytest.fixture
def for_ever(monkeypatch):
    """Whatever is held back at all never ends, so no test needs to time speed."""
    return lambda: monkeypatch.setattr(restarts, "HOLD_BACK", 600)


@contextlib.contextmanager
def held_back():
    started = time.monotonic()
    yield
    assert time.monotonic() - started >= 0.35


@pytest.mark.parametrize(
    "make",
    [
        lambda client: AsyncRedisLock(client, "lock", wait=0),
        lambda client: AsyncRedisLock(client, "lock", wait=0, replicas=0, lease=0.2),
        lambda client: AsyncRedisSemaphore(client, "lock", 2, wait=0),
    ],
)
async def test_the_first_acquire_is_held_back_and_no_later_one(server, client, for_ever, make):
    with held_back():
        await use(make(client))
    for_ever()
    server.admin.client_kill_filter(_type="normal")  # nor one on a new connection
    await use(make(client))


def test_so_is_a_blocking_one(server):
    with held_back(), blocking.RedisLock(server.admin, "lock", wait=0):
        pass


@pytest.mark.full
async def test_so_is_a_redlocks(closing):
    with Server() as one, Server() as two, Server() as three, held_back():
        await use(AsyncRedlock([closing(each.client()) for each in (one, two, three)], "lock", wait=0))


async def test_a_redlocks_first_vote_may_expire_while_another_is_held_back(server, client, closing):
    await use(AsyncRedisLock(client, "other"))
    with Server() as young:
        await use(AsyncRedlock([client, closing(young.client())], "lock", wait=0, lease=0.3))


@pytest.mark.full
async def test_nothing_is_held_back_once_it_is_two_seconds_old(server, client, for_ever):
    for_ever()
    await asyncio.sleep(2)
    await use(AsyncRedisLock(client, "lock", wait=0))


async def test_renewals_releases_and_inspection_pass_an_acquire_that_is_held_back(server, client, for_ever):
    hold = await AsyncRedisLock(client, "held").acquire()
    server.admin.save()
    for_ever()
    server.kill()
    server.process = None  # or the real value would be restored
    server.start()
    attempt = asyncio.create_task(use(AsyncRedisLock(client, "lock")))
    await hold.extend(600)
    assert await AsyncRedisLock(client, "held").locked()
    await hold.release()
    assert not attempt.done()
    await cancel(attempt)
    assert not server.admin.exists("lock", "held")


@pytest.mark.full
async def test_a_server_that_was_loading_for_long_counts_as_new(closing, monkeypatch):
    with Server("key-load-delay 60000", "rdbcompression no") as server:
        lock = AsyncRedisLock(closing(server.client()), "lock", wait=30)
        await use(lock)
        server.admin.mset({f"key:{i}": "x" * 2**21 for i in range(5)})  # it answers LOADING after each 2 MB
        server.admin.save()
        server.kill()
        observe = restarts.Runs.observe
        monkeypatch.setattr(restarts.Runs, "observe", lambda runs, info: observe(runs, info._replace(uptime=60)))
        starting = asyncio.create_task(asyncio.to_thread(server.start))
        await until(lambda: "RDB" in (server.folder / "log").read_text().rpartition("initialized")[2])
        attempt = asyncio.create_task(use(lock))
        await starting
        ready = now()
        await attempt
        assert now() - ready > 0.25  # `ready` is seen late
