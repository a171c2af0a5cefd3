"""Every job on every topology, on fakeredis, and under the documented ACL."""

import contextlib

import fakeredis
import pytest

from aiolock import AsyncLocks

from ..contract.table import TOPOLOGIES
from ..support import acl


async def do_every_job(twin, client):
    locks, name_of = twin.kind(client, prefix="lock:"), twin.function(lambda hold: hold.name)
    body = twin.function(lambda name: locks.current_hold().name)
    for name in "plain", "{tagged}:name":
        key, once = f"lock:{name}", locks.once_per(10**9, "{name}")(body)
        assert await twin.call(locks.locked("{name}")(body), name) == key
        assert await twin.call(locks.skip_if_busy("{name}")(body), name) == key
        assert [await twin.call(once, name), await twin.call(once, name)] == [key, None]
        assert await twin.call(locks.lead, name, name_of) == key
        assert await twin.call(locks.single_flight, name, twin.function(lambda: None), name_of) == key


@pytest.mark.full
@pytest.mark.parametrize("where", ["replicated", "sentinel", "cluster"])
async def test_on_a_topology(twin, where):
    with TOPOLOGIES[where]() as topology:
        if twin.kind is AsyncLocks:
            async with contextlib.aclosing(topology.client()) as client:
                await do_every_job(twin, client)
        else:
            with contextlib.closing(topology.for_threads.client()) as client:
                await do_every_job(twin, client)


async def test_on_fakeredis(twin, closing):
    await do_every_job(twin, closing(fakeredis.FakeAsyncRedis()) if twin.kind is AsyncLocks else fakeredis.FakeRedis())


async def test_under_the_documented_acl(twin, connect, server):
    rules = *acl.KEYS, *acl.OUR_CHANNELS, *acl.REDISSON_CHANNELS, *acl.COMMANDS, "+multi", "+exec", "+watch", "+get"
    server.admin.execute_command("ACL", "SETUSER", "app", "on", ">secret", "resetchannels", *rules)
    await do_every_job(twin, connect(server.url, username="app", password="secret"))
    assert acl.denied(server) == set()
