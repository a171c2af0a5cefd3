"""Several names at once."""

from collections.abc import Awaitable, Iterable
from typing import Unpack

from .._base.keywords import check_keywords
from .._base.modes import MUTEX
from .._base.options import Options, ServerOptions, check_options
from .._core.claim import Busy
from .._core.hold import HoldState
from .._core.runtime import Runtime
from .._features.multilock import take_all
from .._net.libraries import Client
from .base import AsyncBaseLock
from .clients import check_client, check_name_on
from .driver import Driver

MOST_NAMES = 1000
MOST_MENTIONS = 100 * MOST_NAMES  # names may repeat, but not for ever


class AsyncRedisMultiLock(AsyncBaseLock):
    """All of `names` or none, with AsyncRedisLock's methods and options (but for `min_hold`).

    Each name is an ordinary lock. They are taken in sorted order, so two multilocks never deadlock.

    Duplicates collapse. The names after the first are tried together, and any beyond a busy one are given back before
    the lock waits. Earlier names are renewed during that wait, and a fixed lease and `max_hold` count from the last
    grant. If a name is lost meanwhile, the lock starts again, twice at most, and then raises LockUnavailableError.

    Once it has them all, losing one loses the hold and ends the renewal of the rest. Releasing that hold frees them,
    but may return before Redis has answered. `force_release()` and `wait_released()` cover every name.
    """

    def __init__(self, client: Client, names: Iterable[str], **options: Unpack[ServerOptions]) -> None:
        check_keywords(self, options, ServerOptions.__optional_keys__)
        self._driver = MultiDriver(check_client(client, "RedisMultiLock"), names, check_options(**options))


class MultiDriver(Driver):
    """For several names, which may lie on different shards."""

    many = True

    def __init__(self, client: Client, names: Iterable[str], options: Options) -> None:
        if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
            raise TypeError(f"names must be a list of str, not {type(names).__name__}")
        distinct = set()
        for count, name in enumerate(names, 1):
            distinct.add(check_name_on(client, name))
            if len(distinct) > MOST_NAMES or count > MOST_MENTIONS:  # here, since `names` may never end
                raise ValueError(f"names must have from 1 to {MOST_NAMES} names, not {count} or more")
        if not distinct:
            raise ValueError(f"names must have from 1 to {MOST_NAMES} names, not 0")
        super().__init__(client, sorted(distinct), MUTEX, options)
        self.client = None

    def take(self, hold: HoldState, runtime: Runtime, until: float) -> Awaitable[Busy | None]:
        return take_all(hold, self.sessions(runtime)[0], self.names, self.options, until)
