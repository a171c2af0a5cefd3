"""The doctor's trial locks, each on a name that nobody else uses."""

import asyncio
import contextlib
from typing import TypedDict

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError, WatchError

from aiolock import AsyncBaseLock, AsyncRedisLock, AsyncRedisReadWriteLock, AsyncRedisSemaphore, LockError

from .findings import Finding
from .target import Client

WITHIN = 5.0
DATA_TTL_MS = 10_000


class _Options(TypedDict):
    """Those that every kind of trial lock takes."""

    lease: float
    wait: float
    label: str


OPTIONS: _Options = {"lease": 2 * WITHIN, "wait": WITHIN, "label": "doctor"}


async def scripts(client: Client, name: str) -> Finding:
    cause = await _failure(AsyncRedisLock(client, name, **OPTIONS))
    if cause is None:
        return Finding("ok", "scripts", "A trial lock was taken, renewed, handed to a waiter and released.")
    if isinstance(cause, NoPermissionError) and "permissions to access" in str(cause):
        return Finding("unchecked", "scripts", f"This user may not use {name!r}. Give your locks' --prefix.")
    advice = "Use a writable master, and allow +eval, +evalsha and the commands that the scripts call, TIME among them."
    return Finding("serious", "scripts", f"A trial lock failed. {advice} The error: {cause}")


async def hash_tags(client: Client, name: str) -> Finding:
    cause = await _failure(AsyncRedisLock(client, _tagged(name), **OPTIONS))
    if cause is None:
        return Finding("ok", "hash tags", "So was one with a hash tag in its name.")
    advice = "Use names without braces, or have the server hash only a key's first {tag}, as Redis Cluster does."
    return Finding("serious", "hash tags", f"A trial lock with a hash tag failed. {advice} The error: {cause}")


async def kinds(client: Client, name: str) -> Finding:
    """The kinds that are not stored as a mutex. Each leaves the name free for the next."""
    both = AsyncRedisReadWriteLock(client, name, **OPTIONS)
    semaphore = AsyncRedisSemaphore(client, name, 1, **OPTIONS)
    cause = await _failure(both.read, both.write) or await _failure(semaphore)
    if cause is None:
        return Finding("ok", "kinds", "So were a read-write lock and a semaphore.")
    with contextlib.suppress(RedisError):  # a script that was refused half-way leaves a key that never expires
        await client.delete(name)
    advice = "If you use them, allow +hdel."
    return Finding("warning", "kinds", f"Read-write locks or semaphores don't work. {advice} The error: {cause}")


async def transactions(client: Client, server: Redis, name: str) -> Finding:
    key = data_key(name)
    try:
        async with (
            AsyncRedisLock(client, name, **OPTIONS) as hold,
            asyncio.timeout(WITHIN),
            hold.transaction() as transaction,
        ):
            transaction.set(key, "", px=DATA_TTL_MS)
        guarded = await _watch_works(server, key)
    except (LockError, RedisError, TimeoutError) as error:
        advice = "If you use it, it needs +multi, +exec and +watch, and a server and proxy that support them."
        cause = str(error) or f"no outcome in {WITHIN:g} s"
        return Finding("warning", "transactions", f"hold.transaction() doesn't work. {advice} The error: {cause}")
    if guarded:
        return Finding("ok", "transactions", "A write under the lock was applied.")
    advice = "Don't use hold.transaction() here, or connect past the proxy."
    return Finding("serious", "transactions", f"WATCH is ignored, so a holder that lost its lock can write. {advice}")


async def _watch_works(server: Redis, key: str) -> bool:
    """A proxy may send WATCH and MULTI over different connections, and no reply shows it."""
    async with server.pipeline() as pipeline:
        await pipeline.watch(key)
        await server.set(key, "changed", px=DATA_TTL_MS)
        pipeline.multi()  # type: ignore[no-untyped-call]
        pipeline.exists(key)
        try:
            await pipeline.execute()
        except WatchError:
            return True
    return False


def data_key(name: str) -> str:
    """A key for a trial write, in the slot of `name`."""
    return f"{_tagged(name)}:data"


def _tagged(name: str) -> str:
    """A name with a hash tag, in the slot of `name`."""
    return f"{name}:tagged" if "{" in name else f"{name}:{{{name}}}"


async def _failure(holder: AsyncBaseLock, waiter: AsyncBaseLock | None = None) -> BaseException | None:
    try:
        await _hand_off(holder, waiter or holder)
    except LockError as error:
        return error.__cause__ or error
    return None


async def _hand_off(holder: AsyncBaseLock, waiter: AsyncBaseLock) -> None:
    async def take_turn() -> None:
        await waiter.try_acquire()  # a try that ends busy calls commands of its own
        async with waiter:
            pass

    first = await holder.acquire()
    turn = asyncio.create_task(take_turn())
    try:
        async with first:
            await first.extend()
            while not turn.done() and not ((info := await holder.info()) and info.waiting):
                await asyncio.sleep(0.01)
        await turn
    finally:
        turn.cancel()
        await asyncio.gather(turn, return_exceptions=True)
