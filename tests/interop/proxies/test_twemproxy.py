"""twemproxy, which hangs up on any command that it doesn't know."""

import asyncio

import pytest
import redis.asyncio

from aiolock import AsyncRedisLock, LockOutcomeUnknownError, LockUnavailableError

from ...cli.test_doctor import NO_INFO, UNHEARD, not_ok
from ...support.waiting import until, use


async def test_the_doctor_says_what_a_client_needs_and_what_it_lacks(twemproxy, aiolock):
    result = await aiolock("doctor", url=twemproxy.url)
    warnings = dict.fromkeys(("handshake", "transactions"), "warning")
    assert (result.status, not_ok(result.out)) == (0, NO_INFO | UNHEARD | warnings)
    assert "protocol=2, driver_info=None" in result.out


async def test_a_default_client_is_unavailable(twemproxy, closing):
    with pytest.raises(LockUnavailableError):
        await AsyncRedisLock(closing(redis.asyncio.from_url(twemproxy.url)), "job").try_acquire()


async def test_a_transaction_writes_nothing_and_the_hold_is_kept(twemproxy, closing):
    client = closing(twemproxy.client())
    async with AsyncRedisLock(client, "job") as hold:
        with pytest.raises(LockUnavailableError) as caught:
            async with hold.transaction() as transaction:
                transaction.set("data", 1)
        await hold.extend()
    assert not isinstance(caught.value, LockOutcomeUnknownError) and await client.get("data") is None


async def test_waiters_poll_with_one_warning(twemproxy, closing, warnings_logged):
    holder, waiter = (AsyncRedisLock(closing(twemproxy.client()), "job") for _ in range(2))
    for _ in range(2):
        async with holder:
            waiting = asyncio.create_task(use(waiter))
            await until(warnings_logged, 15)
            await asyncio.sleep(1)
        await asyncio.wait_for(waiting, 2.5)
    [warning] = warnings_logged()
    assert "poll" in warning
