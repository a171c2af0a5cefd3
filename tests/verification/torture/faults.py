"""What can be done to a worker. Each fault returns when it is over: one on links, with the proxies that it struck."""

import asyncio
import contextlib
import random
import signal

import redis

from .plan import CANCEL, LEASE


async def kill(worker, rng):
    worker.kill()
    worker.start()


async def short_pause(worker, rng):
    await _pause(worker, LEASE * rng.uniform(0.02, 0.5))


async def long_pause(worker, rng):
    """Past the lease: the nearest thing to a suspend of the host."""
    await _pause(worker, LEASE * rng.choice((1.1, 1.2, 2)))


async def cut(worker, rng):
    """Reset connections, and half the time refuse new ones for a while."""
    proxies, seconds = _some(worker.proxies.values(), rng), rng.choice((0, _a_while(rng)))
    for proxy in proxies:
        proxy.refusing = seconds > 0
        proxy.cut()
    await _restore_after(seconds, proxies, "refusing", False)
    return proxies


async def silence(worker, rng):
    """Drop all data for a while. A connection that lost some stays open and dead."""
    proxies = _some(worker.proxies.values(), rng)
    for proxy in proxies:
        proxy.silent = True
    await _restore_after(_a_while(rng), proxies, "silent", False)
    return proxies


async def delay(worker, rng):
    """Make scripts run late, or their replies come late, some by more than the lease."""
    proxies, direction = _some(worker.proxies.values(), rng), rng.choice(("request_delay", "reply_delay"))
    seconds = _a_while(rng)
    for proxy in proxies:
        setattr(proxy, direction, seconds)
    await _restore_after(LEASE / 8, proxies, direction, 0.0)
    await asyncio.sleep(seconds)  # until the last of it has arrived
    return proxies


async def lost_reply(worker, rng):
    """Let the next script run, and cut its connection before the reply."""
    proxies = worker.proxies.values()
    for proxy in proxies:
        proxy.lose_reply_to = b"EVALSHA"
    while all(proxy.lose_reply_to for proxy in proxies):
        await asyncio.sleep(0.005)
    struck = [proxy for proxy in proxies if not proxy.lose_reply_to]
    await _restore_after(0, proxies, "lose_reply_to", None)
    return struck


async def script_flush(worker, rng):
    for server in _some(worker.proxies, rng):
        with contextlib.suppress(redis.ConnectionError):  # it is down, which flushes them too
            server.admin.script_flush()


async def cancel(worker, rng):
    for _ in range(30):
        worker.order(CANCEL * rng.choice((1, 1, 5)))  # a burst also hits tasks that are cleaning up
        await asyncio.sleep(rng.uniform(0, 0.01))


# The slowest to recover from are the rarest.
WEIGHTS = {
    kill: 2,
    short_pause: 2,
    long_pause: 2,
    cut: 3,
    silence: 1,
    delay: 1,
    lost_reply: 3,
    script_flush: 2,
    cancel: 3,
}


def schedule(seed):
    """Faults without end, each with its own generator: one of every type, then by weight."""
    rng = random.Random(seed)
    faults = rng.sample(list(WEIGHTS), len(WEIGHTS))
    while True:
        fault = faults.pop() if faults else rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        yield fault, random.Random(rng.random())


async def _pause(worker, seconds):
    worker.signal(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        worker.signal(signal.SIGCONT)


async def _restore_after(seconds, proxies, attribute, value):
    await asyncio.sleep(seconds)
    for proxy in proxies:
        setattr(proxy, attribute, value)


def _a_while(rng):
    return LEASE * rng.choice((0.1, 0.3, 1.3)) * rng.uniform(0.5, 1)


def _some(things, rng):
    return rng.sample(list(things), rng.randint(1, len(things)))
