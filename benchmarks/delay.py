"""A proxy, in its own process, that lengthens the round trip.

It holds back requests only. Clients can't tell that from half the delay each way, and it takes half the timers.
"""

import select
import selectors
import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median
from time import monotonic, sleep

from .address import Address
from .children import Parent, children


@contextmanager
def delayed(address: Address, seconds: float) -> Iterator[Address]:
    with children(1, _serve, address, seconds) as proxy:
        yield address._replace(port=proxy.hear()[0])


def round_trip(address: Address, until: float, pause: float) -> float:
    """The median time that an ECHO takes, from now until `until`."""
    times: list[float] = []
    with socket.create_connection((address.host, address.port)) as probe:
        while not times or monotonic() < until:
            sent = monotonic()
            probe.sendall(b"ECHO x\r\n")
            probe.recv(100)
            times.append(monotonic() - sent)
            sleep(pause)
    return median(times)


def _serve(parent: Parent, address: Address, delay: float) -> None:
    listener = socket.create_server((address.host, 0), backlog=1024)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    selector.register(parent.pipe, selectors.EVENT_READ)
    parent.pipe.send(listener.getsockname()[1])
    held: deque[tuple[float, socket.socket, socket.socket, bytes]] = deque()
    half_closed: set[socket.socket] = set()
    while True:
        # epoll rounds a timeout up to the millisecond; select() on its descriptor does not.
        select.select([selector], [], [], max(0, held[0][0] - monotonic()) if held else None)
        for key, _ in selector.select(0):
            if key.fileobj is parent.pipe:  # the parent has gone
                return
            if key.fileobj is listener:
                client, server = listener.accept()[0], socket.create_connection((address.host, address.port))
                for source, target in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    selector.register(source, selectors.EVENT_READ, (source, target, source is client))
                continue
            source, target, is_request = key.data
            try:
                data = source.recv(65536)
            except ConnectionError:
                data = b""
            if not data:
                selector.unregister(source)
            if is_request:
                held.append((monotonic() + delay, source, target, data))
            else:
                _pass_on(source, target, data, half_closed)
        while held and held[0][0] <= monotonic():
            _pass_on(*held.popleft()[1:], half_closed)


def _pass_on(source: socket.socket, target: socket.socket, data: bytes, half_closed: set[socket.socket]) -> None:
    with suppress(OSError):
        if data:
            target.sendall(data)
        else:
            target.shutdown(socket.SHUT_WR)
    if not data:
        half_closed.add(target)
        if source in half_closed:
            half_closed -= {source, target}
            source.close()
            target.close()
