"""Gets the doctor past a proxy that hangs up on what redis-py says as it connects."""

import contextlib
import inspect
from collections.abc import AsyncIterator

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.exceptions import ConnectionError, RedisError, ResponseError

from .findings import Finding
from .target import TIMEOUTS, Settings


def is_refusal(error: RedisError) -> bool:
    """An error reply, or a hang-up. ConnectionError's subclasses mean something else, such as a refused login."""
    return isinstance(error, ResponseError) or type(error) is ConnectionError


@contextlib.asynccontextmanager
async def accepted(client: Redis, url: str) -> AsyncIterator[tuple[Redis, list[Finding]]]:
    """`client`, or else one that sends neither HELLO nor CLIENT, with a finding that says so."""
    error = await _refusal(client) and await _refusal(client)  # once could be chance
    if error is None:
        yield client, []
        return
    needed = _silent_settings()
    settings: Settings = TIMEOUTS | dict(parse_url(url)) | needed | {"client_name": None}
    async with Redis.from_pool(ConnectionPool(**settings)) as silent:
        if await _refusal(silent):
            raise error
        options = ", ".join(f"{key}={value}" for key, value in needed.items())
        text = (
            f"HELLO or CLIENT is refused, so a default client can't connect. Give yours {options} and no client_name, "
            "as the checks below do."
        )
        yield silent, [Finding("warning", "handshake", text)]


async def _refusal(client: Redis) -> RedisError | None:
    try:
        async with client.client():
            return None
    except RedisError as error:
        if not is_refusal(error):
            raise
        return error


def _silent_settings() -> Settings:
    if "driver_info" in inspect.signature(AbstractConnection.__init__).parameters:
        return {"protocol": 2, "driver_info": None}
    return {"protocol": 2, "lib_name": None, "lib_version": None}
