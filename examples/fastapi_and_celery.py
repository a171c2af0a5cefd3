"""A FastAPI handler and a Celery task change one balance. They share the lock's name, and so its queue.

export REDIS_URL=redis://HOST:PORT
uvicorn examples.fastapi_and_celery:app &
celery -A examples.fastapi_and_celery:celery worker &

curl -X POST 'localhost:8000/accounts/7/deposit?amount=100'
curl -X POST 'localhost:8000/accounts/7/bill?amount=30'
redis-cli -u $REDIS_URL get account:7:balance
"""

import asyncio
import os
import time

import redis
import redis.asyncio
from celery import Celery
from fastapi import FastAPI, Request, Response

from aiolock import AsyncLocks, LockTimeoutError
from aiolock.blocking import Locks

URL = os.environ["REDIS_URL"]
ACCOUNT = "account:{account}:lock"

app = FastAPI()
celery = Celery(broker=URL)
async_redis = redis.asyncio.from_url(URL)
sync_redis = redis.from_url(URL)
async_locks, locks = AsyncLocks(async_redis, wait=30), Locks(sync_redis, wait=30)


@app.post("/accounts/{account}/deposit")
@async_locks.locked(ACCOUNT)
async def deposit(account: int, amount: int) -> dict[str, int]:
    key = f"account:{account}:balance"
    balance = int(await async_redis.get(key) or 0) + amount
    await asyncio.sleep(0.01)  # stands for a call to the bank
    async with async_locks.current_hold().transaction() as tx:
        tx.set(key, balance)
    return {"balance": balance}


@app.exception_handler(LockTimeoutError)
async def busy(request: Request, error: Exception) -> Response:
    return Response("busy", 503, headers={"Retry-After": "1"})


@celery.task(autoretry_for=(LockTimeoutError,), retry_backoff=True)  # the body never ran, so a retry is safe
@locks.locked(ACCOUNT)
def charge(account: int, amount: int) -> None:
    key = f"account:{account}:balance"
    balance = int(sync_redis.get(key) or 0) - amount
    time.sleep(0.01)  # stands for writing the invoice
    with locks.current_hold().transaction() as tx:  # a thread that has lost its lock runs on, but can't write this
        tx.set(key, balance)


@app.post("/accounts/{account}/bill", status_code=202)
def bill(account: int, amount: int) -> None:
    charge.delay(account, amount)
