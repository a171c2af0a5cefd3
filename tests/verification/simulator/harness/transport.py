"""The client's end of a link."""

import asyncio
from contextvars import Context


class Transport(asyncio.Transport):
    """Behaves as a TCP transport whose send buffer never fills, for a Protocol or a BufferedProtocol."""

    def __init__(self, process, protocol, proxy):
        super().__init__({"peername": (proxy.host, proxy.port), "sockname": (process.name, 0)})
        self.process = process
        self._protocol = protocol
        self._inbox = bytearray()
        self._peer_gone = False
        self._closing = False
        self._reading = True
        self._read_is_due = False
        self.link = proxy.connect(self)
        process.transports.append(self)

    def receive(self, data):
        self._inbox += data
        self._read_soon()

    def receive_reset(self):
        self._peer_gone = True
        self._read_soon()

    def write(self, data):
        if data and not self._closing:
            self.link.send_request(bytes(data))

    def close(self):
        self._end(None)

    def abort(self):
        self._end(None)

    def is_closing(self):
        return self._closing

    def get_protocol(self):
        return self._protocol

    def set_protocol(self, protocol):
        self._protocol = protocol

    def get_write_buffer_size(self):
        return 0

    def set_write_buffer_limits(self, high=None, low=None):
        pass

    def can_write_eof(self):
        return False

    def is_reading(self):
        return self._reading and not self._closing

    def pause_reading(self):
        self._reading = False

    def resume_reading(self):
        self._reading = True
        self._read_soon()

    def _read_soon(self):
        if self.is_reading() and not self._read_is_due and not self.process.loop.is_closed():
            self._read_is_due = True
            self.process.loop.call_soon(self._read, context=Context())

    def _read(self):
        self._read_is_due = False
        if not self.is_reading():
            return
        if self._inbox:
            try:
                self._feed_protocol()
            except Exception as error:
                self._end(error)
                raise
            if self._inbox or self._peer_gone:
                self._read_soon()
        elif self._peer_gone:
            self._see_the_end()

    def _feed_protocol(self):
        if isinstance(self._protocol, asyncio.BufferedProtocol):
            buffer = self._protocol.get_buffer(-1)
            size = min(len(buffer), len(self._inbox))
            buffer[:size] = self._inbox[:size]
            del self._inbox[:size]
            self._protocol.buffer_updated(size)
        else:
            data, self._inbox = bytes(self._inbox), bytearray()
            self._protocol.data_received(data)

    def _see_the_end(self):
        # A real connection ends in either way, depending on whether its peer had unread data.
        if self.process.world.random.random() < 0.5:
            self._end(ConnectionResetError(104, "Connection reset by peer"))
        elif self._protocol.eof_received():
            self._reading = False
        else:
            self._end(None)

    def _end(self, error):
        if self._closing:
            return
        self._closing = True
        self.link.close()
        self.process.transports.remove(self)
        if not self.process.loop.is_closed():
            self.process.loop.call_soon(lambda: self._protocol.connection_lost(error))
