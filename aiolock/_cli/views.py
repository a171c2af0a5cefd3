"""A LockInfo as a table, as words and as JSON."""

import dataclasses
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from rich.table import Column, Table
from rich.text import Text

from aiolock import Holder, LockInfo

from .output import inert

HEADERS = "NAME", "HOLDER", "LABEL", "AGE", "LEFT", "FENCE", "WAITING", "LONGEST"
WIDEST_COLUMN = 80


def as_json(info: LockInfo) -> dict[str, object]:
    fields = dataclasses.asdict(info)
    for holder in fields["holders"]:
        holder["acquired_at"] = holder["acquired_at"] and holder["acquired_at"].isoformat()
    return fields


def overview(locks: Iterable[LockInfo]) -> Table:
    """For a terminal, where a long cell is folded."""
    table = Table(*(Column(header, overflow="fold") for header in HEADERS), box=None, pad_edge=False)
    for row in _rows(locks):
        table.add_row(*row)
    return table


def overview_lines(locks: Iterable[LockInfo]) -> str:
    """For a pipe, where each row is one line. A long cell widens only its own row."""
    rows = [cells(*HEADERS), *_rows(locks)]
    for column in zip(*rows, strict=True):
        width = max(cell.cell_len for cell in column if cell.cell_len <= WIDEST_COLUMN)
        for cell in column:
            cell.pad_right(max(0, width - cell.cell_len))
    return "\n".join("  ".join(cell.plain for cell in row).rstrip() for row in rows)


def _rows(locks: Iterable[LockInfo]) -> Iterator[list[Text]]:
    """One for each holder."""
    for info in locks:
        queue = info.waiting, _longest_wait(info)
        for holder in info.holders:
            yield cells(info.name, who(holder), holder.label, _age(holder), _left(holder), holder.fence, *queue)
        if not info.holders:
            yield cells(info.name, "passing to a waiter", None, None, None, None, *queue)


def details(info: LockInfo) -> Table:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    table.add_row(*cells("name", info.name))
    table.add_row(*cells("waiting", info.waiting))
    table.add_row(*cells("longest wait", _longest_wait(info)))
    if not info.holders:
        table.add_row("holder", "none: passing to a waiter" if info.waiting else "none: the lock is free")
    for holder in info.holders:
        table.add_row()
        facts = {
            "holder": who(holder),
            "label": holder.label,
            "owner": holder.owner,
            "count": holder.count,
            "age": _age(holder),
            "left": _left(holder),
            "fence": holder.fence,
        }
        if holder.permits is not None:
            facts["permits"] = holder.permits
        for fact in facts.items():
            table.add_row(*cells(*fact))
    return table


def has_vanished(holder: Holder) -> bool:
    """Whether Redis has lost its hold, and waits for it to leave. Only a stored hold has a count."""
    return holder.owner is not None and holder.count is None


def who(holder: Holder) -> str:
    if holder.owner is None:
        string = "a string (another library's lock, or data)"
        # Nothing is known of either, so they look alike.
        return f"{string}, or a vanished holder that has not answered yet" if holder.remaining is None else string
    if has_vanished(holder):
        return f"owner {holder.owner} (its key has vanished; waited for until it leaves)"
    if holder.host is None:
        return f"another library's owner {holder.owner}"
    kept = " (released, kept by min_hold)" if holder.count == 0 else ""
    return f"{holder.host} pid {holder.pid} task {holder.task}{kept}"


def cells(*values: object) -> list[Text]:
    """Rich reads no markup in a Text."""
    return [Text("-" if value is None else inert(value)) for value in values]


def _age(holder: Holder) -> str | None:
    return _span((datetime.now(UTC) - holder.acquired_at).total_seconds()) if holder.acquired_at else None


def _longest_wait(info: LockInfo) -> str | None:
    return None if info.longest_wait is None else _span(info.longest_wait)


def _left(holder: Holder) -> str:
    return "no expiry" if holder.remaining is None else _span(holder.remaining)


def _span(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.1f}s"
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"
