"""`aiolock run`."""

import asyncio
import contextlib
import os
import signal
from typing import Unpack

from aiolock import AsyncRedisLock, Hold, LockError, LockLostError

from . import program, views
from .exits import CANNOT_RUN, LOST, SIGNALLED, Failure, ended_by
from .listing import LockOptions, lock_named
from .output import say
from .process import GuardedCommand
from .signals import Received, answered, receive_signals
from .target import Target

FIRST_REPORT = 0.2
REPORT_EVERY = 2.0


def run(target: Target, name: str, words: list[str], grace: float, **options: Unpack[LockOptions]) -> int:
    try:
        command = GuardedCommand(words, options["lease"], grace)
    except OSError as error:
        raise Failure(f"cannot run {words[0]!r}: {error.strerror}", CANNOT_RUN) from None
    with contextlib.closing(command):
        if early := [number for number in answered() if number in signal.sigpending()]:
            return ended_by(early[0])  # it may have come before there was a command to get it
        return asyncio.run(_run(target, name, words[0], command, options))


async def _run(target: Target, name: str, title: str, command: GuardedCommand, options: LockOptions) -> int:
    signals = receive_signals()
    async with target.connect() as client:
        lock = lock_named(client, name, cancel_on_loss=False, **options)
        program.check(title)
        hold = await _acquire(lock, signals)
        if isinstance(hold, Received):
            return ended_by(hold.number)
        with contextlib.suppress(LockLostError):  # the lock has logged why
            async with hold:  # so that after a loss, others wait until the command has ended
                status = await _supervise(command, hold, signals)
        if command.errno is not None:
            with contextlib.suppress(LockError):
                await lock.force_release(owner=hold.owner)  # min_hold is for a job that ran
            raise program.failure(title, command.errno)
        if hold.lost:
            return LOST
        if command.overdue:
            raise Failure("the command was stopped: aiolock was suspended or hung until its lease nearly ran out", LOST)
        if status is None:
            raise Failure("the command was killed, since its guard process died", SIGNALLED + signal.SIGKILL)
        if -status in answered():
            return ended_by(-status)
        return status if status >= 0 else SIGNALLED - status


async def _acquire(lock: AsyncRedisLock, signals: asyncio.Queue[Received]) -> Hold | Received:
    async def acquire() -> Hold:  # so that operators see this task's name
        return await lock.acquire()

    acquiring = asyncio.create_task(acquire(), name="run")
    signalled = asyncio.create_task(signals.get())
    reporting = asyncio.create_task(_report_holders(lock))
    await asyncio.wait([acquiring, signalled], return_when=asyncio.FIRST_COMPLETED)
    reporting.cancel()
    if signalled.cancel():
        return acquiring.result()
    acquiring.cancel()
    with contextlib.suppress(asyncio.CancelledError, LockError):
        await (await acquiring).release()  # if the grant came with the signal
    return signalled.result()


async def _report_holders(lock: AsyncRedisLock) -> None:
    reported = None
    await asyncio.sleep(FIRST_REPORT)
    while os.isatty(2):
        with contextlib.suppress(LockError):
            if (info := await lock.info()) and info.holders:
                holders = "; ".join(views.who(h) + (f" ({h.label})" if h.label else "") for h in info.holders)
                if holders != reported:
                    say(f"waiting for {info.name!r}, held by {holders}")
                reported = holders
        await asyncio.sleep(REPORT_EVERY)


async def _supervise(command: GuardedCommand, hold: Hold, signals: asyncio.Queue[Received]) -> int | None:
    async def pass_signals_on() -> None:
        while True:
            command.pass_on(await signals.get())

    passing = asyncio.create_task(pass_signals_on())
    try:
        return await command.run(hold)
    finally:
        passing.cancel()
