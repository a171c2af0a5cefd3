"""`aiolock run`."""

import asyncio
import contextlib
import os
import shutil
from typing import Any

from aiolock import AsyncRedisLock, Hold, LockError, LockLostError

from . import views
from .exits import CANNOT_RUN, LOST, NOT_FOUND, SIGNALLED, Failure
from .listing import lock_named
from .output import say
from .process import ProcessTree
from .signals import Received, receive_signals
from .target import Target

FIRST_REPORT = 0.2
REPORT_EVERY = 2.0


async def run(target: Target, name: str, command: list[str], grace: float, **options: Any) -> int:
    signals = receive_signals()
    async with target.connect() as client:
        lock = lock_named(client, name, **options)
        _check_program(command[0])
        hold = await _acquire(lock, signals)
        if isinstance(hold, Received):
            return SIGNALLED + hold.number
        try:
            tree = ProcessTree(command, {**os.environ, "AIOLOCK_FENCE": str(hold.fence)})
        except OSError as error:
            with contextlib.suppress(LockError):
                await hold.release()
                await lock.force_release(owner=hold.owner)  # min_hold is for a job that ran
            status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
            raise Failure(f"cannot run {command[0]!r}: {error.strerror}", status) from None
        status = await _supervise(tree, hold, signals, grace)
        try:
            await hold.release()
        except LockLostError:  # the lock has logged why
            return LOST
        return status


def _check_program(program: str) -> None:
    """A typing mistake should not have to queue first."""
    if shutil.which(program) is None:
        if shutil.which(program, os.F_OK) or (os.sep in program and os.path.exists(program)):
            raise Failure(f"cannot run {program!r}: it is not an executable file", CANNOT_RUN)
        raise Failure(f"cannot run {program!r}: command not found", NOT_FOUND)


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


async def _supervise(tree: ProcessTree, hold: Hold, signals: asyncio.Queue[Received], grace: float) -> int:
    async def pass_signals_on() -> None:
        while True:
            tree.pass_on(await signals.get())

    await asyncio.sleep(0)
    while not signals.empty():  # these came before the command was there to get them from the terminal
        tree.pass_on(signals.get_nowait()._replace(typed=False))
    passing = asyncio.create_task(pass_signals_on())
    lost: asyncio.Future[Any] = asyncio.create_task(hold.wait_lost())
    await asyncio.wait([tree.ended, lost], return_when=asyncio.FIRST_COMPLETED)
    # A script that a signal kills leaves its current step running, which must not outlast the lock either.
    if hold.lost or tree.ended.result() < 0:
        await tree.stop(grace)
    passing.cancel()
    lost.cancel()
    status = tree.ended.result()
    return status if status >= 0 else SIGNALLED - status
