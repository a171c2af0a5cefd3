"""Twins of synchronous clients, and valkey-py's clients, do what redis.asyncio's do."""

import asyncio
import gc

import fakeredis
import pytest

from aiolock import AsyncRedisLock, AsyncRedlock, LockTimeoutError, LockUnavailableError, scan
from aiolock._api.clients import errors_of

from ..support.internals import subscribed_waiters
from ..support.servers import Server
from ..support.waiting import until, use


async def exercise(flavour, own, other, name):
    """A pushed hand-off, a scan, and transactions that work and fail."""
    client = flavour.adapt(own)
    async with AsyncRedisLock(client, name, lease=60) as hold:
        waiter = asyncio.create_task(use(AsyncRedisLock(flavour.adapt(other), name, wait=20)))
        await until(lambda: waiter.done() or subscribed_waiters(name))
        assert [info.name async for info in scan(client, "*") if info.name == name] == [name]
        async with hold.transaction() as tx:
            tx.set(f"{name}:a", "x").zadd(f"{name}:z", {"m": 1}).zscore(f"{name}:z", "m").get(f"{name}:a")
        assert tx.results == [True, 1, 1.0, b"x"]
        assert await flavour.result(own.get(f"{name}:a")) == b"x"
        with pytest.raises(flavour.errors.ResponseError, match="not an integer"):
            async with hold.transaction() as tx:
                tx.incr(f"{name}:a")
        assert not waiter.done()
    async with asyncio.timeout(10):
        assert (await waiter).fence > hold.fence


@pytest.mark.parametrize("protocol", [2, 3])
async def test_a_real_server(flavour, place, name, protocol, no_timer):
    await exercise(flavour, flavour.own(place, protocol=protocol), flavour.own(place), name)
    gc.collect()  # whatever the scan left open would warn


@pytest.mark.parametrize("how", ["server", "address", "url"])
async def test_fakeredis(flavour, name, how, no_timer):
    kind = getattr(fakeredis, f"Fake{'' if flavour.is_sync else 'Async'}{flavour.library.title()}")
    server, host = fakeredis.FakeServer(), f"{how}-{kind.__name__}.invalid"
    make = {
        "server": lambda: kind(server=server),
        "address": lambda: kind(host=host, port=1),
        "url": lambda: kind.from_url(f"redis://{host}:1/2"),
    }[how]
    await exercise(flavour, flavour.closing(make()), flavour.closing(make()), name)


async def test_a_unix_socket(flavour, tmp_path_factory, name, no_timer):
    path = str(tmp_path_factory.mktemp("unix") / "s")
    with Server(f"unixsocket {path}"):
        one, other = (flavour.closing(flavour.module.Redis(unix_socket_path=path)) for _ in range(2))
        await exercise(flavour, one, other, name)


async def test_redlock(flavour):
    with Server() as a, Server() as b, Server() as c:
        async with AsyncRedlock([flavour.client(each) for each in (a, b, c)], "job"):
            with pytest.raises(LockTimeoutError):
                await AsyncRedlock([flavour.client(each) for each in (a, b, c)], "job", wait=0).acquire()
        with pytest.raises(ValueError, match="independent"):
            AsyncRedlock([flavour.client(a), flavour.client(a)], "job")
        with pytest.raises(TypeError, match="must be a list"):
            AsyncRedlock(flavour.client(a), "job")


async def test_errors_are_of_the_clients_library(flavour):
    with Server("requirepass right") as server:
        own = flavour.own(server, password="wrong")
        assert errors_of(own) is flavour.errors
        for attempt in (AsyncRedisLock(flavour.adapt(own), "job").acquire, lambda: anext(scan(flavour.adapt(own)))):
            with pytest.raises(LockUnavailableError) as raised:
                await attempt()
            assert isinstance(raised.value.__cause__, flavour.errors.AuthenticationError)


@pytest.mark.full
async def test_a_transaction_across_slots_raises_the_librarys_error(flavour, shards, name):
    async with AsyncRedisLock(flavour.client(shards), name) as hold:
        with pytest.raises(flavour.errors.ClusterCrossSlotError):
            async with hold.transaction() as tx:
                tx.set("elsewhere", 1)
    with pytest.raises(ValueError, match="hash tag"):
        AsyncRedisLock(flavour.client(shards), "{")


async def test_the_error_of_a_credential_provider_is_the_cause(flavour, server):
    class Vault:
        def get_credentials(self):
            raise RuntimeError("the vault is sealed")

        async def get_credentials_async(self):
            return self.get_credentials()

    with pytest.raises(LockUnavailableError, match="the vault is sealed") as raised:
        await AsyncRedisLock(flavour.client(server, credential_provider=Vault()), "job").acquire()
    assert isinstance(raised.value.__cause__, RuntimeError)
