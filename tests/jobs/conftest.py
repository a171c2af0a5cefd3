"""A test is written once, with `await`. For the blocking twin, each call into the locks gets a thread."""

import asyncio
import contextlib
import functools
import time
import types

import pytest
import redis

from aiolock import AsyncLocks
from aiolock.blocking import Locks

from ..support.servers import Server


class InAsyncio:
    kind = AsyncLocks

    def function(self, body):
        """`body` as a function of this twin's kind. It may return an awaitable, which is waited for."""

        @functools.wraps(body)
        async def function(*arguments, **keywords):
            result = body(*arguments, **keywords)
            return await result if asyncio.iscoroutine(result) else result

        return function

    async def call(self, function, *arguments, **keywords):
        return await function(*arguments, **keywords)


class InThreads:
    kind = Locks

    def __init__(self):
        self.loop = asyncio.get_running_loop()

    def function(self, body):
        @functools.wraps(body)
        def function(*arguments, **keywords):
            result = body(*arguments, **keywords)
            if asyncio.iscoroutine(result):
                return asyncio.run_coroutine_threadsafe(result, self.loop).result(60)
            return result

        return function

    async def call(self, function, *arguments, **keywords):
        return await asyncio.to_thread(function, *arguments, **keywords)


@pytest.fixture(scope="module")
def _shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def server(_shared_server):
    """One for each file, emptied for each test: starting it takes longer than most of these do."""
    if _shared_server.process.poll() is not None:
        _shared_server.start()
    for command in "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub", "ACL DELUSER app", "ACL LOG RESET", "FLUSHALL":
        _shared_server.admin.execute_command(*command.split())
    return _shared_server


@pytest.fixture(params=[InAsyncio, InThreads], ids=["asyncio", "blocking"])
async def twin(request):
    return request.param()


@pytest.fixture
def connect(twin, closing):
    """connect(url) is a client of the twin's kind."""
    with contextlib.ExitStack() as stack:

        def connect(url, **settings):
            if twin.kind is Locks:
                return stack.enter_context(redis.from_url(url, **settings))
            return closing(redis.asyncio.from_url(url, **settings))

        yield connect


@pytest.fixture
def locks(twin, connect, server):
    return twin.kind(connect(server.url), prefix="lock:")


@pytest.fixture
def wall(monkeypatch):
    """The clock that periods go by: set `wall.now`."""
    wall = types.SimpleNamespace(now=1000 * 3600.0, monotonic=time.monotonic)
    wall.time = lambda: wall.now
    monkeypatch.setattr("aiolock._jobs.periods.time", wall)
    return wall


@pytest.fixture
def sync_client(server):
    with redis.from_url(server.url) as client:
        yield client
