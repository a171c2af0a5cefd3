"""Holders, from what is stored of them."""

import json
from datetime import UTC, datetime

from .._base.info import Holder
from .content import Form

# What reading may raise, since anybody can have written the fields.
DAMAGE = (ValueError, TypeError, OverflowError, OSError, RecursionError)


def holders_in(form: Form, fields: dict[bytes, bytes], remaining: float | None, now_ms: int) -> list[Holder]:
    """The holders of a key with those hash fields and that TTL. Raises one of DAMAGE if it is no lock."""
    if form is Form.STRING:
        return [Holder(remaining=remaining)]  # its value may be application data, so it isn't read
    if form is not Form.SHARED:
        return [
            _described(owner.decode(), int(count), remaining, fields.get(b"aiolock:holder"))
            for owner, count in fields.items()
            if not owner.startswith(b"aiolock:")
        ]
    entries = [(owner, *entry.split(b" ", 3)) for owner, entry in fields.items() if owner != b"aiolock:kind"]
    holders = [
        _described(owner.decode(), int(count), (int(expiry) - now_ms) / 1000, description, mode)
        for owner, expiry, mode, count, description in entries
        if count != b"0" and int(expiry) >= now_ms
    ]
    return sorted(holders, key=lambda holder: holder.fence or 0)


def vanished_holders(deadlines: dict[bytes, bytes], asking: bool, now_ms: int) -> tuple[Holder, ...]:
    """Those whom lua/vanished.lua waits for. Until one has answered, nothing is known of it."""
    known = tuple(
        Holder(owner.decode(), remaining=(float(deadline) / 1000 - now_ms) / 1000)
        for owner, deadline in deadlines.items()
        if owner != b"young"
    )
    return known or ((Holder(),) if deadlines or asking else ())


def holder_from(owner: bytes | None, description: bytes | None) -> Holder | None:
    """As far as a "busy" tells."""
    return None if owner is None else _described(owner.decode(), None, None, description)


def holder_in_words(form: Form, holder: Holder | None) -> str | None:
    if form is Form.STRING:
        return "another library's string lock"
    if holder is None or holder.fence is None:
        return None if holder is None else f"owner {holder.owner!r}"
    label = "" if holder.label is None else f", label {holder.label!r}"
    return f"task {holder.task!r} of pid {holder.pid} on host {holder.host!r}{label}"


def _described(
    owner: str | None, count: int | None, left: float | None, description: bytes | None, mode: bytes = b""
) -> Holder:
    if description is None:
        return Holder(owner, count, left)
    fence, granted_ms, who = description.split(b" ", 2)
    acquired_at = datetime.fromtimestamp(int(granted_ms) / 1000, UTC)
    host, pid, task, label, *_ = json.loads(who)
    if not (isinstance(host, str) and isinstance(pid, int) and isinstance(task, str) and isinstance(label, str | None)):
        raise TypeError("it describes no holder")
    permits = int(mode.rpartition(b":")[2]) if mode.startswith(b"weighted") else None
    return Holder(owner, count, left, int(fence), acquired_at, host, pid, task, label, permits)
