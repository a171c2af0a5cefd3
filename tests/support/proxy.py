"""A TCP proxy that misbehaves on demand. It has its own thread, so it works while a test blocks its loop."""

import asyncio
import threading
import time

import redis.asyncio

from .servers import HOST, free_port


class Proxy:
    """`with Proxy(port) as proxy:` forwards to that loopback port. Set the attributes at any time."""

    def __init__(self, target_port):
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        self.request_delay = 0.0
        self.reply_delay = 0.0
        self.silent = False  # drops everything; a connection that lost data stays dead
        self.refusing = False  # closes new connections
        self.swallow = None  # requests that contain these bytes vanish
        self.lose_reply_to = None  # the next request with these bytes runs, then its connection is cut
        self.replies_lost = 0
        self.recording = None  # a list that gets each chunk of requests
        self.links = set()
        self._target_port = target_port
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(), debug=False), daemon=True)

    def __enter__(self):
        self._thread.start()
        self._ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def client(self, **settings):
        return redis.asyncio.Redis(host=HOST, port=self.port, **settings)

    def cut(self):
        """Reset every open connection."""
        asyncio.run_coroutine_threadsafe(self._cut(), self._loop).result()

    def freeze(self, only_subscribers=False):
        """Make the open connections die silently, as a NAT does. New ones work."""
        for link in list(self.links):
            link.dead |= link.subscribed or not only_subscribers

    async def _cut(self):
        for link in self.links:
            link.abort()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        self._handlers = set()
        server = await asyncio.start_server(self._handle, HOST, self.port)
        self._ready.set()
        await self._stop.wait()
        self.refusing = True
        for listener in server.sockets:  # a connection accepted during close() would leak
            self._loop.remove_reader(listener.fileno())
        await asyncio.sleep(0.01)
        server.close()
        while self._handlers:
            await self._cut()
            await asyncio.wait(self._handlers, timeout=0.05)

    async def _handle(self, reader, writer):
        self._handlers.add(asyncio.current_task())
        asyncio.current_task().add_done_callback(self._handlers.discard)
        link = _Link(writer)
        self.links.add(link)
        try:
            if not self.refusing:
                server_reader, server_writer = await asyncio.open_connection(HOST, self._target_port)
                link.writers.append(server_writer)
                await asyncio.gather(
                    self._pump(link, reader, server_writer, requests=True),
                    self._pump(link, server_reader, writer, requests=False),
                )
        except OSError:
            pass
        finally:
            self.links.discard(link)
            link.abort()

    async def _pump(self, link, reader, writer, requests):
        chunks = asyncio.Queue()
        delivery = asyncio.create_task(self._deliver(chunks, writer))
        try:
            while data := await reader.read(65536):
                link.dead |= self.silent
                if link.dead or (requests and self.swallow and self.swallow in data):
                    continue
                if requests:
                    if self.recording is not None:
                        self.recording.append(data)
                    link.subscribed |= b"subscribe\r\n" in data
                    if self.lose_reply_to and self.lose_reply_to in data:
                        self.lose_reply_to, link.doomed = None, True
                elif link.doomed:
                    self.replies_lost += 1
                    link.abort()
                    break
                chunks.put_nowait((time.monotonic() + (self.request_delay if requests else self.reply_delay), data))
        except OSError:
            pass
        chunks.put_nowait(None)
        await delivery

    async def _deliver(self, chunks, writer):
        while chunk := await chunks.get():
            due, data = chunk
            if due > time.monotonic():
                await asyncio.sleep(due - time.monotonic())
            if not writer.is_closing():
                writer.write(data)
        writer.close()


class _Link:
    def __init__(self, writer):
        self.writers = [writer]
        self.dead = self.doomed = self.subscribed = False

    def abort(self):
        for writer in self.writers:
            writer.transport.abort()
