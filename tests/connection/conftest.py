import contextlib
import importlib
import inspect

import pytest

from aiolock import AsyncRedisLock
from aiolock.blocking import RedisLock


class Side:
    """One module's clients, such as valkey.asyncio's, with the lock that takes them."""

    def __init__(self, name, stack):
        self.name, self.module, self.sync = name, importlib.import_module(name), "." not in name
        self.lock = RedisLock if self.sync else AsyncRedisLock
        self._stack = stack

    def closing(self, client):
        self._stack.callback(client.close) if self.sync else self._stack.push_async_callback(client.aclose)
        return client

    async def result(self, value):
        return await value if inspect.isawaitable(value) else value

    async def use(self, lock):
        hold = await self.result(lock.acquire())
        await self.result(hold.release())
        assert hold.fence > 0


@pytest.fixture(params=["redis", "redis.asyncio", "valkey", "valkey.asyncio"])
async def side(request):
    async with contextlib.AsyncExitStack() as stack:
        yield Side(request.param, stack)
