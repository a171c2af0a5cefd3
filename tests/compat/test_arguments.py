"""Whatever redis-py's Lock takes as a name or a duration means the same here."""

import asyncio
from decimal import Decimal
from fractions import Fraction

import pytest

from aiolock.compat import AsyncLock, Lock

from ..support.topologies import ClusterGroup
from .sides import Side

NAMES = [42, 1.5, "", b"\xff\x00", memoryview(b"\xfe"), bytearray(b"job"), "é" * 5000]


@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
async def test_a_name_is_the_same_key(side, name):
    old = side.theirs(bytes(name) if isinstance(name, bytearray) else name, timeout=60)
    new, next_one = side.ours(name, timeout=60), side.ours(name)
    async with old:
        assert await new.locked() and not await new.acquire(blocking=False)
    async with new:
        waiter = asyncio.create_task(next_one.acquire(blocking_timeout=10))
        assert await new.owned() and await new.extend(1) and not await old.acquire(blocking=False)
    assert await waiter
    await next_one.release()
    assert new.lock.name is name


@pytest.mark.parametrize("settings", [{"encoding": "latin-1"}, {"encoding": "ascii", "encoding_errors": "replace"}])
async def test_a_name_is_encoded_as_the_client_does(server, side, settings):
    async with side.ours("clé", settings=settings):
        assert server.admin.exists("clé".encode(*settings.values()))
        taken = await side.theirs("clé", settings=settings).acquire(blocking=False)
        # An old synchronous client leaves text to hiredis, which ignores the setting.
        assert not taken or server.admin.exists("clé".encode())


async def test_the_name_may_be_set(server, side):
    lock = side.ours("first")
    lock.lock.name = "second"
    async with lock:
        assert server.admin.exists("second") and not server.admin.exists("first")


@pytest.mark.parametrize("seconds", [Decimal("100.5"), Fraction(201, 2)], ids=repr)
async def test_a_duration_is_any_real_number(server, side, seconds):
    lock = side.ours(timeout=seconds, blocking_timeout=seconds)
    async with lock:
        assert 90 < server.admin.ttl("job") <= 101
        await lock.extend(seconds)
        assert 190 < server.admin.ttl("job") <= 201


@pytest.mark.parametrize(("timeout", "least"), [("", 10), (10**12, 10**9)])
async def test_a_timeout_may_be_empty_or_huge(server, side, timeout, least):
    async with side.ours(timeout=timeout):
        assert server.admin.ttl("job") > least


async def test_a_replaced_script_is_refused(side):
    lock = side.ours().lock
    with pytest.raises(TypeError, match=r"^lua_extend .*replace_ttl=True"):
        lock.lua_extend = lock.redis.register_script("return 1")

    def register_scripts(self):
        type(self).lua_release = self.redis.register_script("return 1")

    for members in {"LUA_EXTEND_SCRIPT": "return 1"}, {"register_scripts": register_scripts}:
        with pytest.raises(TypeError, match="can't be replaced"):
            type("Custom", (Lock if side.blocking else AsyncLock,), members)(lock.redis, "job")


@pytest.mark.full
async def test_on_a_cluster_a_name_may_be_a_number_or_bytes_but_not_empty():
    with ClusterGroup() as group:
        async with Side(group.masters[0].port, blocking=False, cluster=True) as side:
            for name in 42, b"\xff\x00", b"{\xfe}\xff":
                async with side.ours(name):
                    assert not await side.theirs(name).acquire(blocking=False)
            with pytest.raises(ValueError, match="empty on Cluster"):
                side.ours("")


async def test_the_client_may_be_set(server, side):
    lock = side.ours()
    lock.lock.redis = side.theirs(settings={"db": 3}).lock.redis
    async with lock:
        assert list(server.admin.info("keyspace")) == ["db3"]
    with pytest.raises(TypeError, match="client must be"):
        lock.lock.redis = None
