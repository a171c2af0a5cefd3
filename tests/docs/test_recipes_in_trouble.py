"""The recipes under a frozen holder, a task group and unaligned loops, and the way in for django-redis."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support.waiting import cancel, until
from .test_docs import ROOT, blocks, run
from .test_recipe_page import Account, Base, load


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite+aiosqlite:///{tmp_path}/bank.db"


async def test_a_frozen_depositor_neither_blocks_nor_overwrites_its_successor(server, client, database_url):
    frozen, thaw = asyncio.Event(), asyncio.Event()

    class Freezing(AsyncSession):
        async def get(self, *arguments):
            account = await super().get(*arguments)
            frozen.set()
            await thaw.wait()
            return account

    engine = create_async_engine(database_url)
    new_session = async_sessionmaker(engine)
    # A frozen process hears of no loss, so here each deposit has a name of its own.
    deposit, names = load("deposit", redis=client, Account=Account), iter("ab")
    deposit.__globals__["AsyncRedisLock"] = lambda redis, _, **options: AsyncRedisLock(redis, next(names), **options)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with new_session.begin() as session:
            session.add(Account(id=1))
        first = asyncio.create_task(deposit(async_sessionmaker(engine, class_=Freezing), 1, 10))
        await asyncio.wait_for(frozen.wait(), 10)
        try:
            await asyncio.wait_for(deposit(new_session, 1, 25), 10)
        finally:
            thaw.set()
            await asyncio.wait([first])
        with pytest.raises(LookupError, match="nothing was deposited"):
            await first
        async with new_session() as session:
            assert (await session.get(Account, 1)).balance == 25
    finally:
        await engine.dispose()


async def test_unaligned_loops_run_the_job_once_in_each_hour(server, client):
    send_digest = AsyncMock()
    every_hour = load("every_hour", redis=client, send_digest=send_digest)
    for now in range(0, 4 * 3600, 1200):  # three hourly loops, twenty minutes apart
        every_hour.__globals__["time"] = Mock(time=Mock(return_value=now))
        await every_hour()
        for key in server.admin.keys("lock:digest*"):  # twenty minutes pass on the server too
            server.admin.expire(key, server.admin.ttl(key) - 1200)
    assert send_digest.await_count == 4


@pytest.mark.parametrize("checks", [False, True])
async def test_a_leader_with_a_task_group_campaigns_again(client, rival, checks):
    terms = []

    async def work(hold):
        try:
            await asyncio.Event().wait()
        finally:
            if checks:
                hold.check()

    async def lead(hold):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(work(hold))
            tasks.create_task(work(hold))
            terms.append(hold)

    campaign = asyncio.create_task(load("campaign", redis=client, lead=lead)())
    await until(lambda: terms)
    assert await AsyncRedisLock(rival, "lock:leader").force_release()
    await until(lambda: len(terms) == 2 or campaign.done())
    assert [hold.lost for hold in terms] == [True, False]
    await cancel(campaign)


async def test_a_leader_whose_subtask_meets_an_outage_campaigns_again(client):
    work = AsyncMock(side_effect=LockUnavailableError("Redis is away"))

    async def lead(hold):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(work())

    campaign = asyncio.create_task(load("campaign", redis=client, lead=lead)())
    await until(lambda: work.await_count == 2 or campaign.done())
    assert not campaign.done()
    await cancel(campaign)


IN_DJANGO = """
import os
from django.conf import settings

options = {"REDIS_CLIENT_CLASS": "__main__.QueueingRedis"}
backend = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"], "OPTIONS": options}
settings.configure(CACHES={"default": backend})
from django.core.cache import cache

with cache.lock("report", timeout=10) as lock:
    print(type(lock).__module__, lock.redis.type(":1:report"), cache.lock("report").acquire(blocking=False))
lock.redis.connection_pool.disconnect()
"""


@pytest.mark.full
def test_the_client_class_gives_django_redis_our_lock(server, tmp_path):
    [block] = [each for each in blocks(ROOT / "docs/migrating.md", "python") if "QueueingRedis" in each.code]
    source = f"from redis import Redis\nfrom aiolock.compat import Lock\n{block.code}{IN_DJANGO}"
    assert run("program", source, server, tmp_path) == "aiolock.compat b'hash' False\n"
