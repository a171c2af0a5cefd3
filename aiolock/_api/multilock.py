"""Several names at once."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile
from math import inf
from typing import NoReturn, Unpack

from .._base import clock
from .._base.errors import LockLostError, LockUnavailableError, unavailable
from .._base.info import LockInfo
from .._base.keywords import check_keywords
from .._base.modes import MUTEX
from .._base.options import Options, ServerOptions, check_options
from .._core.acquisition import Acquisition, answer_limit, rides_out
from .._core.claim import Busy
from .._core.entry import Entry
from .._core.owner import Owner, current_owner
from .._net.libraries import Client
from .._store.claim import ServerClaim
from .._store.session import session_for
from .._store.together import take_free
from .clients import check_client, check_name_on
from .server import ServerLock

RESTARTS = 2  # after losing one name while it waited for another
STRIDE = 8
MOST_NAMES = 1000
MOST_MENTIONS = 100 * MOST_NAMES  # names may repeat, but not for ever


class AsyncRedisMultiLock(ServerLock):
    """All of `names` or none, with AsyncRedisLock's methods and options (but for `min_hold`).

    Each name is an ordinary lock. They are taken in sorted order, so two multilocks never deadlock.
    """

    def __init__(self, client: Client, names: Iterable[str], **options: Unpack[ServerOptions]) -> None:
        check_client(client, "RedisMultiLock")
        if isinstance(names, (str, bytes)) or not isinstance(names, Iterable):
            raise TypeError(f"names must be a list of str, not {type(names).__name__}")
        check_keywords(self, options, ServerOptions.__optional_keys__)
        distinct = set()
        for count, name in enumerate(names, 1):
            distinct.add(check_name_on(client, name))
            if len(distinct) > MOST_NAMES or count > MOST_MENTIONS:  # here, since `names` may never end
                raise ValueError(f"names must have from 1 to {MOST_NAMES} names, not {count} or more")
        if not distinct:
            raise ValueError(f"names must have from 1 to {MOST_NAMES} names, not 0")
        self._names = sorted(distinct)
        super().__init__(client, self._names[0], MUTEX, check_options(**options))

    async def info(self) -> LockInfo | None:
        """As for a lock, about the first of the names that is held, or else waited for."""
        infos = [info for info in await asyncio.gather(*map(self._inspect, self._names)) if info is not None]
        return max(infos, key=lambda info: bool(info.holders), default=None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._names!r}>"

    def _all_names(self) -> list[str]:
        return self._names

    def _sole_claim(self, entry: Entry, purpose: str) -> NoReturn:
        raise TypeError(f"a multilock {purpose}: its names may lie on different servers")

    def _adopting_claim(self, entry: Entry, token: str) -> NoReturn:
        self._sole_claim(entry, "can't adopt a hold")

    async def _fill(self, entry: Entry, until: float) -> Busy | None:
        session = session_for(entry.runtime, self._client)
        who = session.describe(entry.owner.name, self._options.label)
        restarts = 0
        while True:
            owner = session.new_owner()
            claim_of = partial(ServerClaim, session, mode=MUTEX, options=self._options, owner=owner, who=who)
            try:
                if busy := await self._take_all(entry, claim_of, until):
                    return busy
                await self._start_terms(entry, owner, until)
                return None
            except LockLostError as error:
                if any(keeper.lost_error() for keeper in entry.keepers if keeper.claim.owner != owner):
                    raise  # a hold that we re-entered is lost
                if restarts == RESTARTS or clock.now() >= until:
                    raise unavailable(self._name, error) from error
                restarts += 1
                entry.start_again()
            except LockUnavailableError as error:
                if restarts == RESTARTS or not rides_out(entry, error, until):
                    raise
                restarts += 1
                entry.start_again()  # with a new owner, since a try of the last one may yet arrive

    async def _take_all(self, entry: Entry, claim_of: Callable[[str], ServerClaim], until: float) -> Busy | None:
        """Wait for one name, then try those after it all at once, and so on from the first that is busy."""
        names, options = self._names, _while_waiting(self._options)
        held = partial(entry.runtime.roster.held_by, self._realm, entry.owner.acting(entry.runtime.loop))
        done, stride = 0, len(names)
        while done < len(names):
            if busy := await Acquisition(entry, claim_of(names[done]), options, until).run():
                return busy
            done += 1
            while len(part := list(takewhile(lambda name: not held(name), names[done : done + stride]))) > 1:
                taken = await take_free(entry, list(map(claim_of, part)), options, until)
                done += taken
                stride = stride * STRIDE if taken == len(part) else STRIDE  # where many are busy, waste few tries
                if taken < len(part):
                    break
        return None

    async def _start_terms(self, entry: Entry, owner: str, until: float) -> None:
        """Start the fixed lease and max_hold. Asking again also shows that the earlier names are still ours."""
        fresh, now = [keeper for keeper in entry.keepers if keeper.claim.owner == owner], clock.now()
        for keeper in fresh:
            keeper.lease.start_terms(self._options, now)
        with contextlib.suppress(LockUnavailableError):  # then their deadlines still vouch for them
            await entry.refresh(fresh, None, answer_limit(now, until))

    async def _evict(self, name: str, owner: str | None) -> bool:
        evict = super()._evict
        return any([await evict(each, owner) for each in self._names])

    async def _owned(self, owner: Owner | None, name: str) -> bool:
        owner, owned = owner or current_owner(), super()._owned
        return all(await asyncio.gather(*(owned(owner, each) for each in self._names)))


@lru_cache
def _while_waiting(options: Options) -> Options:
    """A fixed lease and max_hold count from when the last name is granted. Until then, all are renewed."""
    return replace(options, lease=min(options.lease, options.max_hold), renew=True, max_hold=inf)
