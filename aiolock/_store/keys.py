"""The keys and channels that belong to a name."""

import re

KeyList = tuple[bytes, ...]

_OPEN, _CLOSE = b"{}"  # as numbers, which `in` finds many times faster than bytes
_STEM = re.compile(r"(?:([^{}]*)\{\1\}|[^{}]*[{}].*\{\}):aiolock:", re.DOTALL)


class Keys:
    """A name's keys, and the lists of them that the scripts take.

    Each starts with the name, for key-prefix ACLs, and hashes to its Cluster slot. A name with braces brings
    its own hash tag; the empty pair after it keeps `x{x}` apart from `x`.
    """

    __slots__ = ("_stem", "lock", "queue", "to_acquire", "to_release", "to_renew")

    def __init__(self, name: bytes, shared: bool = False) -> None:
        stem = self._stem = name + (b"{}:aiolock:" if _OPEN in name or _CLOSE in name else b"{%b}:aiolock:" % name)
        self.lock = name
        self.queue = queue = stem + b"queue"  # also the stem of its channels
        fence, roll, vanished = stem + b"fence", stem + b"roll", stem + b"vanished"
        self.to_acquire: KeyList = name, queue, fence, roll, vanished
        self.to_release: KeyList = name, queue, roll, vanished
        self.to_renew: KeyList = (name,)
        if shared:
            index = stem + b"index"
            self.to_acquire = name, queue, fence, index, roll, vanished
            self.to_release = name, queue, index, roll, vanished
            self.to_renew = name, index

    @property
    def vanished(self) -> bytes:
        return self.to_release[-1]

    @property
    def dibs(self) -> bytes:
        return self._stem + b"dibs"


def is_reserved(name: str) -> bool:
    """Whether it starts with the stem of another name's keys. Any ending counts, to leave room for later formats."""
    return "}:aiolock:" in name and _STEM.match(name) is not None


def redisson_channel(name: bytes) -> bytes:
    return b"redisson_lock__channel:" + (name if _OPEN in name else b"{" + name + b"}")
