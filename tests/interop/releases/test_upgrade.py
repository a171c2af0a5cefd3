"""Each break in CHANGELOG.md: a program works on 0.2, fails on the working tree, and works after the step."""

import os
import subprocess
import sys
import textwrap
from typing import NamedTuple

import pytest

from ...support.servers import HOST, Server, wait_until
from .pairings import between
from .release import NEW, WORKING_TREE
from .test_sharing import check_order

# Runs a program, which may await, and prints the name of the error that ended it.
RUNNER = """
import ast, asyncio, logging.handlers, os, signal, subprocess, sys, traceback
import aiolock
from aiolock import *
from redis.asyncio import Redis

folder, url, program = sys.argv[1:]
assert aiolock.__file__.startswith(folder)
redis = Redis.from_url(url)
try:
    if coroutine := eval(compile(program, "program", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
        asyncio.run(coroutine)
    print("works")
except Exception as error:
    traceback.print_exc()
    print(type(error).__name__)
"""


class Break(NamedTuple):
    program: str
    error: str
    step: tuple[str, str]  # what to replace, and with what


EVENTLET = """
    import eventlet; eventlet.monkey_patch(socket=True)
    import aiolock.blocking, redis
    with aiolock.blocking.RedisLock(redis.Redis.from_url(url), "job"):
        pass
"""
DECORATOR = """
    @AsyncRedisLock(redis, "lock:{id}")
    async def job(id):
        assert await redis.exists("lock:{id}", "lock:7") == 1
    await job(7)
"""
HELD_BY_ANOTHER_TASK = """
    lock = AsyncRedisLock(redis, "job")
    async def take():
        return await lock.acquire()
    hold = await asyncio.create_task(take())
"""
BREAKS = {
    "replicas": Break(
        """
        async with AsyncRedisLock(redis, "job"):
            assert "cmdstat_wait" not in await redis.info("commandstats")
        """,
        "AssertionError",
        ('"job"', '"job", replicas=0'),
    ),
    "unknown outcome": Break(
        """
        async def relay(reader, writer):
            while (data := await reader.read(65536)) and b"sold" not in data:
                writer.write(data)
            writer.close()
        async def serve(reader, writer):
            replies, requests = await asyncio.open_connection(*url.removeprefix("redis://").split(":"))
            await asyncio.gather(relay(reader, requests), relay(replies, writer))
        proxy = await asyncio.start_server(serve, "127.0.0.1", 0)
        client = Redis(host="127.0.0.1", port=proxy.sockets[0].getsockname()[1])
        try:
            async with AsyncRedisLock(client, "job") as hold:
                async with hold.transaction() as tx:
                    tx.incr("sold")
            assert False
        except LockUnavailableError:
            pass
        """,
        "LockOutcomeUnknownError",
        ("except LockUnavailableError", "except LockOutcomeUnknownError"),
    ),
    "task groups": Break(
        """
        try:
            async with AsyncRedisLock(redis, "job", lease=0.5, renew=False, cancel_on_loss=False) as hold:
                async with asyncio.TaskGroup():
                    await hold.wait_lost()
                    hold.check()
        except ExceptionGroup:
            pass
        """,
        "LockLostError",
        ("except ExceptionGroup", "except LockLostError"),
    ),
    "ACL": Break(
        """
        await redis.execute_command("ACL SETUSER app reset on nopass ~* &* +@all -info -wait")
        logging.getLogger("aiolock").addHandler(log := logging.handlers.BufferingHandler(100))
        async with AsyncRedisLock(Redis.from_url(url, username="app", password="any"), "job"):
            pass
        assert not log.buffer
        """,
        "AssertionError",
        ("-wait", "-wait +info +wait"),
    ),
    "force release": Break(
        HELD_BY_ANOTHER_TASK
        + """
    await lock.force_release()
    assert not await redis.exists("job")
    """,
        "AssertionError",
        ('not await redis.exists("job")', "await lock.try_acquire()"),
    ),
    "deleted key": Break(
        HELD_BY_ANOTHER_TASK
        + """
    while not await redis.pubsub_channels() and not await redis.pubsub_shardchannels():
        await asyncio.sleep(0.01)
    await redis.delete("job")
    assert await lock.try_acquire()
    """,
        "AssertionError",
        ('redis.delete("job")', "lock.force_release()"),
    ),
    "eventlet, to threads": Break(EVENTLET, "RuntimeError", ("import eventlet;", "#")),
    "eventlet, to gevent": Break(
        EVENTLET,
        "RuntimeError",
        ("eventlet; eventlet.monkey_patch(socket=True)", "gevent.monkey; gevent.monkey.patch_all()"),
    ),
    "client with code": Break(
        """
        class Traced(Redis):
            async def execute_command(self, *command, **options):
                return await super().execute_command(*command, **options)
        client = Traced.from_url(url)
        async with AsyncRedisLock(client, "job"):
            pass
        """,
        "TypeError",
        ("(client,", "(Redis(connection_pool=client.connection_pool),"),
    ),
    "fork": Break(
        """
        loop = asyncio.new_event_loop()
        hold = loop.run_until_complete(AsyncRedisLock(redis, "job").acquire())
        if os.fork():
            os.wait()
            os._exit(0)
        try:
            asyncio.run(hold.release())
            assert False
        except RuntimeError:
            pass
        """,
        "LockLostError",
        ("except RuntimeError", "except LockLostError"),
    ),
    "decorator": Break(DECORATOR, "TypeError", ("AsyncRedisLock(redis, ", "AsyncLocks(redis).locked(")),
    "decorator, with a hash tag": Break(
        DECORATOR.replace(', "lock:7"', ""),
        "TypeError",
        ('AsyncRedisLock(redis, "lock:{id}")', 'AsyncLocks(redis).locked("lock:{{id}}")'),
    ),
    "another lock's key": Break(
        """
        async with AsyncRedisLock(redis, "u{u}:aiolock:roll"):
            pass
        """,
        "ValueError",
        (":aiolock:", ":app:"),
    ),
    "setting the name": Break(
        """
        lock = AsyncRedisLock(redis, "job")
        lock.name = "nightly"
        assert lock.name == "nightly"
        """,
        "AttributeError",
        ("lock.name", "lock.title"),
    ),
    "compat's scripts": Break(
        """
        from aiolock.compat import AsyncLock
        async with redis.lock("job", timeout=10, lock_class=AsyncLock) as lock:
            script = redis.register_script("return redis.call('pexpire', KEYS[1], ARGV[2])")
            lock.lua_extend = script; await lock.extend(60)
            assert await redis.ttl("job") > 30
        """,
        "TypeError",
        ("lock.lua_extend =", "await lock.extend(60, replace_ttl=True)  #"),
    ),
    "signals": Break(
        """
        command = [sys.executable, "-P", "-m", "aiolock", "run", "job", "--", "sh", "-c", "echo; exec sleep 60"]
        with subprocess.Popen(command, env=os.environ | {"REDIS_URL": url}, stdout=subprocess.PIPE) as runner:
            runner.stdout.readline()
            runner.terminate()
        assert runner.returncode == 128 + signal.SIGTERM
        """,
        "AssertionError",
        ("128 + ", "-"),
    ),
}


def outcome(program, folder, server):
    server.admin.flushall()
    server.admin.config_resetstat()
    done = subprocess.run(
        [sys.executable, "-P", "-c", RUNNER, folder, server.url, textwrap.dedent(program)],
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
        timeout=30,
    )
    print(done.stderr)  # pytest shows it if the test fails
    return done.stdout.strip()


@pytest.fixture(scope="module")
def master():
    with Server() as master, Server(f"replicaof {HOST} {master.port}"):
        wait_until(lambda: master.admin.info("replication").get("slave0", {}).get("state") == "online")
        yield master


@pytest.mark.parametrize(("program", "error", "step"), BREAKS.values(), ids=BREAKS)
def test_the_step_mends_the_break(released, master, program, error, step):
    assert outcome(program, released["0.2"], master) == "works"
    assert outcome(program, WORKING_TREE, master) == error
    assert outcome(program.replace(*step), WORKING_TREE, master) == "works"


@between(("0.1", "0.2"), ("0.2", "0.1"), ("0.2", NEW), (NEW, "0.2"))
def test_going_through_0_2_keeps_the_order(meet):
    check_order(meet("mutex", "single"))
