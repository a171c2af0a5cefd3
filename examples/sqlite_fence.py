"""A fence, checked by SQLite, stops a holder that was paused past its lease.

    REDIS_URL=redis://HOST:PORT python -m examples.sqlite_fence bank.db

Two processes each deposit into one account. The first freezes between its last check of the lock and its write,
as in a VM migration or a long garbage collection. No lock can stop that write. The database can.
"""

import asyncio
import multiprocessing
import os
import signal
import sqlite3
import sys
from contextlib import closing

from redis.asyncio import Redis

from aiolock import AsyncRedisLock, LockLostError


class StaleFenceError(Exception):
    """A later holder has used the row."""


def read_balance(db: sqlite3.Connection, fence: int) -> int:
    # Stamp the row on reading, or an earlier holder could still write between our read and our write.
    with db:
        if not db.execute(
            "UPDATE account SET fence = :fence WHERE id = 1 AND fence <= :fence", {"fence": fence}
        ).rowcount:
            raise StaleFenceError(f"SQLite refused a read with fence {fence}")
        return int(db.execute("SELECT balance FROM account WHERE id = 1").fetchone()[0])


def write_balance(db: sqlite3.Connection, fence: int, balance: int) -> None:
    with db:
        if not db.execute("UPDATE account SET balance = ? WHERE id = 1 AND fence = ?", (balance, fence)).rowcount:
            raise StaleFenceError(f"SQLite refused a write with fence {fence}")


async def deposit(url: str, path: str, amount: int, freeze: bool) -> None:
    with closing(sqlite3.connect(path)) as db:
        async with Redis.from_url(url) as redis, AsyncRedisLock(redis, "account:1:lock", lease=1) as hold:
            balance = read_balance(db, hold.fence)
            print(f"deposit of {amount}: read a balance of {balance} with fence {hold.fence}", flush=True)
            hold.check()
            if freeze:
                signal.raise_signal(signal.SIGSTOP)
            write_balance(db, hold.fence, balance + amount)


def run_deposit(url: str, path: str, amount: int, freeze: bool = False) -> None:
    try:
        asyncio.run(deposit(url, path, amount, freeze))
    except StaleFenceError as error:
        print(f"deposit of {amount}: not made: {error}", flush=True)
    except LockLostError as error:
        print(f"deposit of {amount}: perhaps made: {error}", flush=True)
    else:
        print(f"deposit of {amount}: made", flush=True)


def main(url: str, path: str) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS account (id INTEGER PRIMARY KEY, balance INTEGER, fence INTEGER)")
        db.execute("INSERT OR IGNORE INTO account VALUES (1, 0, 0)")

    first = multiprocessing.get_context("spawn").Process(target=run_deposit, args=(url, path, 10, True))
    first.start()
    assert first.pid is not None
    if not os.WIFSTOPPED(os.waitpid(first.pid, os.WUNTRACED)[1]):
        sys.exit("the first process ended before it could freeze")
    try:
        print("the first process is frozen, and its lease is running out", flush=True)
        run_deposit(url, path, 25)
    finally:
        os.kill(first.pid, signal.SIGCONT)
        first.join()

    with closing(sqlite3.connect(path)) as db:
        print("balance:", db.execute("SELECT balance FROM account WHERE id = 1").fetchone()[0])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(os.environ["REDIS_URL"], sys.argv[1])
