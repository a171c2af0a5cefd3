"""Bytes to and from a server that redis-py has connected and logged in to."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, cast

import hiredis
from redis.asyncio.connection import AbstractConnection

from .._base.background import Background, Call
from .._base.inheritance import forget_socket, keep_from_children
from .libraries import Library, library_of
from .refusals import Remedy, remedy_for

# Whatever the parser gives: bytes, numbers, lists, None, or an exception for an error reply.
Reply: TypeAlias = Any

_INCOMPLETE = object()
_UNASKED = getattr(hiredis, "PushNotification", ())  # RESP3's notices, which answer no command
# hiredis makes room for an array as soon as it reads the header, and waits for a string of any length. No real reply
# has a hundred million elements, or a string of a gigabyte. The last choice is a header that may be cut short.
_SUSPECT = re.compile(rb"[*%~>|$=!](?!\d\r)(?:(?<![$=!])\d{9}|\d{10}|(\d*\Z))")
_SHAPES, _LONG_HEADER = bytes.maketrans(b"%~>|$=!123456789", b"*******000000000"), b"*000000000"


class ClosedByUs(ConnectionAbortedError):
    """Why we ended a connection. It says nothing against the server, so the next one needn't back off."""


class Receiver(Protocol):
    """Whoever a link reports to."""

    def receive(self, reply: Reply) -> None: ...

    def flush(self) -> None:
        """The link has become writable."""

    def close(self, error: Exception) -> None: ...


class Link(Protocol):
    """An open connection. `write` never blocks, and never calls the receiver."""

    full: bool  # until it calls the receiver's `flush`

    @property
    def write(self) -> Callable[[bytes], None]: ...

    @property
    def is_closing(self) -> Callable[[], bool]: ...

    def close(self) -> None: ...


def take_over(connection: AbstractConnection, receiver: Receiver, background: Background) -> Link:
    """The quick link needs redis-py's private names. Where one of them is missing, the slower link does without."""
    writer, reader, parser = (getattr(connection, name, None) for name in ("_writer", "_reader", "_parser"))
    parse_error = getattr(parser, "parse_error", None)
    if not (isinstance(writer, asyncio.StreamWriter) and isinstance(reader, asyncio.StreamReader) and parse_error):
        return BorrowedLink(connection, receiver, background)
    connection._writer = connection._reader = None  # noqa: SLF001
    link = SocketLink(writer, library_of(connection), parse_error, receiver, background)
    if reader.at_eof() or writer.is_closing():  # the server's goodbye went to redis-py
        writer.transport.abort()
        background.loop.call_soon(link.connection_lost, None)
    return link


class SocketLink(asyncio.Protocol):
    """Parses replies in the loop's own read callback, so that no task stands between a reply and its future."""

    def __init__(
        self,
        writer: asyncio.StreamWriter,
        library: Library,
        parse_error: Callable[[str], Exception],
        to: Receiver,
        background: Background,
    ) -> None:
        self._writer = writer  # it closes the transport when it is collected
        self._transport = cast(asyncio.Transport, writer.transport)
        self.write, self.is_closing = self._transport.write, self._transport.is_closing
        self._errors = library.errors
        self._parser = hiredis.Reader(self._errors.InvalidResponse, parse_error, notEnoughData=_INCOMPLETE)
        self._kept = b""  # a header whose end has yet to come
        self._receiver = to
        self.full = self._closed_by_us = False
        self._gone = background.loop.create_future()
        self._background = background
        self._transport.set_protocol(self)
        keep_from_children(self, self._transport)

    def close(self) -> None:
        self._closed_by_us = True
        if not self._gone.done():
            self._background.track(self._gone)
            if not self._transport.is_closing() and not self._transport.get_write_buffer_size():
                self._transport.close()  # TLS says goodbye
            self._transport.abort()  # and we wait for no answer

    def data_received(self, data: bytes) -> None:
        data, self._kept = self._kept + data, b""
        plain = data.endswith(b"\n") and data.translate(_SHAPES).find(_LONG_HEADER) < 0  # far quicker than the pattern
        fed = searched = 0
        try:
            while True:
                suspect = None if plain else _SUSPECT.search(data, searched)
                self._parser.feed(data[fed : suspect.start() if suspect else None])
                while (reply := self._parser.gets()) is not _INCOMPLETE:
                    if not isinstance(reply, _UNASKED):
                        self._receiver.receive(reply)
                if suspect is None:
                    return
                if suspect[1] is not None:
                    self._kept = data[suspect.start() :]
                    return
                if not self._parser.has_data():  # else it is inside a string, where this is just text
                    raise self._errors.InvalidResponse("the reply claims a size that no real one has")
                fed, searched = suspect.span()
        except self._errors.InvalidResponse as error:  # nothing after it can be trusted
            self._receiver.close(error)

    def pause_writing(self) -> None:
        self.full = True

    def resume_writing(self) -> None:
        self.full = False
        self._receiver.flush()

    def connection_lost(self, exc: Exception | None) -> None:
        forget_socket(self)
        if not self._gone.done():
            self._gone.set_result(None)
            if not self._closed_by_us:  # else the receiver has the real cause, which this one must not hide
                cause = f"Connection lost: {exc}" if exc else "Connection closed by server."
                self._receiver.close(self._errors.ConnectionError(cause))


class BorrowedLink:
    """Uses redis-py's own reads and writes, for a connection that has no socket, such as fakeredis's."""

    def __init__(self, connection: AbstractConnection, to: Receiver, background: Background) -> None:
        self._connection = connection
        self._library = library_of(connection)
        self._receiver = to
        self._background = background
        self._reading = self._start(self._read())
        self._writing: asyncio.Task[None] | None = None
        self.full, self.is_closing = False, self._reading.done

    def write(self, data: bytes) -> None:
        self.full, self._writing = True, self._start(self._write(data))

    def close(self) -> None:
        self._reading.cancel()
        if self._writing is not None:
            self._writing.cancel()
        self._background.spawn(self._disconnect(), "connection")

    def _start(self, job: Call[None]) -> asyncio.Task[None]:
        task = self._background.spawn(job, "connection")
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        if error := failure_of(task):
            self._receiver.close(error)

    async def _read(self) -> None:
        while True:
            try:
                reply = await self._connection.read_response(disconnect_on_error=False)
            except self._library.error as error:
                if not isinstance(error, self._library.errors.ResponseError) and remedy_for(error) is Remedy.GIVE_UP:
                    raise
                reply = error.with_traceback(None)
            self._receiver.receive(reply)

    async def _write(self, data: bytes) -> None:
        if not self._connection.is_connected:  # redis-py would reconnect, behind the reader's back
            raise ConnectionResetError("the connection was closed")
        await self._connection.send_packed_command(data, check_health=False)
        self.full, self._writing = False, None
        self._receiver.flush()

    async def _disconnect(self) -> None:
        with contextlib.suppress(self._library.error, OSError):
            if self._connection.is_connected:  # fakeredis goes on counting a listener that only hangs up
                await self._connection.send_command("UNSUBSCRIBE", check_health=False)
        with contextlib.suppress(self._library.error, OSError):
            await self._connection.disconnect(nowait=True)


def failure_of(task: asyncio.Task[None]) -> Exception | None:
    """Why a finished task ends its connection, if it does."""
    if task.cancelled() and task.cancelling():  # asyncio.run() cancels every task as it ends
        return ClosedByUs("shutting down")
    error = asyncio.CancelledError() if task.cancelled() else task.exception()  # as from a credential provider
    return error if error is None or isinstance(error, Exception) else ConnectionError(f"interrupted by {error!r}")
