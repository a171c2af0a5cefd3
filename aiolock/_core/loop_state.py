"""The tables that the locks of one event loop share."""

import asyncio
import os
from collections import deque
from typing import Generic, TypeVar

from .._base.background import Background
from .._base.log import log
from .bursts import BurstLimiter
from .claim import Key
from .grant import Grant
from .waiters import LocalWaiters
from .watchdog import Watchdog

H = TypeVar("H")

# A lock's `reentry_key`, which is equal for those on one client or pool; an owner's task or thread; and a name.
Place = tuple[object, object, str]

WARNINGS_REMEMBERED = 256


class LoopState(Generic[H]):
    """Who holds and who waits. `H` is the state of a hold."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.pid = os.getpid()
        self.background = Background(loop)
        self.watchdog = Watchdog(self.background)
        self.bursts = BurstLimiter(loop)
        self.holds: dict[Place, dict[H, Grant]] = {}
        self.lost_holds: dict[H, None] = {}  # those of them that may never be released
        self.waiting: set[Place] = set()  # those who have been told "busy"
        self.waiters: dict[Key, LocalWaiters] = {}
        self._warned: deque[int] = deque(maxlen=WARNINGS_REMEMBERED)

    @property
    def disowned(self) -> bool:
        """Whether this process is a fork, so that the holds are the parent's. One made in C runs no hook to say so."""
        return self.pid != os.getpid()

    def grants(self) -> list[Grant]:
        return list(dict.fromkeys(grant for held in self.holds.values() for grant in held.values()))

    def waiters_for(self, key: Key) -> LocalWaiters:
        if key not in self.waiters:
            self.waiters[key] = LocalWaiters(self.loop)
        return self.waiters[key]

    def close_waiters(self, key: Key) -> None:
        self.waiters.pop(key).close()

    def warn_once(self, message: str, *arguments: str) -> None:
        if (digest := hash((message, arguments))) not in self._warned:
            self._warned.append(digest)
            log.warning(message, *arguments)
