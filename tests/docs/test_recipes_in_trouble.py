"""The recipes under a frozen holder, and the way in for django-redis."""

import asyncio

import pytest
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from aiolock import AsyncRedisLock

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
