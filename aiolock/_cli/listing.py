"""`aiolock list` and `aiolock show`."""

import asyncio
import contextlib
import json
import sys
from typing import TypedDict, Unpack

from redis.asyncio import Redis
from redis.exceptions import ResponseError
from rich.live import Live

from aiolock import AsyncRedisLock, LockInfo, scan

from . import views
from .exits import USAGE, Failure
from .order import Order, in_order
from .output import say, write
from .target import Client, Target

WATCH_EVERY = 1.0


class LockOptions(TypedDict, total=False):
    """Those that a command gives its lock."""

    wait: float | None
    lease: float
    min_hold: float
    label: str


def lock_named(
    client: Client, name: str, cancel_on_loss: bool = True, **options: Unpack[LockOptions]
) -> AsyncRedisLock:
    try:
        return AsyncRedisLock(client, name, cancel_on_loss=cancel_on_loss, **options)
    except ValueError as error:
        raise Failure(str(error), USAGE) from None


async def look(target: Target, name: str) -> LockInfo:
    async with target.connect() as client:
        return await lock_named(client, name).info() or LockInfo(name, (), 0)


def show(target: Target, name: str, as_json: bool) -> None:
    info = asyncio.run(look(target, name))
    if as_json:
        print(json.dumps(views.as_json(info)), flush=True)
    else:
        write(views.details(info))


async def list_locks(target: Target, pattern: str, order: Order, as_json: bool, watch: bool) -> None:
    async with target.connect() as client:
        locks = await _find(client, pattern, order)
        await _warn_of_other_nodes(client)
        if watch and not as_json and sys.stdout.isatty():
            with Live(views.overview(locks), auto_refresh=False) as live:
                while True:
                    await asyncio.sleep(WATCH_EVERY)
                    live.update(views.overview(await _find(client, pattern, order)), refresh=True)
        _print(locks, as_json)
        while watch:
            await asyncio.sleep(WATCH_EVERY)
            _print(await _find(client, pattern, order), as_json)


async def _find(client: Client, pattern: str, order: Order) -> list[LockInfo]:
    try:
        return in_order([info async for info in scan(client, pattern)], order)
    except ValueError as error:
        raise Failure(str(error), USAGE) from None


async def _warn_of_other_nodes(client: Client) -> None:
    if isinstance(client, Redis):
        with contextlib.suppress(ResponseError):  # an ACL may refuse INFO
            if (await client.info("cluster")).get("cluster_enabled"):
                say("this is one node of a Cluster, so the list is partial: use --cluster")


def _print(locks: list[LockInfo], as_json: bool) -> None:
    if as_json:
        print(json.dumps([views.as_json(info) for info in locks]), flush=True)
    elif sys.stdout.isatty():
        write(views.overview(locks))
    else:
        print(views.overview_lines(locks), flush=True)
