"""The Lua scripts, joined from the files in lua/."""

from functools import cache, partial
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from .._net.request import Script


class Scripts(NamedTuple):
    """What one way of storing a lock needs."""

    acquire: Script
    renew: Script
    release: Script
    contest: Script  # a Redlock's acquire
    drop_dibs: Script
    detach: Script
    adopt: Script
    put_back: Script
    downgrade: Script
    dismiss: Script


def _join(*parts: str, cluster: bool = False, db: int = 0) -> Script:
    folder = files(__package__) / "lua"
    prelude = f"local CLUSTER, DB = {str(cluster).lower()}, '{db}'\n".encode()
    source = prelude + b"".join((folder / f"{part}.lua").read_bytes() for part in parts)
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())


@cache
def scripts_for(shared: bool, cluster: bool, db: int) -> Scripts:
    """The scripts of the kinds of lock that are stored as lua/shared.lua or lua/mutex.lua describes."""
    store, free, alone = ("shared", [], []) if shared else ("mutex", ["mutex_acquire_free"], ["mutex_release_alone"])
    queue = "survey", "listeners", "messages", *["expiries"] * shared, store, "roll", "vanished", "hold_back", "queue"
    join = partial(_join, "base", cluster=cluster, db=db)
    return Scripts(
        join("fence", *free, *queue, "acquire"),
        _join("renew_base", "extension", f"{store}_renew"),
        join(*alone, *queue, "release"),
        join("fence", "dibs", *free, *queue, "acquire"),
        join("drop_dibs"),
        join(*queue, "extension", "detach"),
        join("fence", *queue, "adopt"),
        join(*queue, "put_back"),
        join(*queue, "downgrade"),
        join("listeners", "vanished", "dismiss"),
    )


INSPECT = _join("base", "survey", "vanished", "inspect")
LINGER = _join("base", "vanished", "linger")
ADOPT_FENCE = _join("base", "fence", "adopt_fence")
IDENTIFY = _join("identify")
TOKEN = _join("base", "token")
