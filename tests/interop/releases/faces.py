"""The interfaces that 0.1 lacks. Every version imports this, so each is imported on use."""

import contextlib
import importlib

import redis
import redis.asyncio


def _client(library, topology, url):
    return (library.RedisCluster if topology == "cluster" else library.Redis).from_url(url)


@contextlib.asynccontextmanager
async def blocking(topology, url, name):
    with _client(redis, topology, url) as client, importlib.import_module("aiolock.blocking").RedisLock(client, name):
        yield


@contextlib.asynccontextmanager
async def compat(topology, url, name):
    lock_class = importlib.import_module("aiolock.compat").Lock
    with _client(redis, topology, url) as client, client.lock(name, lock_class=lock_class):
        yield


@contextlib.asynccontextmanager
async def async_compat(topology, url, name):
    lock_class = importlib.import_module("aiolock.compat").AsyncLock
    async with _client(redis.asyncio, topology, url) as client, client.lock(name, 30, lock_class=lock_class) as lock:
        await lock.extend(5)  # which adds to what is stored
        yield


FACES = {face.__name__: face for face in (blocking, compat, async_compat)}
