"""A lock is never taken in another db than its client's."""

import pytest

from aiolock import AsyncRedlock, compat

from ..support.servers import HOST


@pytest.fixture
def single(side, server):
    return side.closing(side.module.Redis(host=HOST, port=server.port, single_connection_client=True))


async def test_a_client_that_has_selected_another_db_is_refused_until_it_is_back(side, single):
    await side.result(single.select(3))
    with pytest.raises(TypeError, match=r"select\(\).*\(db=3\)"):
        await side.use(side.lock(single, "job"))
    assert await side.result(single.select(0)) is True
    await side.use(side.lock(single, "job"))


async def test_so_is_one_that_selects_later_and_it_is_asked_only_then(side, server, single):
    await side.result(single.ping())
    lock = side.lock(single, "job")
    for _ in range(3):
        await side.use(lock)
    assert server.admin.info("commandstats").get("cmdstat_client|info", {"calls": 1})["calls"] == 1
    await side.result(single.execute_command("SELECT", 3))
    for call in lock.acquire, lock.force_release:
        with pytest.raises(TypeError, match="select"):
            await side.result(call())


async def test_by_redlock_and_compat_too(server, closing):
    client = closing(server.client(single_connection_client=True))
    await client.select(3)
    for lock in AsyncRedlock([client], "job"), compat.AsyncLock(client, "job"):
        with pytest.raises(TypeError, match="select"):
            await lock.acquire()
