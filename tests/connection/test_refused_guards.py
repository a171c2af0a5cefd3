"""Where INFO or WAIT is refused, locks work with one warning."""

import asyncio

import pytest
from fakeredis import FakeAsyncRedis
from redis.asyncio import Redis

from aiolock import AsyncRedisLock

from ..support.picky import HANG_UP, error, picky, replacing
from ..support.topologies import Replicated
from ..support.waiting import use


@pytest.fixture(scope="module")
def master():
    with Replicated() as group:
        yield group.master


async def work(client):
    await asyncio.gather(*(use(AsyncRedisLock(client, f"lock:{i}", wait=0)) for i in range(5)))
    async with AsyncRedisLock(client, "lock", wait=0) as hold:
        await hold.extend()


@pytest.mark.parametrize(("rules", "refused"), [("-info", "INFO"), ("-wait", "WAIT"), ("-info -wait", "INFO")])
async def test_by_an_acl(master, closing, warnings_logged, rules, refused):
    master.admin.execute_command("ACL", "SETUSER", "shop", "reset", "on", ">secret", "~*", "&*", "+@all")
    master.admin.execute_command("ACL", "SETUSER", "shop", *rules.split())
    for db in (0, 1):
        await work(closing(master.client(username="shop", password="secret", db=db)))
    [warning] = warnings_logged()
    assert warning.startswith(f"Redis refuses {refused} (") and "failover" in warning


@pytest.mark.parametrize(
    "answer", [error("ERR unsupported command"), HANG_UP, [b"PING"]], ids=["error", "hang-up", "nonsense"]
)
async def test_by_a_proxy(master, warnings_logged, answer):
    async with picky(master, replacing("WAIT", answer)) as url:

        def run():  # on a loop of its own, whose end closes the lock's connections
            asyncio.run(work(Redis.from_url(url)))

        await asyncio.to_thread(run)
    [warning] = warnings_logged()
    assert warning.startswith("Redis refuses WAIT (")


async def test_a_name_that_the_acl_refuses_turns_nothing_off(master, closing, warnings_logged):
    master.admin.execute_command("ACL", "SETUSER", "narrow", "reset", "on", ">secret", "~lock*", "&*", "+@all")
    client = closing(master.client(username="narrow", password="secret"))
    master.admin.config_resetstat()
    attempts = (use(AsyncRedisLock(client, name)) for name in ("outside", "lock"))
    outside, inside = await asyncio.gather(*attempts, return_exceptions=True)
    assert "permissions" in str(outside) and inside.name == "lock"
    assert "cmdstat_wait" in master.admin.info("commandstats") and warnings_logged() == []


async def test_fakeredis_is_not_held_back_and_logs_nothing(closing, caplog, monkeypatch):
    monkeypatch.setattr("aiolock._net.restarts.HOLD_BACK", 600)
    await work(closing(FakeAsyncRedis()))
    assert caplog.records == []
