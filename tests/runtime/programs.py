"""Runs a test's program in a process of its own, since logging, providers and patches are global."""

import textwrap

from ..support.processes import python

PRELUDE = """
import asyncio, contextvars, logging, os, sys, threading, time
import redis, redis.asyncio
from aiolock import *
from aiolock.blocking import RedisLock

URL = os.environ["REDIS_URL"]
client = redis.from_url(URL)

def until(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")

def on_log(emit, name="aiolock"):
    handler = logging.Handler()
    handler.emit = emit
    logging.getLogger(name).addHandler(handler)

def lose(name):
    hold = RedisLock(client, name).acquire()
    client.delete(name)
    try:
        hold.release()
    except LockLostError:
        pass
"""


def play(server, source, first="", **settings):
    """Returns the lines that it printed."""
    program = f"{first}\n{PRELUDE}\n{textwrap.dedent(source)}"
    with python("-W", "ignore", "-c", program, REDIS_URL=server.url, **settings) as process:
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return output.splitlines()
