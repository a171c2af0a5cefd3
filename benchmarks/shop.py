"""The FastAPI example, for uvicorn. With SHOP_POLL set, redis-py's Lock takes aiolock's place."""

import os
from typing import Any, Self
from urllib.parse import urlsplit

from redis.asyncio.lock import Lock

from aiolock import LockTimeoutError
from examples import fastapi_flash_sale as sale

from .address import Address
from .contenders import LEASE, tuned_client

app = sale.app


@app.get("/worker")
async def worker() -> int:
    """Lets the buyers spread evenly over the workers."""
    return os.getpid()


class _RedisPyLock(Lock):
    async def __aenter__(self) -> Self:
        if not await self.acquire():
            raise LockTimeoutError("busy")
        return self

    def check(self) -> None:
        """The handler calls this; redis-py has no such check to pay for."""


def _swap_lock(poll: float) -> None:
    url = urlsplit(os.environ["REDIS_URL"])
    assert url.hostname and url.port
    client = tuned_client(Address(url.hostname, url.port))  # like aiolock, it leaves the app's pool to the app

    def item_lock(item: int) -> Any:
        return _RedisPyLock(
            client, f"sale:{item}:lock", LEASE, poll, blocking_timeout=sale.WAIT_SECONDS, thread_local=False
        )

    sale.item_lock = item_lock


if poll := float(os.environ.get("SHOP_POLL", "0")):
    _swap_lock(poll)
