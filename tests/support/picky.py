"""A stand-in for proxies that can't be run here: it rewrites each command by a rule, and passes every reply."""

import asyncio
import contextlib

from .servers import HOST, free_port

HANG_UP = None


def error(text):
    """A command that the server answers with that error, in its place among the replies."""
    return [b"EVAL", b"return redis.error_reply(ARGV[1])", b"0", text.encode()]


def replacing(commands, replacement):
    return lambda words: replacement if words[0].upper().decode() in commands.split() else words


@contextlib.asynccontextmanager
async def picky(server, rule):
    """Yields a URL. `rule(words)` returns the words to send on, or HANG_UP."""

    async def serve(reader, writer):
        replies, upstream = await asyncio.open_connection(HOST, server.port)
        passing = asyncio.create_task(_pass(replies, writer))
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while (words := rule(await _command(reader))) is not HANG_UP:
                upstream.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words))
        passing.cancel()
        await asyncio.wait([passing])
        upstream.close()
        writer.close()

    port = free_port()
    async with asyncio.TaskGroup() as links:

        def accept(reader, writer):
            links.create_task(serve(reader, writer))

        async with await asyncio.start_server(accept, HOST, port):
            yield f"redis://{HOST}:{port}"


async def _command(reader):
    async def number():
        return int((await reader.readuntil(b"\r\n"))[1:])

    return [(await reader.readexactly(await number() + 2))[:-2] for _ in range(await number())]


async def _pass(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
