"""From the messages about a name to wake-ups of its waiters."""

from .._core.waiters import LocalWaiters
from .._net.subscriber import Subscriber
from .._net.topology import Address


class WakeupListener:
    """The subscriptions of one name's waiters on one subscriber."""

    essential = True

    def __init__(self, subscriber: Subscriber, waiters: LocalWaiters) -> None:
        self._subscriber = subscriber
        self._waiters = waiters
        self._channels: dict[bytes, None] = {}

    def listen(self, address: Address, channel: bytes) -> bool:
        self._channels[channel] = None
        return self._subscriber.listen(address, channel, self)

    def unlisten(self, channel: bytes) -> None:
        if self._channels.pop(channel, True) is None:
            self._subscriber.unlisten(channel, self)

    def close(self) -> None:
        for channel in self._channels:
            self._subscriber.unlisten(channel, self)

    def subscribed(self) -> None:
        self._waiters.wake_all()  # whatever was published before now is lost

    def unsubscribed(self) -> None:
        self._waiters.poll()

    def hear(self, message: bytes) -> None:
        if message.isdigit():  # in how many ms the name may come free
            self._waiters.look_in(float(message) / 1000)
        elif message == b"all":  # our waiters were dropped from the queue
            self._waiters.wake_all()
        else:  # whose turn it is
            self._waiters.wake(message.decode(errors="replace"))


def wakeups_of(waiters: LocalWaiters, subscriber: Subscriber) -> WakeupListener:
    listener = waiters.sources.get(subscriber)
    if not isinstance(listener, WakeupListener):
        listener = waiters.sources[subscriber] = WakeupListener(subscriber, waiters)
        waiters.on_close.append(listener.close)
    return listener
