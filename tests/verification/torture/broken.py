"""Defects to plant in a worker's aiolock, to show that a run can fail."""

import asyncio
import contextlib
import multiprocessing
import socket

import aiolock
from aiolock._core import lease, waiters
from aiolock._core.grant import Grant
from aiolock._core.hold import HoldState
from aiolock._net.sentinel import SentinelMaster
from aiolock._store.claim import ServerClaim


def trusts_its_hold_past_the_lease():
    """Redis is asked for a tenth of the time that the hold claims, and never for more."""
    attempt = ServerClaim.attempt
    ServerClaim.attempt = lambda claim, ttl, *rest: attempt(claim, ttl / 10, *rest)
    Grant.visit = lambda *_: None


def overstates_its_deadline():
    """It renews as it should, so this shows only when a fault stops a holder."""
    lease.trusted = lambda ttl: ttl * 3


def never_listens():
    ServerClaim.watch = ServerClaim.linger = lambda *_: None


def fences_fall():
    fences = aiolock.Hold.fences.fget
    aiolock.Hold.fences = property(lambda hold: {name: 2**53 - fence for name, fence in fences(hold).items()})


def admits_one_too_many():
    semaphore = aiolock.AsyncRedisSemaphore
    aiolock.AsyncRedisSemaphore = lambda client, name, limit, **options: semaphore(client, name, limit + 1, **options)


def some_miss_the_failover():
    """Every other worker stays with the first master that it heard of, for as long as that takes writes."""
    adopt = SentinelMaster._adopt

    def adopt_unless_connected(master, *arguments, **keywords):
        if master._known is None or master._unreachable:
            adopt(master, *arguments, **keywords)

    if int(multiprocessing.current_process().name) % 2:
        SentinelMaster._adopt = adopt_unless_connected


def never_unsubscribes():
    waiters.LocalWaiters.close = lambda _: None


def swallows_cancellation():
    enter = aiolock.AsyncRedisLock.__aenter__

    async def enter_regardless(lock):
        while True:
            with contextlib.suppress(asyncio.CancelledError):
                return await enter(lock)

    aiolock.AsyncRedisLock.__aenter__ = enter_regardless


def raises_its_own_error():
    _after_first_release(lambda: {}["owner"])


def leaks_a_socket():
    _after_first_release(socket.socket)


def _after_first_release(action):
    leave, actions = HoldState.exit_block, [action]

    async def leave_and_act(*arguments):
        await leave(*arguments)
        if actions:
            actions.pop()()

    HoldState.exit_block = leave_and_act


DEFECTS = {
    defect.__name__: defect
    for defect in (
        trusts_its_hold_past_the_lease,
        overstates_its_deadline,
        never_listens,
        fences_fall,
        admits_one_too_many,
        some_miss_the_failover,
        never_unsubscribes,
        swallows_cancellation,
        raises_its_own_error,
        leaks_a_socket,
    )
}
