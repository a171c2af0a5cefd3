"""The lock works with any ordinary client, in any ordinary process."""

import asyncio
import subprocess
import sys
import tempfile
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
import redis.asyncio
import trustme
import uvloop
from redis.asyncio import BlockingConnectionPool, Redis
from redis.credentials import UsernamePasswordCredentialProvider

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support.queues import pushed_hand_off, within
from ..support.servers import HOST, Server, free_port
from ..support.waiting import LONG

pytestmark = pytest.mark.usefixtures("no_timer")

PASSWORD = "correct-horse"
WRONG = "battery-staple"

CLIENTS = {
    "constructor": lambda server: server.client(),
    "from_url": lambda server: redis.asyncio.from_url(server.url),
    "url options": lambda server: redis.asyncio.from_url(f"{server.url}/0?protocol=3&socket_timeout=5"),
    "blocking pool": lambda server: Redis.from_pool(BlockingConnectionPool.from_url(server.url, max_connections=1)),
    "single connection": lambda server: server.client(single_connection_client=True),
    "RESP2": lambda server: server.client(protocol=2),
    "RESP3": lambda server: server.client(protocol=3),
    "RESP2 decoded": lambda server: server.client(protocol=2, decode_responses=True),
    "RESP3 decoded": lambda server: server.client(protocol=3, decode_responses=True),
    "timeouts": lambda server: server.client(socket_timeout=0.001, health_check_interval=1, socket_keepalive=True),
    "named": lambda server: server.client(client_name="shop"),
}


@pytest.mark.parametrize("make", CLIENTS.values(), ids=CLIENTS)
async def test_an_ordinary_client(server, closing, warnings_logged, make):
    await pushed_hand_off(server.admin, closing(make(server)), closing(make(server)))
    assert warnings_logged() == []


async def test_the_name_is_the_key_in_the_clients_own_encoding(server, closing):
    client = closing(server.client(encoding="latin-1"))
    async with AsyncRedisLock(client, "café"):
        assert await client.exists("café")


@pytest.mark.parametrize("protocol", [2, 3])
async def test_a_password(server, closing, protocol):
    server.admin.config_set("requirepass", PASSWORD)
    by_url = redis.asyncio.from_url(f"redis://:{PASSWORD}@{HOST}:{server.port}", protocol=protocol)
    await pushed_hand_off(server.admin, closing(by_url), closing(server.client(password=PASSWORD, protocol=protocol)))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize(
    "login",
    [
        {"username": "shop", "password": PASSWORD},
        {"credential_provider": UsernamePasswordCredentialProvider("shop", PASSWORD)},
    ],
    ids=["settings", "provider"],
)
async def test_an_acl_user(server, closing, protocol, login):
    server.admin.execute_command("ACL", "SETUSER", "shop", "on", f">{PASSWORD}", "~*", "&*", "+@all")
    server.admin.config_set("requirepass", WRONG)  # so that a connection which skips the login fails
    await pushed_hand_off(server.admin, *(closing(server.client(protocol=protocol, **login)) for _ in range(2)))


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize(
    "login", [{}, {"password": WRONG}, {"username": "nobody", "password": WRONG}], ids=["none", "password", "user"]
)
async def test_bad_credentials_fail_at_once_and_are_not_shown(server, closing, caplog, protocol, login):
    caplog.set_level("DEBUG", "aiolock")
    server.admin.config_set("requirepass", PASSWORD)
    lock = AsyncRedisLock(closing(server.client(protocol=protocol, **login)), "job")
    with within(0), pytest.raises(LockUnavailableError) as raised:
        await lock.try_acquire(wait=60)
    assert isinstance(raised.value.__cause__, redis.RedisError)
    assert WRONG not in "".join(traceback.format_exception(raised.value)) + caplog.text
    assert server.admin.keys() == []


async def test_a_server_that_echoes_the_login_does_not_put_the_password_in_our_message(closing):
    """The reply to an unknown command quotes its arguments."""
    with Server('rename-command HELLO ""') as server:
        lock = AsyncRedisLock(closing(server.client(protocol=3, password=PASSWORD)), "job")
        with pytest.raises(LockUnavailableError) as raised:
            await lock.acquire()
    assert PASSWORD not in str(raised.value)


@pytest.fixture
def tls(tmp_path):
    """A server that wants a client certificate, and the settings that reach it."""
    authority = trustme.CA()
    ca, pem, port = str(tmp_path / "ca.pem"), str(tmp_path / "both.pem"), free_port()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
    files = [f'tls-cert-file "{pem}"', f'tls-key-file "{pem}"', f'tls-ca-cert-file "{ca}"']
    certificates = {"ssl_ca_certs": ca, "ssl_certfile": pem, "ssl_keyfile": pem}
    with Server(f"tls-port {port}", *files) as server:
        yield server, {"host": HOST, "port": port, "ssl": True} | certificates


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_tls(tls, run):
    server, settings = tls
    run(pushed_hand_off(server.admin, Redis(**settings), Redis(**settings)))


async def test_tls_still_checks_the_servers_certificate(tls, closing):
    _, settings = tls
    with pytest.raises(LockUnavailableError, match="certificate verify failed"):
        await AsyncRedisLock(closing(Redis(**settings | {"ssl_ca_certs": None})), "job").acquire()


async def test_a_unix_socket(closing):
    with tempfile.TemporaryDirectory() as folder:  # tmp_path can be too long for a socket
        path = Path(folder) / "socket"
        with Server(f'unixsocket "{path}"') as server:
            clients = redis.asyncio.from_url(f"unix://{path}"), Redis(unix_socket_path=str(path))
            await pushed_hand_off(server.admin, *map(closing, clients))


async def test_another_db_has_its_own_locks(server, client, closing):
    with redis.Redis(HOST, server.port, db=3, decode_responses=True) as admin:
        async with AsyncRedisLock(client, "job", lease=LONG) as hold:
            await pushed_hand_off(admin, closing(server.client(db=3)), closing(server.client(db=3)))
            assert server.admin.hexists("job", hold.owner)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_one_client_in_successive_loops(server, run):
    holder, waiter = server.client(), server.client()
    for _ in range(3):
        run(pushed_hand_off(server.admin, holder, waiter))


@pytest.mark.parametrize("share_the_object", [False, True])
def test_threads_with_their_own_loops_exclude_each_other(server, share_the_object):
    client = server.client()
    shared = AsyncRedisLock(client, "job", lease=LONG)
    start = threading.Barrier(4)
    fences = []

    async def work():
        start.wait()
        for _ in range(25):
            async with shared if share_the_object else AsyncRedisLock(client, "job", lease=LONG) as hold:
                fences.append(hold.fence)
                await asyncio.sleep(0.001)
                assert fences[-1] == hold.fence

    with ThreadPoolExecutor(4) as threads:
        for done in [threads.submit(asyncio.run, asyncio.wait_for(work(), 60)) for _ in range(4)]:
            done.result()
    assert fences == sorted(set(fences))
    assert len(fences) == 100


FORK = """
import asyncio, os, sys, traceback, redis.asyncio
import aiolock._core.waiters
from aiolock import AsyncRedisLock

aiolock._core.waiters.LOOK_EVERY = aiolock._core.waiters.POLL_EVERY = 3600
lock = AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "job", lease=600)

async def child(inherited):
    assert inherited.lost and not await lock.owned()
    assert await lock.try_acquire() is None
    try:
        await inherited.release()
    except aiolock.LockLostError:
        print("the parent's hold is not the child's", flush=True)
    async with lock as hold:
        assert hold.fence > inherited.fence
        assert (await lock.info()).holders[0].pid == os.getpid()
        print("child inside", flush=True)

async def parent():
    async with lock as hold:
        if (pid := os.fork()) == 0:
            try:
                asyncio.run(asyncio.wait_for(child(hold), 30))
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        while not (await lock.info()).waiting:
            await asyncio.sleep(0.01)
        assert await lock.owned()
        print("parent leaving", flush=True)
    os.waitpid(pid, 0)
    async with lock:
        print("parent inside again")

asyncio.run(parent())
"""


def test_a_forked_child_is_another_owner_and_leaves_the_parents_connections_alone(server):
    # Not -X dev, which reports slow callbacks on a busy machine.
    command = [sys.executable, "-W", "error", "-c", FORK, server.url]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "the parent's hold is not the child's",
        "parent leaving",
        "child inside",
        "parent inside again",
    ]
