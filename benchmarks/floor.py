"""The floor: the two round trips of a cycle, packed beforehand, on a bare asyncio transport. One task only."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Any

import hiredis
from redis.asyncio import Redis

from .address import Address, NewLock

ONLY_NAME = "bench:0"
COMPARE_AND_DELETE = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0"


class _Socket(asyncio.Protocol):
    """A lock for whichever name `commands` were made for."""

    transport: Any
    commands: list[bytes]
    _reply: asyncio.Future[bytes]

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._reply.set_result(data)  # a few bytes, which loopback doesn't split

    async def __aenter__(self) -> None:
        self._reply = self._loop.create_future()
        self.transport.write(self.commands[0])
        if not (reply := await self._reply).startswith((b"*3\r\n$7\r\ngranted", b"+OK")):
            raise RuntimeError(f"not granted: {reply!r}")

    async def __aexit__(self, *_: object) -> None:
        self._reply = self._loop.create_future()
        self.transport.write(self.commands[1])
        if (reply := await self._reply) not in (b"$4\r\nheld\r\n", b":1\r\n"):
            raise RuntimeError(f"not released: {reply!r}")


def with_our_scripts(address: Address) -> AbstractAsyncContextManager[NewLock]:
    return _replay(address, _recorded_from_aiolock)


def with_plain_commands(address: Address) -> AbstractAsyncContextManager[NewLock]:
    return _replay(address, _plain)


@asynccontextmanager
async def _replay(address: Address, make: Callable[[Address], Awaitable[list[Any]]]) -> AsyncIterator[NewLock]:
    transport, socket = await asyncio.get_running_loop().create_connection(_Socket, address.host, address.port)
    with closing(transport):
        socket.commands = [hiredis.pack_command(tuple(command)) for command in await make(address)]
        yield {ONLY_NAME: socket}.__getitem__


async def _plain(address: Address) -> list[Any]:
    async with Redis(host=address.host, port=address.port) as client:
        sha, token = await client.script_load(COMPARE_AND_DELETE), uuid.uuid4().hex
    return [("SET", ONLY_NAME, token, "NX", "PX", 30000), ("EVALSHA", sha, 1, ONLY_NAME, token)]


async def _recorded_from_aiolock(address: Address) -> list[Any]:
    """What aiolock sends in its second cycle, when the server knows the scripts."""
    from aiolock import AsyncRedisLock

    sent = bytearray()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, copy: bytearray) -> None:
        with closing(writer):
            while data := await reader.read(65536):
                copy += data
                writer.write(data)

    async def tap(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection(address.host, address.port)
        await asyncio.gather(forward(reader, requests, sent), forward(replies, writer, bytearray()))

    with closing(await asyncio.start_server(tap, address.host, 0)) as listener:
        client = Redis(host=address.host, port=listener.sockets[0].getsockname()[1])
        for _ in range(2):
            sent.clear()
            async with AsyncRedisLock(client, ONLY_NAME):
                pass
    parser = hiredis.Reader()
    parser.feed(bytes(sent))
    commands = list(iter(parser.gets, False))
    if len(commands) != 2:
        raise RuntimeError(f"aiolock's cycle is not two commands: {commands}")
    return commands
