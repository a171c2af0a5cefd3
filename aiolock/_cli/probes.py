"""What the doctor asks of a server directly, without a lock."""

import statistics
from time import perf_counter

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError, ResponseError

from .findings import Finding, Info
from .handshake import is_refusal

PINGS = 5
SLOW_ROUND_TRIP = 0.05
MESSAGE_WITHIN = 5.0


async def info(server: Redis) -> Info:
    async with server.client() as connected:  # a refused login is an error; a refused INFO is not
        try:
            fields: Info = await connected.info()
        except RedisError as error:
            if not is_refusal(error):
                raise
            return {}
    return fields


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


async def has_sharded_channels(server: Redis, name: str) -> bool:
    """Redis 6 has none. INFO would tell too, but may be refused."""
    try:
        await server.execute_command("SPUBLISH", name, "")  # type: ignore[no-untyped-call]
    except ResponseError as error:
        return not str(error).startswith("unknown command")
    return True


async def channels(server: Redis, name: str, sharded: bool) -> Finding:
    """A lock's channels start with its name."""
    publish, subscribe, unsubscribe = ("s" * sharded + each for each in ("publish", "subscribe", "unsubscribe"))
    advice = "For prompt hand-offs, connect without a proxy, or through one that passes pub/sub."
    try:
        async with server.pubsub() as listener:
            await listener.execute_command(subscribe, name)
            await listener.parse_response(block=False, timeout=MESSAGE_WITHIN)
            await server.execute_command(publish, name, "")  # type: ignore[no-untyped-call]
            if await listener.parse_response(block=False, timeout=MESSAGE_WITHIN) is None:
                return Finding("warning", "channels", f"A message never came, so waiters are slow to enter. {advice}")
            await listener.execute_command(unsubscribe, name)
            await listener.parse_response(block=False, timeout=MESSAGE_WITHIN)
    except RedisError as error:
        if not is_refusal(error):
            raise
        if isinstance(error, NoPermissionError):
            advice = f"Allow +{subscribe}, +{unsubscribe}, +{publish} and the channels &PREFIX*."
        return Finding("warning", "channels", f"Waiters may poll, which is slower. {advice} The error: {error}")
    return Finding("ok", "channels", "Waiters are told when it is their turn.")
