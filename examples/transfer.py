"""Transfers between two accounts, in both directions at once, under a lock on both.

    REDIS_URL=redis://HOST:PORT python -m examples.transfer

Start several at once: no money appears or vanishes, no account is overdrawn, and nothing deadlocks.
"""

import asyncio
import os

from redis.asyncio import Redis

from aiolock import AsyncRedisMultiLock

OPENING_BALANCE = 100
TRANSFERS = [("checking", "savings", 70), ("checking", "savings", 45), ("savings", "checking", 30)] * 10


async def transfer(redis: Redis, source: str, target: str, amount: int) -> bool:
    """False if `source` has too little. After a LockLostError the transfer may have been made: don't just retry."""
    if source == target or amount <= 0:
        raise ValueError("a transfer needs two accounts and a positive amount")
    # The order of the names doesn't matter: a multilock sorts them.
    async with AsyncRedisMultiLock(redis, [f"account:{source}:lock", f"account:{target}:lock"], wait=30) as hold:
        debited, credited = f"account:{source}:balance", f"account:{target}:balance"
        source_balance, target_balance = (int(balance or 0) for balance in await redis.mget(debited, credited))
        if source_balance < amount:
            return False
        await asyncio.sleep(0.002)  # stands for a fraud check
        # hold.transaction() is only on the mutex and the write lock. To stop a process that pauses after this
        # check, have the store compare hold.fences, one for each account: see sqlite_fence.py.
        hold.check()
        await redis.mset({debited: source_balance - amount, credited: target_balance + amount})
        return True


async def main() -> None:
    async with Redis.from_url(os.environ["REDIS_URL"]) as redis:
        accounts = ["account:checking:balance", "account:savings:balance"]
        await redis.msetnx(dict.fromkeys(accounts, OPENING_BALANCE))
        made = await asyncio.gather(*(transfer(redis, *order) for order in TRANSFERS))
        for (source, target, amount), was_made in zip(TRANSFERS, made, strict=True):
            print(f"{'moved' if was_made else 'refused'} {amount} from {source} to {target}")
        checking, savings = (int(balance or 0) for balance in await redis.mget(accounts))
        print(f"checking {checking} + savings {savings} = {checking + savings}")


if __name__ == "__main__":
    asyncio.run(main())
