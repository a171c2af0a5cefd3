"""Processes give away a limited stock of prizes, without the lock and with it. Then a holder is killed.

    nox -s demo        (or: python -m examples.demo)

It starts a throwaway server, and fails unless the run with the lock gives away exactly the stock.
"""

import asyncio
import contextlib
import multiprocessing
import sys
import time
from multiprocessing.synchronize import Barrier

from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockInfo
from tests.support.servers import Server

PRIZES = 50
PROCESSES = 4
PLAYERS_EACH = 25
LEASE_SECONDS = 1.0
PATIENCE_SECONDS = 60

spawn = multiprocessing.get_context("spawn")


async def redeem(redis: Redis, player: str, locked: bool) -> None:
    async with AsyncRedisLock(redis, "prizes:lock") if locked else contextlib.nullcontext():
        stock = int(await redis.get("prizes:stock") or 0)
        if stock > 0:
            await asyncio.sleep(0.002)  # stands for checking the player's points
            transaction = redis.pipeline()
            transaction.set("prizes:stock", stock - 1)
            transaction.rpush("prizes:winners", player)
            await transaction.execute()


async def redeem_all(url: str, process: int, locked: bool) -> None:
    async with Redis.from_url(url) as redis, asyncio.TaskGroup() as players:
        for player in range(PLAYERS_EACH):
            players.create_task(redeem(redis, f"{process}.{player}", locked))


def run_players(url: str, process: int, locked: bool, start: Barrier) -> None:
    start.wait(PATIENCE_SECONDS)
    asyncio.run(redeem_all(url, process, locked))


def give_away(server: Server, locked: bool) -> int:
    """Let every player try once. Print the tally that Redis holds afterwards, and return the number of winners."""
    server.admin.set("prizes:stock", PRIZES)
    server.admin.delete("prizes:winners")
    start = spawn.Barrier(PROCESSES)
    processes = [
        spawn.Process(target=run_players, args=(server.url, number, locked, start), daemon=True)
        for number in range(PROCESSES)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(PATIENCE_SECONDS)
    if any(process.exitcode != 0 for process in processes):
        sys.exit("A process of players failed.")

    winners, stock = server.admin.llen("prizes:winners"), int(server.admin.get("prizes:stock") or 0)
    title = "with the lock:" if locked else "without the lock:"
    print(f"  {title:17} {winners:3} given away, {max(0, winners - PRIZES):3} oversold, stock says {stock} left")
    return winners


async def hold_forever(url: str) -> None:
    async with Redis.from_url(url) as redis, AsyncRedisLock(redis, "prizes:lock", lease=LEASE_SECONDS):
        await asyncio.Event().wait()


def run_holder(url: str) -> None:
    asyncio.run(hold_forever(url))


async def until_held(lock: AsyncRedisLock, waiting: int) -> LockInfo:
    while not ((info := await lock.info()) and info.holders and info.waiting == waiting):
        await asyncio.sleep(0.01)
    return info


async def kill_a_holder(url: str) -> None:
    holder = spawn.Process(target=run_holder, args=(url,), daemon=True)
    holder.start()
    async with asyncio.timeout(PATIENCE_SECONDS), Redis.from_url(url) as redis:
        lock = AsyncRedisLock(redis, "prizes:lock")
        [held] = (await until_held(lock, waiting=0)).holders
        print(f"  process {held.pid} holds the lock, with fence {held.fence}")

        waiter = asyncio.create_task(lock.acquire())
        await until_held(lock, waiting=1)
        await asyncio.sleep(2 * LEASE_SECONDS)
        if waiter.done():
            sys.exit("The waiter stopped waiting while the holder was alive.")
        print("  two leases later a waiter is still queued, because the holder renews")

        holder.kill()
        killed_at = time.monotonic()
        print(f"  process {holder.pid} is killed with SIGKILL, and releases nothing")
        async with await waiter as hold:
            print(f"  the waiter takes over {time.monotonic() - killed_at:.2f} s later, with fence {hold.fence}")


def main() -> None:
    with Server() as server:
        print(f"{PROCESSES * PLAYERS_EACH} players in {PROCESSES} processes want {PRIZES} prizes")
        give_away(server, locked=False)
        if (winners := give_away(server, locked=True)) != PRIZES:
            sys.exit(f"With the lock, {winners} prizes were given away from a stock of {PRIZES}.")
        print(f"\nA holder with a lease of {LEASE_SECONDS:g} s dies")
        asyncio.run(kill_a_holder(server.url))


if __name__ == "__main__":
    main()
