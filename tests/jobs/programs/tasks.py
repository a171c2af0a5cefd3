"""Decorated functions for a Celery worker and a process pool."""

import os

from celery import Celery
from redis import Redis

from aiolock.blocking import Locks

app = Celery(broker=os.environ["REDIS_URL"])
redis = Redis.from_url(os.environ["REDIS_URL"])
locks = Locks(redis)


@app.task(name="note", bind=True)
@locks.locked("{self.name}:{account}")
def note(self, account, text="default"):
    redis.rpush("notes", f"{locks.current_hold().name} {text}")


@locks.once_per(10**9, "square:{number}")
def square(number):
    return number * number
