"""A limited number of holders."""

from typing import Unpack

from .._base.keywords import check_keywords
from .._base.modes import Access, Mode
from .._base.options import ServerOptions, check_count, check_flag, check_options
from .._net.libraries import Client
from .base import AsyncBaseLock
from .clients import check_client, check_name_on
from .driver import Driver


class AsyncRedisSemaphore(AsyncBaseLock):
    """Up to `limit` leased permits on `name`, with AsyncRedisLock's methods and options (but for `min_hold`).

    It never re-enters: each acquisition takes a permit. Nobody passes a first waiter that doesn't fit, and many
    `permits` cost as much to take as one.

    Args:
        resizable: Another `limit` on the name is no LockConflictError. Each waiter enters when it fits under its own.
        permits: How many each hold takes, all or none. Everybody on the name must then give a number.
    """

    def __init__(
        self,
        client: Client,
        name: str,
        limit: int,
        *,
        resizable: bool = False,
        permits: int | None = None,
        **options: Unpack[ServerOptions],
    ) -> None:
        check_client(client, "RedisSemaphore")
        check_keywords(self, options, ServerOptions.__optional_keys__)
        mode, names = permit_mode(limit, permits, resizable), (check_name_on(client, name),)
        self._driver = Driver(client, names, mode, check_options(**options))


def permit_mode(limit: int, permits: int | None, resizable: bool) -> Mode:
    check_count("limit", limit, 1)
    if permits is not None and check_count("permits", permits, 1) > limit:
        raise ValueError(f"permits must be at most the limit, {limit}, not {permits}")
    return Mode(Access.PERMIT, limit, permits, check_flag("resizable", resizable))
