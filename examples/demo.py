"""Processes give away a limited stock of prizes, without the lock and with it. Then a holder is killed,
and the server is wiped under another.

    nox -s demo        (or: python -m examples.demo)

It starts a throwaway server. It fails unless the run with the lock gives away exactly the stock, and unless the
holder that follows the wipe enters after the earlier one has left.
"""

import asyncio
import contextlib
import logging
import multiprocessing
import sys
import time
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier

from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockInfo, LockLostError
from tests.support.servers import Server

PRIZES = 50
PROCESSES = 4
PLAYERS_EACH = 25
LEASE_SECONDS = 1.0
WORK_SECONDS = 0.5
WIND_DOWN_SECONDS = 1.0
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


async def work_until_interrupted(url: str, parent: Connection) -> None:
    """Sends when it was interrupted and when it left. All the processes of a machine share the monotonic clock."""
    with contextlib.suppress(LockLostError):
        async with Redis.from_url(url) as redis, AsyncRedisLock(redis, "prizes:lock"):
            await asyncio.sleep(WORK_SECONDS)
            parent.send("working")
            try:
                await asyncio.Event().wait()
            finally:
                interrupted = time.monotonic()
                await asyncio.shield(asyncio.sleep(WIND_DOWN_SECONDS))  # stands for undoing half-done work
                parent.send((interrupted, time.monotonic()))


def run_worker(url: str, parent: Connection) -> None:
    logging.getLogger("aiolock").setLevel(logging.ERROR)  # the demo reports the loss itself
    asyncio.run(work_until_interrupted(url, parent))


async def enter(url: str) -> float:
    async with Redis.from_url(url) as redis, AsyncRedisLock(redis, "prizes:lock", wait=PATIENCE_SECONDS):
        return time.monotonic()


def wipe_under_a_holder(server: Server) -> None:
    from_worker, to_parent = spawn.Pipe(duplex=False)
    worker = spawn.Process(target=run_worker, args=(server.url, to_parent), daemon=True)
    worker.start()
    if not from_worker.poll(PATIENCE_SECONDS):
        sys.exit("The worker never took the lock.")
    from_worker.recv()

    wiped = time.monotonic()
    server.admin.flushall()
    asked = time.monotonic()
    entered = asyncio.run(enter(server.url))
    if not from_worker.poll(PATIENCE_SECONDS):
        sys.exit("The worker never learnt of its loss.")
    interrupted, left = from_worker.recv()
    worker.join(PATIENCE_SECONDS)

    events = [
        (wiped, f"FLUSHALL deletes every key while process {worker.pid} works inside the lock"),
        (asked, "the next holder asks for the lock"),
        (interrupted, f"process {worker.pid} is interrupted, and starts to clean up"),
        (left, f"process {worker.pid} leaves"),
        (entered, "the next holder enters"),
    ]
    for moment, event in sorted(events):
        print(f"  {moment - wiped:6.3f} s  {event}")
    if entered < left:
        sys.exit(f"The next holder entered {left - entered:.3f} s before the first had left.")


def main() -> None:
    with Server() as server:
        print(f"{PROCESSES * PLAYERS_EACH} players in {PROCESSES} processes want {PRIZES} prizes")
        give_away(server, locked=False)
        if (winners := give_away(server, locked=True)) != PRIZES:
            sys.exit(f"With the lock, {winners} prizes were given away from a stock of {PRIZES}.")
        print(f"\nA holder with a lease of {LEASE_SECONDS:g} s dies")
        asyncio.run(kill_a_holder(server.url))
        print("\nThe server is wiped under a holder that has set no option")
        wipe_under_a_holder(server)


if __name__ == "__main__":
    main()
