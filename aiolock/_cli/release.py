"""`aiolock release`."""

import asyncio
import dataclasses
import sys

import typer

from aiolock import Holder, LockInfo

from . import views
from .exits import CONFLICT, Failure
from .listing import lock_named, look
from .output import write
from .target import Target


def release(target: Target, name: str, owner: str | None, yes: bool) -> None:
    info = asyncio.run(look(target, name))
    holders = tuple(holder for holder in info.holders if owner in (None, holder.owner))
    write(views.details(dataclasses.replace(info, holders=holders or info.holders)))
    holder = _only(holders, info)
    if holder.owner is None:
        raise Failure(f"the holder is {views.who(holder)}; it is left alone", CONFLICT)
    if not yes:
        if not (sys.stdin and sys.stdin.isatty()):
            raise Failure("there is no terminal to ask on, so nothing was released; pass --yes")
        if not typer.confirm("Take the lock from this holder?", err=True):
            raise Failure("nothing was released")
    if not asyncio.run(_free(target, name, holder.owner)):
        raise Failure("that holder no longer has the lock; nothing was released")
    print(f"Released.{_when_it_learns(holder)}", flush=True)


def _when_it_learns(holder: Holder) -> str:
    if views.has_vanished(holder):
        return " The holder knew of its loss already. It is no longer waited for, and may still be at work."
    if not holder.count:  # it has left already, and only min_hold kept the name
        return ""
    if holder.host is None:
        return " The holder uses another library, so it is not told and may work on."
    return (
        " The holder learns of it within about a second, or at its next renewal if the message doesn't reach it."
        " The name is free when it has left, or after 0.75 s even if it works on."
    )


def _only(holders: tuple[Holder, ...], info: LockInfo) -> Holder:
    if len(holders) > 1:
        raise Failure(f"there are {len(holders)} holders; choose one with --owner")
    if not holders:
        why = "that owner does not hold the lock" if info.holders else "nobody holds the lock"
        raise Failure(f"{why}; nothing was released")
    return holders[0]


async def _free(target: Target, name: str, owner: str) -> bool:
    async with target.connect() as client:
        return await lock_named(client, name).force_release(owner=owner)
