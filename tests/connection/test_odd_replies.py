"""Servers that say strange things, and what we give to hiredis."""

import asyncio
import contextlib
import re
import socketserver
import threading
import tracemalloc

import pytest
import redis.asyncio

from aiolock import AsyncRedisLock, LockUnavailableError
from aiolock._net import request

from ..support.servers import HOST, wait_until
from ..support.topologies import ClusterGroup, SentinelGroup, cluster
from ..support.waiting import until, use


@pytest.mark.parametrize("pieces", [1, 2])
@pytest.mark.parametrize("start", [b"*", b"%", b"$", b"~", b"*2\r\n$1\r\nx\r\n*"])
async def test_an_absurd_size_is_an_outage(closing, start, pieces):
    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                if b"EVAL" not in data:
                    writer.write(b"+OK\r\n" * data.count(b"SETINFO"))
                    continue
                writer.write(start + b"2000")
                if pieces == 2:
                    await asyncio.sleep(0.005)
                writer.write(b"000000\r\n")

    async with await asyncio.start_server(serve, HOST, 0) as server:
        client = closing(redis.asyncio.Redis(host=HOST, port=server.sockets[0].getsockname()[1], protocol=2))
        with pytest.raises(LockUnavailableError, match="size"):
            await AsyncRedisLock(client, "job").locked()


@pytest.mark.parametrize("read_size", [32768, 31])
async def test_large_replies_and_text_that_looks_like_a_header_are_read(server, closing, monkeypatch, read_size):
    monkeypatch.setattr("asyncio.selector_events._SelectorTransport.max_size", read_size)
    texts = [b"*2000000000", b"\r\n$2000000000\r\n" * 50, b"*", b"%12", b"*" + b"9" * 100, b"x" * read_size * 100]
    server.admin.rpush("list", *texts, *range(read_size * 3))
    async with AsyncRedisLock(closing(server.client()), "job") as hold, hold.transaction() as tx:
        tx.lrange("list", 0, -1)
    assert tx.results == [texts + [b"%d" % each for each in range(read_size * 3)]]


async def test_hiredis_is_given_only_bytes(client, monkeypatch):
    """It crashes if a signal handler raises while it converts a number."""
    given, pack = set(), request.pack_command
    monkeypatch.setattr(request, "pack_command", lambda words: given.update(map(type, words)) or pack(words))
    async with AsyncRedisLock(client, "job") as hold:
        await hold.extend()
    assert given == {bytes}


@pytest.mark.full
async def test_a_cluster_that_is_down_but_allows_reads_is_waited_for(closing):
    with ClusterGroup(config=["cluster-allow-reads-when-down yes"]) as group:
        node = group.masters[0]
        lock = AsyncRedisLock(closing(group.client()), group.name_on(node), wait=20)
        await use(lock)
        cluster(node, "DELSLOTS", 0)
        wait_until(lambda: "cluster_state:fail" in cluster(node, "INFO"))
        using = asyncio.create_task(use(lock))
        await until(lambda: sum(each["count"] for each in node.admin.info("errorstats").values()) > 4 or using.done())
        cluster(node, "ADDSLOTS", 0)
        await using


@pytest.mark.full
@pytest.mark.usefixtures("quick_sweeps", "no_holder_listener")
async def test_a_sentinel_that_refuses_a_subscription_is_polled_with_one_warning(closing, warnings_logged):
    with SentinelGroup(down_after_ms=600_000) as group:
        for each in group.sentinels:
            each.admin.execute_command("ACL", "SETUSER", "app", "on", ">pw", "+@all", "-subscribe")
        client = closing(group.client(sentinel_kwargs={"username": "app", "password": "pw"}, client_name="ours"))

        def stat(name):
            return group.sentinels[0].admin.info("stats")[f"total_{name}"]

        async def polls(count):
            enough = stat("commands_processed") + count
            for looks in range(1, 1000):  # each look is a command too
                await asyncio.sleep(0.02)
                if stat("commands_processed") - looks >= enough:
                    return
            raise AssertionError("the Sentinel isn't asked")

        async with AsyncRedisLock(client, "job", lease=600) as hold:
            await until(warnings_logged)
            await polls(15)
            before = stat("connections_received")
            await polls(25)
            assert stat("connections_received") - before < 3
            assert ["+switch-master" in each for each in warnings_logged()] == [True]
            promoted = await asyncio.to_thread(group.fail_over)
            await until(lambda: group.current_master() is promoted)
            await hold.extend()
            assert any(each["name"] == "ours" for each in promoted.admin.client_list())


@pytest.mark.parametrize("as_sentinel", [False, True])
async def test_an_absurd_size_is_not_believed_in_the_handshake_either(side, as_sentinel):
    with answering(b"*200000000\r\n") as port:
        client = client_of(side, port, as_sentinel)
        tracemalloc.start()
        try:
            with pytest.raises(LockUnavailableError):
                await side.result(side.lock(client, "job").locked())
            assert tracemalloc.get_traced_memory()[1] < 100_000_000
        finally:
            tracemalloc.stop()


async def test_a_sentinels_nonsense_is_an_outage_that_names_it(side):
    with answering(b":0\r\n") as port, pytest.raises(LockUnavailableError) as raised:
        await side.result(side.lock(client_of(side, port, as_sentinel=True), "job").locked())
    assert "no answer" not in str(raised.value)


def client_of(side, port, as_sentinel):
    if as_sentinel:
        return side.module.Sentinel([(HOST, port)]).master_for("a")
    return side.module.Redis(host=HOST, port=port)


@contextlib.contextmanager
def answering(reply):
    """The port of a server that says this for each command, and hangs up when they stop."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.settimeout(0.05)
            with contextlib.suppress(OSError):
                while data := self.request.recv(1 << 20):
                    self.request.sendall(reply * len(re.findall(rb"\*\d+\r\n\$", data)))

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
