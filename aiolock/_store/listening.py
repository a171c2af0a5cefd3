"""Keeps a holder audible, so that nobody is granted its name while it works, whatever happens to its key.

lua/vanished.lua has the server's half. A message is only a reason to ask Redis. Once Redis has said that the hold is
gone, the listener answers each question by recording its holder's deadline, until it is closed.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from math import ceil

from .._base import clock
from .._base.errors import LockUnavailableError
from .._core.lease import LATE_TIMER, Lease
from .._net.connection import Urgency
from .._net.link import Reply
from .._net.request import Request, Script
from .._net.router import Router
from .._net.subscriber import Subscriber
from .._net.topology import Address
from .keys import Keys

RETRY_EVERY = 0.03  # a restarted server waits only a moment for holders to come back


class HolderListeners:
    """The listeners of one session. One timer brings back those that have lost their subscriptions."""

    def __init__(self, router: Router, subscriber: Subscriber, db: int, script: Script) -> None:
        self.router = router
        self.subscriber = subscriber
        self.script = script
        self.held_suffix = b":held:%d" % db
        self._deaf: dict[Address, dict[HolderListener, None]] = {}  # by where they last listened
        self._timer: asyncio.TimerHandle | None = None

    def retry(self, listener: HolderListener, address: Address) -> None:
        self._deaf.setdefault(address, {})[listener] = None
        if self._timer is None and not self.subscriber.closed:
            self._timer = self.router.loop.call_later(0, self._try_one_of_each)

    def recovered(self, address: Address) -> None:
        for listener in self._deaf.pop(address, ()):
            listener.listen()

    def forget(self, listener: HolderListener, address: Address) -> None:
        self._deaf.get(address, {}).pop(listener, None)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _try_one_of_each(self) -> None:
        """So that an outage costs the same for any number of holds. The others follow the first that succeeds."""
        self._deaf = {address: listeners for address, listeners in self._deaf.items() if listeners}
        self._timer = self.router.loop.call_later(RETRY_EVERY, self._try_one_of_each) if self._deaf else None
        for listeners in list(self._deaf.values()):
            if listeners:
                next(iter(listeners)).listen()


class _Lingering(Request[tuple[bytes, float]]):
    """A run of lua/linger.lua."""

    urgency = Urgency.AHEAD

    def read(self, reply: Reply) -> tuple[bytes, float]:
        outcome, ms = reply
        return outcome, self.sent + min(ms / 1000, 1)


class HolderListener:
    """One hold's subscriptions on one server: to questions about its name, and to force releases."""

    essential = False

    def __init__(self, group: HolderListeners, keys: Keys, owner_id: bytes, ask: Callable[[], None]) -> None:
        self.on_released: Callable[[], object] | None = None  # if somebody else has released the hold
        self._group = group
        self._keys = keys
        self._owner_id = owner_id
        self._ask = ask
        self._channels = keys.queue + b":evicted", keys.queue + group.held_suffix
        self._address: Address = None
        self._closed = False
        self._lost: tuple[str, float, int] | None = None  # the name, the deadline and the fence
        self._record: _Lingering | None = None  # the latest
        self.listen()

    def listen(self) -> None:
        group = self._group
        group.forget(self, self._address)
        self._earlier_address, self._address = self._address, group.router.topology.locate(self._keys.lock)
        for channel in self._channels:
            group.subscriber.listen(self._address, channel, self)
        if not all(channel in group.subscriber.subscriptions for channel in self._channels):  # it is pausing
            self.unsubscribed()
        else:
            self.subscribed()  # they may have been confirmed for another hold

    def linger(self, name: str, deadline: float, fence: int, replicas: int | None) -> None:
        """`replicas` chooses the connection, which must be that of the release."""
        self._lost, self._replicas = (name, deadline, fence), replicas
        self._answer()

    def close(self) -> None:
        """A record that is under way is not sent again, so the release that follows has the last word."""
        self._closed = True
        self._group.forget(self, self._address)
        for channel in self._channels:
            self._group.subscriber.unlisten(channel, self)
        if self._record is not None:
            self._record.future.cancel()

    def subscribed(self) -> None:
        if all(map(self._group.subscriber.hears, self._channels)):
            self._group.recovered(self._earlier_address)
            self.hear(b"?")  # whatever was published before now is lost

    def unsubscribed(self) -> None:
        if not self._closed:
            self._group.retry(self, self._address)

    def hear(self, message: bytes) -> None:
        if self._closed or message not in (b"", b"?", self._owner_id):
            return
        self._ask()
        if message or self._record is None:
            self._answer()

    def _answer(self) -> None:
        if self._lost is None or self._closed:
            return
        if self._record is not None:
            self._record.future.cancel()
        (name, deadline, fence), router = self._lost, self._group.router
        arguments = self._owner_id, b"%d" % ceil(Lease.ttl_covering(deadline - clock.now()) * 1000), b"%d" % fence
        self._record = _Lingering(router, name, self._group.script, self._keys.all, arguments, deadline)
        self._record.replicas = self._replicas
        self._record.future.add_done_callback(self._answered)
        router.submit(self._record)

    def _answered(self, reply: asyncio.Future[tuple[bytes, float] | LockUnavailableError]) -> None:
        if reply.cancelled() or self._closed:
            return
        if isinstance(answer := reply.result(), LockUnavailableError):
            if self._record is not None and self._record.future is reply:
                self._record = None  # the next message makes it try again
        elif answer[0] == b"released" and self.on_released is not None:
            self.on_released()
        elif answer[0] != b"recorded" and self._lost is not None:
            # Its reservation could vanish too, so stay for as long as that should last.
            name, deadline, fence = self._lost
            self._lost = name, min(deadline, answer[1]), fence
            reply.get_loop().call_later(answer[1] - clock.now() - LATE_TIMER, self.close)
