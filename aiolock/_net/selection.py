"""Refuses a client with a single connection on which select() has left the db of its settings, where we would lock.

redis-py keeps no record of that. So the connection is asked once, and again after each SELECT.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from .._base.background import Background
from .libraries import library_of

PATIENCE = 1.0  # the connection may be busy with a blocking command


class _Watch:
    """Stands in for a client's response callback for SELECT."""

    def __init__(self, usual: Any, sync: bool) -> None:
        self.sync = sync
        self.selects = 0
        self.checked = -1  # the value of `selects` at which the db was found to be right
        self._usual = usual

    def __call__(self, reply: object, **options: object) -> object:
        self.selects += 1
        return reply if self._usual is None else self._usual(reply, **options)

    def judge(self, client: Any, selects: int, info: Any) -> None:
        """`info` is the reply to CLIENT INFO, if there was one."""
        ours = int(client.connection_pool.connection_kwargs.get("db") or 0)
        theirs = info.get("db") if isinstance(info, dict) else None
        if theirs != ours and (theirs is not None or selects):
            library, db = library_of(client), "..." if theirs is None else theirs
            module = library.name if self.sync else f"{library.name}.asyncio"
            raise TypeError(
                f"the client's select() would be bypassed, since a lock opens connections of its own, to db {ours}. "
                f"Give the lock a client with the db as a setting: {module}.{library.name.title()}(db={db})"
            )
        self.checked = selects


def check_sync_selection(client: Any) -> None:
    """For the caller's thread, since no other may use the connection."""
    watch = _watch_of(client, sync=True)
    if watch.checked != (selects := watch.selects):
        info = None
        with contextlib.suppress(library_of(client).error):
            info = client.client_info()
        watch.judge(client, selects, info)


async def check_selections(background: Background, clients: Sequence[Any]) -> None:
    """A twin has its original's watch, and so sees a SELECT that came after the lock was made."""
    for client in (each for each in clients if getattr(each, "single_connection_client", False)):
        watch = _watch_of(client, sync=False)
        if watch.checked != (selects := watch.selects):
            watch.judge(client, selects, None if watch.sync else await _client_info(background, client))


async def _client_info(background: Background, client: Any) -> object:
    if client.connection is None or not client.connection.is_connected:  # it will connect by its settings
        return {"db": int(client.connection_pool.connection_kwargs.get("db") or 0)}
    answers = []

    async def ask() -> None:
        with contextlib.suppress(Exception):
            answers.append(await client.client_info())

    # In a task, because a cancellation would close the application's connection.
    await asyncio.wait([background.spawn(ask(), "client info")], timeout=PATIENCE)
    return answers[0] if answers else None


def _watch_of(client: Any, sync: bool) -> _Watch:
    watch = client.response_callbacks.get("SELECT")
    if not isinstance(watch, _Watch):
        watch = client.response_callbacks["SELECT"] = _Watch(watch, sync)
    return watch
