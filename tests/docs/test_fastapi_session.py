"""The FastAPI example's lock, around a real SQLAlchemy session."""

import asyncio
import importlib
import sys
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, Request
from sqlalchemy.ext.asyncio import AsyncSession

from aiolock import AsyncRedisLock

from ..support.waiting import until

EXAMPLE = "examples.fastapi_flash_sale"


@pytest.fixture
async def sale(server, tmp_path, monkeypatch):
    """The example, with 10 of item 42, and two more routes that wire the session wrongly."""
    monkeypatch.setenv("REDIS_URL", server.url)
    monkeypatch.setenv("DATABASE_URL", f"sqlite+aiosqlite:///{tmp_path}/sale.db")
    sale = importlib.import_module(EXAMPLE)
    del sys.modules[EXAMPLE]  # it reads its settings as it loads

    async def plain_session():
        async with sale.new_session() as session:
            yield session
            await session.commit()

    usual = Annotated[AsyncSession, Depends(plain_session)]
    early = Annotated[AsyncSession, Depends(plain_session, scope="function")]

    @sale.app.post("/items/{item}/default-scope")
    async def default_scope(request: Request, item: int, hold: sale.ItemHold, session: usual):
        return await sale.order(request, item, session)

    @sale.app.post("/items/{item}/listed-first")
    async def listed_first(request: Request, item: int, session: early, hold: sale.ItemHold):
        return await sale.order(request, item, session)

    async with sale.lifespan(sale.app):
        async with sale.engine.begin() as connection:
            await connection.run_sync(sale.Base.metadata.create_all)
        async with sale.new_session.begin() as session:
            session.add(sale.Item(id=42, stock=10))
        yield sale


async def post(sale, route):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(sale.app), base_url="http://shop") as http:
        return (await http.post(f"/items/42/{route}")).status_code


async def stock(sale):
    async with sale.new_session() as session:
        return (await session.get(sale.Item, 42)).stock


@pytest.mark.parametrize(("route", "left"), [("order", 8), ("default-scope", 9), ("listed-first", 9)])
async def test_two_sales_both_count_only_if_the_commit_precedes_the_release(sale, client, monkeypatch, route, left):
    commit, commits, go_on = AsyncSession.commit, [], asyncio.Event()

    async def slow_commit(session):
        commits.append(session)
        await go_on.wait()
        await commit(session)

    async def second_has_read_or_queues():
        info = await AsyncRedisLock(client, "sale:42:lock").info()
        return len(commits) == 2 or (info and info.waiting)

    monkeypatch.setattr(AsyncSession, "commit", slow_commit)
    first = asyncio.create_task(post(sale, route))
    await until(lambda: commits)
    second = asyncio.create_task(post(sale, route))
    await until(second_has_read_or_queues)
    go_on.set()
    assert (await first, await second, await stock(sale)) == (200, 200, left)


async def test_a_failed_commit_is_no_200_and_frees_the_lock(sale, client, monkeypatch):
    async def refuse(session):
        raise sale.HTTPException(500)

    monkeypatch.setattr(AsyncSession, "commit", refuse)
    assert (await post(sale, "order"), await stock(sale)) == (500, 10)
    assert not await client.exists("sale:42:lock")
