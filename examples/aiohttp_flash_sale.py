"""A flash sale in aiohttp.

    export REDIS_URL=redis://HOST:PORT
    redis-cli -u $REDIS_URL set sale:42:stock 100
    python -m examples.aiohttp_flash_sale

    curl -X POST 'localhost:8000/items/42/buy?buyer=1'
    curl localhost:8000/items/42

A buyer gets 200 (bought), 410 (sold out), 503 (not bought: retry) or 409 (perhaps bought: don't retry).
"""

import asyncio
import os
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler
from redis.asyncio import BlockingConnectionPool, Redis

from aiolock import AsyncRedisLock, LockLostError, LockTimeoutError, LockUnavailableError

WAIT_SECONDS = float(os.environ.get("WAIT_SECONDS", "10"))
PAYMENT_SECONDS = float(os.environ.get("PAYMENT_SECONDS", "0.002"))

REDIS = web.AppKey("redis", Redis)
routes = web.RouteTableDef()


async def connect(app: web.Application) -> AsyncIterator[None]:
    # The lock takes no connection from this pool, but the app's own commands do. In a rush, a blocking pool makes
    # them queue, where redis-py 8's default pool fails every command beyond its 100 connections.
    pool = BlockingConnectionPool.from_url(os.environ["REDIS_URL"], max_connections=20, decode_responses=True)
    async with Redis.from_pool(pool) as redis:
        app[REDIS] = redis
        yield


@routes.post(r"/items/{item:\d+}/buy")
async def buy(request: web.Request) -> web.Response:
    redis, item, buyer = request.app[REDIS], request.match_info["item"], request.query.get("buyer")
    if buyer is None:
        return web.json_response({"detail": "say who buys: ?buyer=..."}, status=422)

    async with AsyncRedisLock(redis, f"sale:{item}:lock", wait=WAIT_SECONDS) as hold:
        # The server keeps a handler running after its client has gone, so ask once the wait is over.
        # handler_cancellation=True would end the wait too, but could also cut a sale off after its payment.
        if request.transport is None or request.transport.is_closing():
            return web.json_response({"detail": "the buyer left"}, status=499)
        stock = int(await redis.get(f"sale:{item}:stock") or 0)
        if stock <= 0:
            return web.json_response({"detail": "sold out"}, status=410)
        await asyncio.sleep(PAYMENT_SECONDS)  # stands for the call to a payment provider
        hold.check()  # only a fence stops a process that pauses after this line: see sqlite_fence.py
        transaction = redis.pipeline()
        transaction.set(f"sale:{item}:stock", stock - 1)
        transaction.rpush(f"sale:{item}:buyers", buyer)
        await transaction.execute()
        return web.json_response({"stock": stock - 1})


@routes.get(r"/items/{item:\d+}")
async def show(request: web.Request) -> web.Response:
    redis, item = request.app[REDIS], request.match_info["item"]
    transaction = redis.pipeline()
    transaction.get(f"sale:{item}:stock")
    transaction.lrange(f"sale:{item}:buyers", 0, -1)
    stock, buyers = await transaction.execute()
    return web.json_response({"stock": int(stock or 0), "buyers": buyers})


@web.middleware
async def answer_lock_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (LockTimeoutError, LockUnavailableError):
        # The sale never began, so a retry is safe.
        return web.json_response({"detail": "nothing was bought: try again"}, status=503, headers={"Retry-After": "1"})
    except LockLostError:
        # The sale may be committed. Clients and proxies retry a 5xx, which could buy twice.
        return web.json_response(
            {"detail": "the purchase may have gone through: check before buying again"}, status=409
        )


def main() -> None:
    app = web.Application(middlewares=[answer_lock_errors])
    app.cleanup_ctx.append(connect)
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")), backlog=2048)


if __name__ == "__main__":
    main()
