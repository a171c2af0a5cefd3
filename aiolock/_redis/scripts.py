"""The Lua scripts, joined from the files in lua/."""

from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple


class Script:
    __slots__ = ("sha", "source")

    def __init__(self, *parts: str, cluster: bool = False) -> None:
        folder = files(__package__) / "lua"
        prelude = b"local CLUSTER = true\n" if cluster else b"local CLUSTER = false\n"
        self.source = prelude + b"".join((folder / f"{part}.lua").read_bytes() for part in parts)
        self.sha = sha1(self.source, usedforsecurity=False).hexdigest().encode()


class Scripts(NamedTuple):
    acquire: Script
    renew: Script
    release: Script


@cache
def scripts_for(store: str, cluster: bool) -> Scripts:
    """The scripts of the kinds of lock that are stored as lua/<store>.lua describes."""
    free, alone = (["mutex_acquire_free"], ["mutex_release_alone"]) if store == "mutex" else ([], [])
    return Scripts(
        Script("base", "fence", *free, "survey", store, "queue", "acquire", cluster=cluster),
        Script(f"{store}_renew"),
        Script("base", *alone, "survey", store, "queue", "release", cluster=cluster),
    )


INSPECT = Script("base", "survey", "inspect")
ADOPT_FENCE = Script("base", "fence", "adopt_fence")
IDENTIFY = Script("identify")
