"""Our connections reach the server, and log in, as the client's would."""

import asyncio
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio

from aiolock import AsyncRedisLock, LockUnavailableError
from aiolock.blocking import RedisLock

from ..support.certificates import Certificates
from ..support.servers import HOST, Server
from ..support.waiting import until, use


class Provider:
    def __init__(self, *credentials):
        self.credentials = credentials

    def get_credentials(self):
        return self.credentials

    async def get_credentials_async(self):
        return await asyncio.to_thread(self.get_credentials)


def users(server):
    return [each["user"] for each in server.admin.client_list() if each["name"] == "ours"]


@pytest.mark.parametrize("changed", [(0, 1), (0,), (1,)], ids=["both", "first", "second"])
async def test_clients_that_share_connections_follow_a_new_password(closing, changed):
    with Server("user app on >old ~* &* +@all") as server:
        clients = [closing(server.client(username="app", password="old", client_name="ours")) for _ in range(2)]
        async with AsyncRedisLock(clients[0], "a", lease=3), AsyncRedisLock(clients[1], "b", lease=3) as hold:
            server.admin.execute_command("ACL", "SETUSER", "app", "resetpass", ">new")
            for index in changed:
                clients[index].connection_pool.connection_kwargs["password"] = "new"
            server.admin.client_kill_filter(user="app")
            await until(lambda: users(server) or hold.lost)
            await hold.extend()


async def test_they_follow_a_new_address_only_once_all_have_it(server, proxy, closing):
    clients = [closing(proxy.client()) for _ in range(2)]
    async with AsyncRedisLock(clients[0], "a"), AsyncRedisLock(clients[1], "b") as hold:
        with Server() as elsewhere:
            clients[0].connection_pool.connection_kwargs["port"] = elsewhere.port
            proxy.cut()
            await hold.extend()
        for each in clients:
            each.connection_pool.connection_kwargs["port"] = server.port
        with_old_address = {each["id"] for each in server.admin.client_list()}
        proxy.cut()
        await hold.extend()
        direct = {each["id"] for each in server.admin.client_list() if each["cmd"].startswith("eval")}
        direct -= with_old_address
        proxy.cut()
        await hold.extend()
        assert direct and direct <= {each["id"] for each in server.admin.client_list()}


@pytest.mark.usefixtures("quick_sweeps", "no_holder_listener")
async def test_a_streaming_providers_new_token_is_sent(side, monkeypatch):
    if side.name == "valkey.asyncio" or (not side.sync and redis.VERSION < (5, 3)):
        pytest.skip("this client has no streaming providers")
    monkeypatch.setattr("aiolock._net.logins.REST", 0)
    provider = Provider("one", "1")
    provider.is_streaming = lambda: True
    with Server("user one on >1 ~* &* +@all", "user two on >2 ~* &* +@all") as server:
        client = side.module.Redis(host=HOST, port=server.port, credential_provider=provider, client_name="ours")
        hold = await side.result(side.lock(side.closing(client), "job").acquire())
        assert users(server) == ["one"]
        provider.credentials = "two", "2"
        await until(lambda: users(server) == ["two"], seconds=8)
        await side.result(hold.release())


def test_a_provider_may_have_nothing_to_give(server):
    with redis.Redis(HOST, server.port, credential_provider=Provider()) as client, RedisLock(client, "job"):
        assert client.exists("job")


def test_socket_type_is_a_synchronous_clients_address_family(server):
    def client(family):
        return redis.Redis(connection_pool=redis.ConnectionPool(host=HOST, port=server.port, socket_type=family))

    with RedisLock(client(socket.AF_INET), "job"):
        assert server.admin.exists("job")
    with pytest.raises(LockUnavailableError):
        RedisLock(client(socket.AF_INET6), "job").try_acquire()


def test_no_ciphers_means_the_default_ones(tmp_path):
    tls = Certificates(tmp_path)
    with Server(tls=tls) as server:
        client = redis.Redis(HOST, server.port, **tls.client_settings(), ssl_ciphers="")
        with RedisLock(client, "job"):
            assert server.admin.exists("job")


@pytest.mark.parametrize("missing", ["_parser", "_reader", "_writer"])
async def test_a_private_name_may_go(server, closing, missing):
    class Renamed(redis.asyncio.Connection):
        def __getattribute__(self, name):
            if name == missing and sys._getframe(1).f_globals["__name__"].startswith("aiolock"):
                raise AttributeError(name)
            return super().__getattribute__(name)

    Renamed.__module__ = "redis.asyncio.connection"
    pool = redis.asyncio.ConnectionPool(connection_class=Renamed, host=HOST, port=server.port)
    async with AsyncRedisLock(closing(redis.asyncio.Redis.from_pool(pool)), "job"):
        assert server.admin.exists("job")


async def test_no_look_up_or_login_waits_behind_the_default_executor(server, closing):
    loop, done = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, done.wait)
    client = redis.asyncio.Redis(host="localhost", port=server.port, credential_provider=Provider())
    try:
        using = asyncio.create_task(use(AsyncRedisLock(closing(client), "job", wait=0)))
        queued = [asyncio.create_task(asyncio.to_thread(int))]
        while not using.done():
            queued.append(loop.run_in_executor(None, int))
            await asyncio.wait([using], timeout=0.001)
        await using
        assert not any(each.done() for each in queued)  # the application's jobs go where they always did
        assert "run_in_executor" not in vars(loop)
    finally:
        done.set()
        await asyncio.gather(busy, *queued)
