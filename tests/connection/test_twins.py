"""What a twin takes from its synchronous client, what it refuses, and what it costs."""

import copy
import gc
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import fakeredis
import pytest
import redis

import aiolock
from aiolock import AsyncRedisLock, LockTimeoutError, scan
from aiolock._api.clients import asyncio_twin

from ..support.servers import HOST, Server
from ..support.waiting import until, use


class Provider:
    def __init__(self, *credentials):
        self.credentials = credentials
        self.threads = set()

    def get_credentials(self):
        self.threads.add(threading.current_thread())
        return self.credentials


def named(place, name):
    servers = getattr(place, "masters", None) or [getattr(place, "master", place)]
    return [each for server in servers for each in server.admin.client_list() if each["name"] == name]


async def test_settings_are_carried(sync):
    with Server("user app on >secret ~* &* +@all") as server:
        settings = {"db": 3, "client_name": "ours", "protocol": 3, "username": "app", "password": "secret"}
        pool = sync.module.BlockingConnectionPool(
            host=HOST, port=server.port, timeout=1, encoding="latin-1", **settings
        )
        own = sync.closing(sync.module.Redis.from_pool(pool))
        async with AsyncRedisLock(asyncio_twin(own), "é"):
            assert {(each["db"], each["user"]) for each in named(server, "ours")} == {("3", "app")}
            assert own.keys("?") == [b"\xe9"]


async def test_reentry_goes_by_pool_and_results_by_client(sync, server):
    one = sync.own(server, decode_responses=True)
    other = sync.module.Redis(connection_pool=one.connection_pool)
    lock = AsyncRedisLock(asyncio_twin(other), "job", wait=0)
    other.set_response_callback("GET", str.upper)
    async with AsyncRedisLock(asyncio_twin(one), "job") as outer, lock as inner:
        for hold, expected in (outer, "x"), (inner, "X"):
            async with hold.transaction() as tx:
                tx.set("a", "x").get("a")
            assert tx.results[1] == expected
        with pytest.raises(LockTimeoutError):
            await AsyncRedisLock(sync.client(server), "job", wait=0).acquire()


@pytest.mark.full
async def test_a_clusters_results_are_its_own(sync, shards, name):
    own = sync.own(shards, decode_responses=True)
    own.set_response_callback("GET", str.upper)
    async with AsyncRedisLock(asyncio_twin(own), name) as hold, hold.transaction() as tx:
        tx.set(f"{name}:a", "x").get(f"{name}:a")
    assert tx.results == [True, "X"]


async def test_a_client_per_request_shares_connections(sync, place, name, request):
    provider, label = Provider("default", "any"), f"shared-{request.node.callspec.id}"
    clients = [sync.own(place, client_name=label, credential_provider=provider) for _ in range(4)]
    provider.threads.clear()
    await use(AsyncRedisLock(asyncio_twin(clients[0]), name))
    before = len(named(place, label))
    for each in clients[1:]:
        await use(AsyncRedisLock(asyncio_twin(each), name))
    assert len(named(place, label)) == before
    assert [info async for info in scan(asyncio_twin(clients[0]), "none")] == []
    assert provider.threads
    assert threading.current_thread() not in provider.threads


async def test_a_changed_login_is_followed_by_a_hold_that_reconnects(sync):
    with Server("user app on >old ~* &* +@all") as server:
        own = sync.own(server, username="app", password="old", client_name="ours")
        async with AsyncRedisLock(asyncio_twin(own), "job", lease=3):
            server.admin.execute_command("ACL", "SETUSER", "app", "resetpass", ">new")
            own.connection_pool.connection_kwargs["password"] = "new"
            server.admin.client_kill_filter(user="app")
            await until(lambda: named(server, "ours"))


async def test_nothing_is_kept_alive(sync, place, name):
    provider = Provider("default", "any")
    own = sync.own(place, credential_provider=provider)
    lock = AsyncRedisLock(asyncio_twin(own), name)
    await use(lock)
    gone = [weakref.ref(own), weakref.ref(getattr(own, "connection_pool", own))]
    await sync.close()
    del own
    gc.collect()
    assert [each() for each in gone] == [None, None]
    await use(lock)


def test_a_provider_that_refers_to_its_client_leaks_nothing(sync):
    provider = Provider("any")
    provider.client = sync.module.Redis(credential_provider=provider)
    gone = weakref.ref(asyncio_twin(provider.client))
    del provider
    gc.collect()
    assert gone() is None


def test_threads_get_one_twin_without_a_loop_or_a_socket(sync, place, monkeypatch):
    own = sync.own(place)
    with monkeypatch.context() as patch, ThreadPoolExecutor(8) as threads:
        for function in ("socket", "getaddrinfo", "gethostbyname"):
            patch.setattr(socket, function, None)
        assert len({id(twin) for twin in threads.map(asyncio_twin, [own] * 32)}) == 1


def test_a_copy_of_a_client_has_its_own_twin(sync):
    own = sync.module.Redis()
    twin = asyncio_twin(own)
    assert asyncio_twin(copy.copy(own)) is not twin


@pytest.mark.parametrize(
    "setting", ["ssl_validate_ocsp", "ssl_validate_ocsp_stapled", "ssl_ocsp_expected_cert", "hook"]
)
def test_a_setting_that_cant_be_carried_is_named(sync, setting):
    setting = f"{sync.library}_connect_func" if setting == "hook" else setting
    with pytest.raises(TypeError, match=setting) as raised:
        asyncio_twin(sync.module.Redis(ssl=True, **{setting: "secret"}))
    assert "secret" not in str(raised.value)
    own = sync.module.Redis(ssl=True)
    asyncio_twin(own)
    own.connection_pool.connection_kwargs[setting] = "later"
    with pytest.raises(TypeError, match=setting):
        asyncio_twin(own)


def test_custom_classes_are_refused(sync):
    class Tunnelled(sync.module.Connection):
        pass

    class Remapping(sync.module.Sentinel):
        def discover_master(self, service_name):
            raise NotImplementedError

    with pytest.raises(TypeError, match=r"connection_class.*Tunnelled"):
        asyncio_twin(sync.module.Redis(connection_pool=sync.module.ConnectionPool(connection_class=Tunnelled)))
    with pytest.raises(TypeError, match=r"Remapping\.discover_master"):
        asyncio_twin(Remapping([(HOST, 1)]).master_for("locks"))


@pytest.mark.full
def test_a_clusters_connect_hook_is_refused(sync, shards):
    hook = f"{sync.library}_connect_func"
    with pytest.raises(TypeError, match=hook):
        asyncio_twin(sync.own(shards, **{hook: lambda connection: None}))


async def test_a_replica_is_refused(flavour):
    with pytest.raises(ValueError, match="slave_for"):
        AsyncRedisLock(flavour.adapt(flavour.module.Sentinel([(HOST, 1)]).slave_for("locks")), "job")


def test_redlock_sees_one_service_twice(sync):
    manager = sync.module.Sentinel([(HOST, 1)])
    with pytest.raises(ValueError, match="independent"):
        aiolock.AsyncRedlock([asyncio_twin(manager.master_for("locks")) for _ in range(2)], "job")


async def test_the_wrong_kind_of_client_names_the_right_class(sync):
    own = sync.module.Redis()
    calls = {
        "RedisLock": (own, "job"),
        "RedisSemaphore": (own, "job", 2),
        "RedisReadWriteLock": (own, "job"),
        "RedisMultiLock": (own, ["job"]),
        "Redlock": ([own], "job"),
    }
    for kind, arguments in calls.items():
        with pytest.raises(TypeError, match=rf"aiolock\.blocking\.{kind}$"):
            getattr(aiolock, f"Async{kind}")(*arguments)
        with pytest.raises(TypeError, match=rf"aiolock\.Async{kind}$"):
            asyncio_twin(asyncio_twin(own), kind)
    with pytest.raises(TypeError, match=r"aiolock\.blocking\.scan$"):
        await anext(scan(own))
    with pytest.raises(TypeError, match=r"aiolock\.scan$"):
        asyncio_twin(asyncio_twin(own), "scan")


@pytest.mark.full
async def test_a_clusters_twin_outlives_the_nodes_that_it_began_with(sync, shards, name):
    own = sync.own(shards)
    twin = asyncio_twin(own)
    with Server() as gone:
        twin.nodes_manager.startup_nodes = {"gone": type(own.get_nodes()[0])(HOST, gone.port)}
    await use(AsyncRedisLock(twin, name))


@pytest.mark.filterwarnings("ignore:FakeConnection is deprecated")
async def test_a_plain_client_on_fakeredis_connections():
    pool = redis.ConnectionPool(connection_class=fakeredis.FakeConnection, server=fakeredis.FakeServer())
    own = redis.Redis(connection_pool=pool)
    async with AsyncRedisLock(asyncio_twin(own), "job"):
        assert own.exists("job")


def test_a_twin_works_on_both_sides_of_a_fork(server):
    program = f"""
import asyncio, os, redis, aiolock
from aiolock._api.clients import asyncio_twin
own = redis.Redis({HOST!r}, {server.port})
async def main():
    async with aiolock.AsyncRedisLock(asyncio_twin(own), "job"):
        assert [info.name async for info in aiolock.scan(asyncio_twin(own))] == ["job"]
asyncio.run(main())
child = os.fork()
asyncio.run(main())
assert not child or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_valkey_is_not_imported(server):
    program = f"""
import asyncio, sys, redis, aiolock
from aiolock._api.clients import asyncio_twin
async def main():
    async with aiolock.AsyncRedisLock(asyncio_twin(redis.Redis({HOST!r}, {server.port})), "job"):
        assert "valkey" not in sys.modules
asyncio.run(main())
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)
