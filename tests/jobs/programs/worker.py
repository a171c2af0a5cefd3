"""Does one job for each line of input, which gives the time on its clock. Arguments: the twin, and the job.

A run or a term says that it has begun, and ends when the test pushes to the list "go:<pid>".
"""

import asyncio
import logging
import os
import sys
import time

import redis
import redis.asyncio

from aiolock import AsyncLocks, LockLostError
from aiolock.blocking import Locks

twin, job = sys.argv[1:]
url, go = os.environ["REDIS_URL"], f"go:{os.getpid()}"
client = redis.from_url(url)
logging.disable()


def work():
    print("begun")
    while not client.lpop(go):
        time.sleep(0.01)
    return "done"


async def async_work():
    print("begun")
    while not client.lpop(go):  # an asyncio client could drop the interruption
        await asyncio.sleep(0.01)
    return "done"


if twin == "Locks":
    locks, body, finish = Locks(client, lease=2), work, lambda result: result
else:
    locks, body, finish = AsyncLocks(redis.asyncio.from_url(url), lease=2), async_work, asyncio.Runner().run

jobs = {"once_per": locks.once_per(3600, "job")(body), "lead": lambda: locks.lead("job", lambda hold: body())}
for line in sys.stdin:
    time.time = lambda now=float(line): now
    try:
        print(finish(jobs[job]()))
    except LockLostError:
        print("lost")
