"""Kvrocks, where a script counts as a write to its keys, and so aborts a transaction that watches them."""

import pytest

from aiolock import AsyncRedisLock, LockOutcomeUnknownError, LockUnavailableError

from ...cli.test_doctor import not_ok


async def test_the_doctor_warns_only_of_transactions(kvrocks, aiolock):
    result = await aiolock("doctor", url=kvrocks.url)
    assert (result.status, not_ok(result.out)) == (0, {"transactions": "warning"}) and "Kvrocks" in result.out


async def test_a_transaction_fails_clearly_and_writes_nothing(kvrocks, closing):
    client = closing(kvrocks.client())
    async with AsyncRedisLock(client, "job") as hold:
        with pytest.raises(LockUnavailableError, match="abort") as caught:
            async with hold.transaction() as transaction:
                transaction.set("data", 1)
        await hold.extend()
    assert not isinstance(caught.value, LockOutcomeUnknownError) and await client.get("data") is None
