"""The doctor's trials, each on a name that nobody else uses."""

import asyncio
import statistics
from time import perf_counter

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, ResponseError

from aiolock import AsyncRedisLock, LockError

from .findings import Finding
from .target import Client

PINGS = 5
SLOW_ROUND_TRIP = 0.05
HAND_OFF_WITHIN = 5.0


async def round_trip(server: Redis) -> Finding:
    times = []
    for _ in range(PINGS):
        started = perf_counter()
        try:
            await server.ping()
        except ResponseError as error:
            return Finding("warning", "round trip", f"Allow +ping, which waiters send. Redis said: {error}")
        times.append(perf_counter() - started)
    median = statistics.median(times)
    text = f"{median * 1000:.1f} ms"
    if median < SLOW_ROUND_TRIP:
        return Finding("ok", "round trip", text)
    advice = "Move closer to the server, or keep every lease many times longer than that."
    return Finding("warning", "round trip", f"{text}, paid by every acquire, renewal and release. {advice}")


async def scripts(client: Client, name: str) -> Finding:
    try:
        await _hand_off(AsyncRedisLock(client, name, lease=2 * HAND_OFF_WITHIN, wait=HAND_OFF_WITHIN, label="doctor"))
    except LockError as error:
        cause = error.__cause__ or error
        if isinstance(cause, NoPermissionError) and "permissions to access" in str(cause):
            return Finding("unchecked", "scripts", f"This user may not use {name!r}. Give your locks' --prefix.")
        advice = "Use a writable master, and allow +eval, +evalsha and the commands that the scripts call."
        return Finding("serious", "scripts", f"A trial lock failed. {advice} The error: {cause}")
    return Finding("ok", "scripts", "A trial lock was taken, renewed, handed to a waiter and released.")


async def _hand_off(lock: AsyncRedisLock) -> None:
    async def take_turn() -> None:
        await lock.try_acquire()  # a try that ends busy calls commands of its own
        async with lock:
            pass

    first = await lock.acquire()
    waiter = asyncio.create_task(take_turn())
    try:
        async with first:
            await first.extend()
            while not waiter.done() and not ((info := await lock.info()) and info.waiting):
                await asyncio.sleep(0.01)
        await waiter
    finally:
        waiter.cancel()
        await asyncio.gather(waiter, return_exceptions=True)


async def channels(server: Redis, name: str, sharded: bool) -> Finding:
    """A lock's channels start with its name."""
    publish, subscribe, unsubscribe = ("s" * sharded + each for each in ("publish", "subscribe", "unsubscribe"))
    try:
        await server.execute_command(publish, name, "")  # type: ignore[no-untyped-call]
        async with server.pubsub() as listener:
            for command in (subscribe, unsubscribe):
                await listener.execute_command(command, name)
                await listener.parse_response(block=False, timeout=HAND_OFF_WITHIN)
    except ResponseError as error:
        advice = f"Allow +{subscribe}, +{unsubscribe}, +{publish} and the channels &PREFIX*."
        return Finding("warning", "channels", f"Waiters may poll, which is slower. {advice} Redis said: {error}")
    return Finding("ok", "channels", "Waiters are told when it is their turn.")
