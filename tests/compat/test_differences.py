"""What the docs say differs from redis-py's class, and what happens while both are deployed."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, AsyncRedisSemaphore
from aiolock.compat import AsyncLock, Lock

from ..support.servers import free_port
from ..support.waiting import until_waiting


async def test_nothing_shortens_a_lease(server, side):
    lock = side.ours(timeout=100)
    async with lock:
        await lock.extend(500)
        assert await lock.extend(1, replace_ttl=True) and await lock.extend(-300) and await lock.reacquire()
        assert 550 < server.admin.ttl("job") <= 600


@pytest.mark.parametrize("timeout", [None, 0])
async def test_no_timeout_is_a_lease_of_30_s(server, side, timeout):
    async with side.ours(timeout=timeout):
        assert 10 < server.admin.ttl("job") <= 30


async def test_a_hold_without_a_timeout_can_be_extended_by_a_lock_that_has_one(server, side):
    lock = side.ours(timeout=0)
    async with lock:
        assert await lock.extend(100) and server.admin.ttl("job") > 100


async def test_a_token_may_be_set_as_text(side):
    first, second = side.ours(), side.ours(settings={"decode_responses": True})
    await first.acquire(token="ü")
    await second.set_token("ü")
    assert await second.owned()
    await first.release()


async def test_a_key_of_another_kind_is_an_error(client, side):
    lock = side.ours()
    async with AsyncRedisSemaphore(client, "job", 2):
        with pytest.raises(side.errors.LockError, match="semaphore"):
            await lock.acquire()
        with pytest.raises(side.errors.LockNotOwnedError):
            await lock.do_release("t")


async def test_an_outage_is_the_librarys_connection_error(side):
    lock = side.ours(port=free_port(), timeout=5)
    await lock.set_token(b"t")
    for call in lock.acquire, lock.locked, lock.owned, lock.reacquire, lock.release:
        with pytest.raises(side.errors.ConnectionError):
            await call()
    assert await lock.token() == b"t"


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("name", "\ud800", ValueError),
        ("name", None, TypeError),
        ("name", True, TypeError),
        ("timeout", -1, ValueError),
        ("timeout", float("inf"), ValueError),
        ("timeout", "5", TypeError),
        ("blocking_timeout", float("nan"), ValueError),
    ],
)
async def test_a_bad_argument_is_refused_by_name(side, argument, value, error):
    with pytest.raises(error, match=f"^{argument} "):
        side.ours(**{argument: value})


async def test_each_class_refuses_the_other_kind_of_client(server, client):
    for lock_class, wrong in (Lock, client), (AsyncLock, server.admin):
        with pytest.raises(TypeError, match=r"aiolock\.compat\." + ("AsyncLock" if lock_class is Lock else "Lock")):
            wrong.lock("job", lock_class=lock_class)


async def test_old_code_is_kept_out_and_its_other_methods_fail(side):
    old = side.theirs(timeout=100)
    async with side.ours():
        assert not await old.acquire(blocking=False)
        await old.set_token(b"expired")
        for call in old.locked, old.owned, old.reacquire, old.release:
            with pytest.raises(side.errors.ResponseError, match="WRONGTYPE"):
                await call()


async def test_new_code_waits_for_old_code(client, side):
    new = side.ours()
    async with side.theirs(timeout=100):
        assert await new.locked() and not await new.acquire(blocking=False)
        waiter = asyncio.create_task(new.acquire())
        await until_waiting(AsyncRedisLock(client, "job"), 1)
    assert await waiter
    await new.release()


async def test_only_its_token_deletes_old_codes_string(server, side):
    new = side.ours(timeout=500)
    await side.theirs(timeout=100).acquire(token="old")
    with pytest.raises(side.errors.LockNotOwnedError):
        await new.do_release("other")
    await new.set_token(b"old")
    assert not await new.owned()
    with pytest.raises(side.errors.LockNotOwnedError):
        await new.reacquire()
    await new.release()
    assert not server.admin.exists("job")
