"""The keys and channels that belong to a name."""

import re
from functools import lru_cache
from typing import NamedTuple

_OPEN, _CLOSE = b"{}"  # as numbers, which `in` finds many times faster than bytes
_STEM = re.compile(r"(?:([^{}]*)\{\1\}|[^{}]*[{}].*\{\}):aiolock:", re.DOTALL)


class Keys(NamedTuple):
    """A name's keys. Each starts with the name, for key-prefix ACLs, and hashes to its Cluster slot."""

    lock: bytes
    stem: bytes
    queue: bytes  # also the stem of its channels
    all: tuple[bytes, ...]  # as lua/base.lua takes them
    to_renew: tuple[bytes, ...]


@lru_cache(maxsize=512)
def keys_of(name: bytes, shared: bool = False) -> Keys:
    # A name with braces brings its own hash tag; the empty pair after it keeps `x{x}` apart from `x`.
    stem = name + (b"{}:aiolock:" if _OPEN in name or _CLOSE in name else b"{%b}:aiolock:" % name)
    queue, index = stem + b"queue", (stem + b"index",) if shared else ()
    return Keys(
        name, stem, queue, (name, queue, stem + b"fence", stem + b"roll", stem + b"vanished", *index), (name, *index)
    )


def is_reserved(name: str) -> bool:
    """Whether it starts with the stem of another name's keys. Any ending counts, to leave room for later formats."""
    return "}:aiolock:" in name and _STEM.match(name) is not None


def redisson_channel(name: bytes) -> bytes:
    return b"redisson_lock__channel:" + (name if _OPEN in name else b"{" + name + b"}")
