"""Connections that are open but no good, and trouble that passes or is our own."""

import asyncio
import socket
import threading

import pytest
import redis.asyncio
from redis.credentials import CredentialProvider

from aiolock import AsyncRedisLock, AsyncRedlock, LockLostError, LockUnavailableError
from aiolock._core.waiters import LocalWaiters

from ..support.intercepting import answering, intercepting
from ..support.proxy import Proxy as RealProxy
from ..support.queues import until_listening
from ..support.servers import HOST
from ..support.servers import Server as RealServer
from ..support.waiting import LONG, cancel, until, until_waiting, use
from ..verification.simulator import Proxy, Server, simulated


@pytest.mark.parametrize(
    "error",
    [
        "BUSY Redis is busy running a script",
        "LOADING Redis is loading the dataset in memory",
        "TRYAGAIN Multiple keys request during rehashing of slot",
        "CLUSTERDOWN The cluster is down",
        "NOREPLICAS Not enough good replicas to write.",
        "ERR Error running script (call to f_1): @user_script:9: @user_script: 9: -NOREPLICAS Not enough",
        "ERR max number of clients reached",
        "no upstream host",
    ],
)
@simulated
async def test_an_error_that_passes_uses_the_wait_and_backs_off(server, client, error):
    with answering(server, error) as refused:
        with pytest.raises(LockUnavailableError):
            await AsyncRedisLock(client, "other").try_acquire()
        entry = asyncio.create_task(use(AsyncRedisLock(client, "job", wait=15)))
        await asyncio.sleep(6)
    assert not (await entry).lost
    assert len(refused) < 150


@pytest.mark.parametrize("code", ["OOM", "MISCONF", "NOPERM", "ERR", "NOAUTH", "READONLY", "MASTERDOWN", "DENIED"])
@simulated
async def test_one_that_does_not_pass_is_raised_at_once(world, server, client, code):
    with answering(server, f"{code} no"), pytest.raises(LockUnavailableError):
        await AsyncRedisLock(client, "job", wait=15).acquire()
    assert world.now < 0.2


@pytest.mark.parametrize("code", ["NOAUTH", "READONLY", "MASTERDOWN", "LOADING"])
@simulated
async def test_a_connection_that_is_no_good_any_more_is_replaced(server, proxy, flaky, code):
    async with AsyncRedisLock(flaky, "job") as hold:
        with answering(server, f"{code} no", only=set(proxy.links)) as refused:
            await hold.extend()
    assert len(refused) == 1


@simulated
async def test_a_new_login_asks_the_provider_again(server, proxy):
    class Tokens(CredentialProvider):
        asked = 0

        def get_credentials(self):
            self.asked += 1
            return "default", f"token {self.asked}"

        async def get_credentials_async(self):
            return self.get_credentials()

    def log_in(link, words):
        if words[0] == b"AUTH":
            tokens[link] = words[-1]
            return b"+OK\r\n"
        return None if tokens[link] == valid else b"-NOAUTH expired\r\n"

    tokens, valid, provider = {}, b"token 1", Tokens()
    with intercepting(server, log_in):
        async with AsyncRedisLock(proxy.client(credential_provider=provider, protocol=2), "job") as hold:
            valid = b"token 2"
            await hold.extend()
    assert provider.asked == 2


@pytest.mark.parametrize("error", [RuntimeError, ConnectionAbortedError, asyncio.CancelledError])
@simulated
async def test_logins_back_off_whatever_the_provider_raises(server, proxy, error):
    class Vault(CredentialProvider):
        sealed, refusals = False, 0

        def get_credentials(self):
            self.refusals += self.sealed
            if self.sealed and self.refusals < 200:  # else a storm would never let the virtual clock move
                raise error
            return "default", "token"

        async def get_credentials_async(self):
            return self.get_credentials()

    vault = Vault()
    lock = AsyncRedisLock(proxy.client(credential_provider=vault, protocol=2), "job")
    with intercepting(server, lambda _, words: b"+OK\r\n" if words[0] == b"AUTH" else None):
        async with lock:
            waiter = asyncio.create_task(use(lock))
            await until_waiting(lock, 1)
            vault.sealed = True
            proxy.cut()
            await asyncio.sleep(2)
            vault.sealed = False
        await waiter
    assert 0 < vault.refusals < 50


async def test_both_connections_leave_a_demoted_master_behind_one_address(server, closing, no_timer):
    with RealServer() as promoted, RealProxy(server.port) as address:
        lock = AsyncRedisLock(closing(address.client()), "job", lease=LONG)
        hold = await lock.acquire()
        waiters = asyncio.gather(*(use(lock) for _ in range(3)))
        await until_listening(server.admin, "job", 3)
        for key in server.admin.keys("*"):
            server.admin.execute_command("MIGRATE", HOST, promoted.port, key, 0, 5000)
        address._target_port = promoted.port
        with promoted.paused():  # so that the old master, now without the key, has yet to sync
            server.admin.execute_command("REPLICAOF", HOST, promoted.port)
            extension = asyncio.create_task(hold.extend())
            await until(lambda: not server.admin.client_list("pubsub"))
        await asyncio.gather(extension, return_exceptions=True)
        assert not hold.lost
        await hold.release()
        await asyncio.wait_for(waiters, 30)


@pytest.mark.parametrize("idle", [0, 100])
@simulated
async def test_a_connection_that_died_while_idle_fails_no_call(server, proxy, flaky, warnings_logged, idle):
    async with AsyncRedisLock(flaky, "job", lease=LONG):
        await asyncio.sleep(idle)
        proxy.freeze()
        assert await AsyncRedisLock(flaky, "other").try_acquire()
        proxy.freeze()
    assert not server.admin.exists("job") and warnings_logged() == []


@pytest.mark.parametrize("turn", [0.05, 0.15, 1])
@pytest.mark.parametrize("servers", [1, 3])
@simulated
async def test_a_slow_loop_is_not_taken_for_a_silent_server(world, process, turn, servers):
    async def hog():
        while True:
            process.block(turn)
            await asyncio.sleep(0)

    clients = [Server(world).client(db=0, client_name="shop") for _ in range(servers)]
    lock = AsyncRedlock(clients, "job", lease=60) if servers > 1 else AsyncRedisLock(*clients, "job", lease=60)
    hogging = asyncio.create_task(hog())
    assert await lock.try_acquire()
    await cancel(hogging)


@simulated
async def test_but_its_time_counts_against_a_lease_and_a_silent_server_is_given_up(process, server, client):
    async def hog():
        while True:
            process.block(0.15)
            await asyncio.sleep(0)

    hold = await AsyncRedisLock(client, "job", lease=1).acquire()
    hogging = asyncio.create_task(hog())
    with server.paused(), pytest.raises(LockUnavailableError):
        await asyncio.wait_for(AsyncRedisLock(client, "other").try_acquire(), 60)
    with pytest.raises(LockLostError):
        hold.check()
    await cancel(hogging)


@simulated
async def test_waiters_on_many_names_wait_out_an_outage_on_one_connection(server, client, monkeypatch):
    proxy, dials = Proxy(server), []
    flaky, names = proxy.client(), [f"job:{number}" for number in range(100)]
    holds = [await AsyncRedisLock(client, name, lease=LONG).acquire() for name in names]
    waiters = asyncio.gather(*(use(AsyncRedisLock(flaky, name)) for name in names))
    await asyncio.sleep(1)
    connect = proxy.connect
    monkeypatch.setattr(proxy, "connect", lambda transport: dials.append(0) or connect(transport))
    proxy.refusing = True
    proxy.cut()
    await asyncio.sleep(10)
    assert 30 < len(dials) < 90
    proxy.refusing = False
    for hold in holds:
        await hold.release()
    await asyncio.wait_for(waiters, 1)


@simulated
async def test_waiters_on_many_names_keep_no_timers_busy_in_an_outage(server, client, monkeypatch):
    proxy, timers, loop = Proxy(server), [], asyncio.get_running_loop()
    flaky, names = proxy.client(), [f"job:{number}" for number in range(40)]
    holds = [await AsyncRedisLock(client, name, lease=LONG).acquire() for name in names]
    waiters = asyncio.gather(*(use(AsyncRedisLock(flaky, name)) for name in names))
    await asyncio.sleep(1)
    call_at = loop.call_at
    monkeypatch.setattr(loop, "call_at", lambda *given, **more: timers.append(given[1]) or call_at(*given, **more))
    proxy.refusing = True
    proxy.cut()
    await asyncio.sleep(10)
    looks = [timer for timer in timers if isinstance(getattr(timer, "__self__", None), LocalWaiters)]
    assert 0 < len(looks) / len(names) < 15  # polling would set 100
    proxy.refusing = False
    for hold in holds:
        await hold.release()
    await asyncio.wait_for(waiters, 1)


async def test_a_name_server_that_hangs_does_not_take_the_applications_threads(server, closing, monkeypatch):
    lookups, answer, look_up = [], threading.Event(), socket.getaddrinfo

    def hang(host, *rest, **options):
        lookups.append(host)
        answer.wait()
        return look_up(HOST, *rest, **options)

    monkeypatch.setattr("aiolock._net.connection.PATIENCE", 0.05)
    monkeypatch.setattr(socket, "getaddrinfo", hang)
    lock = AsyncRedisLock(closing(redis.asyncio.Redis(host="redis.invalid", port=server.port)), "job")
    try:
        with pytest.raises(LockUnavailableError):
            await lock.try_acquire()
        assert len(lookups) <= 2
    finally:
        answer.set()
    await use(lock)


@pytest.mark.parametrize("turn", [0.15, 1, 2.5])
@pytest.mark.parametrize("servers", [1, 3])
@simulated
async def test_a_slow_loop_fails_no_other_call(world, process, turn, servers, warnings_logged):
    async def hog():
        while True:
            process.block(turn)
            await asyncio.sleep(0)

    clients = [Server(world).client() for _ in range(servers)]
    lock = AsyncRedlock(clients, "job", lease=600) if servers > 1 else AsyncRedisLock(*clients, "job", lease=600)
    hogging = asyncio.create_task(hog())
    assert not await lock.locked()
    async with lock as hold:
        await hold.extend()
        if servers == 1:
            async with hold.transaction() as tx:
                tx.set("a", 1)
    await cancel(hogging)
    assert warnings_logged() == []


async def test_a_host_that_only_the_connection_class_can_resolve_survives_a_stall(server, closing, monkeypatch):
    class Tunnelled(redis.asyncio.Connection):
        stalls = 1

        def _connection_arguments(self):
            return {"host": "127.0.0.1", "port": server.port}

        async def _connect(self):
            if Tunnelled.stalls:
                Tunnelled.stalls -= 1
                await asyncio.sleep(60)
            await super()._connect()

    def unknown(*_, **__):
        raise socket.gaierror("unknown")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    pool = redis.asyncio.ConnectionPool(connection_class=Tunnelled, host="redis.invalid")
    await use(AsyncRedisLock(closing(redis.asyncio.Redis(connection_pool=pool)), "job", wait=10))
