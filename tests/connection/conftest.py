import contextlib
import importlib
import inspect

import pytest

from aiolock import AsyncRedisLock
from aiolock._api.clients import asyncio_twin
from aiolock.blocking import RedisLock

from ..support.servers import HOST
from ..support.topologies import ClusterGroup, SentinelGroup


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


class Flavour:
    """Makes clients of one module, such as valkey.asyncio, and closes them after the test."""

    def __init__(self, name, stack):
        self.module = importlib.import_module(name)
        self.library, _, is_asyncio = name.partition(".")
        self.errors = importlib.import_module(f"{self.library}.exceptions")
        self.is_sync = not is_asyncio
        self._stack = stack

    def own(self, place, sentinel_kwargs=None, **settings):
        """A client as the user has it, of a Server or a group."""
        if isinstance(place, SentinelGroup):
            addresses = [(HOST, each.port) for each in place.sentinels]
            manager = self.module.Sentinel(addresses, sentinel_kwargs=sentinel_kwargs)
            for each in manager.sentinels:
                self.closing(each)
            return self.closing(manager.master_for(place.SERVICE, **settings))
        if isinstance(place, ClusterGroup):
            return self.closing(self.module.RedisCluster(host=HOST, port=place.masters[0].port, **settings))
        return self.closing(self.module.Redis(host=HOST, port=place.port, **settings))

    def client(self, place, **settings):
        """A client as the asyncio locks take it."""
        return self.adapt(self.own(place, **settings))

    def adapt(self, client):
        return asyncio_twin(client) if self.is_sync else client

    def closing(self, client):
        if self.is_sync:
            self._stack.callback(client.close)
        else:
            self._stack.push_async_callback(client.aclose)
        return client

    async def close(self):
        await self._stack.aclose()

    async def result(self, reply):
        return await reply if inspect.isawaitable(reply) else reply


@pytest.fixture(params=["redis", "valkey", "valkey.asyncio"])
async def flavour(request):
    async with contextlib.AsyncExitStack() as stack:
        yield Flavour(request.param, stack)


@pytest.fixture(params=["redis", "valkey"])
async def sync(request):
    async with contextlib.AsyncExitStack() as stack:
        yield Flavour(request.param, stack)


@pytest.fixture(scope="package")
def sentinels():
    with SentinelGroup(down_after_ms=600_000) as group:
        yield group


@pytest.fixture(scope="package")
def shards():
    with ClusterGroup() as group:
        yield group


@pytest.fixture(params=["server", *(pytest.param(each, marks=pytest.mark.full) for each in ("sentinels", "shards"))])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(request):
    """A name that no other test on a shared group has."""
    return f"{{{request.node.name}}}"
