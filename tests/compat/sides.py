"""One way to call the asyncio and the blocking classes, so that each test serves both."""

import asyncio
import contextlib
import importlib
from concurrent.futures import ThreadPoolExecutor

from aiolock.compat import AsyncLock, Lock

from ..support.servers import HOST


class Side(contextlib.AsyncExitStack):
    """Makes locks on the server at `port`, each with its own client, and closes those."""

    def __init__(self, port, blocking, library="redis", cluster=False):
        super().__init__()
        self.port, self.blocking = port, blocking
        self.errors = importlib.import_module(f"{library}.exceptions")
        module = importlib.import_module(library if blocking else f"{library}.asyncio")
        self._client_class = getattr(module, library.title() + "Cluster" * cluster)

    def ours(self, name="job", **options):
        return self.theirs(name, lock_class=Lock if self.blocking else AsyncLock, **options)

    def theirs(self, name="job", port=None, settings=None, **options):
        client = self._client_class(host=HOST, port=port or self.port, **settings or {})
        if not self.blocking:
            self.push_async_callback(client.aclose)
            return Driven(client.lock(name, **options), None)
        self.callback(client.close)
        thread = ThreadPoolExecutor(1)
        self.callback(thread.shutdown, wait=False)
        return Driven(client.lock(name, **options), thread)


class Driven:
    """A lock whose methods are all awaited. A blocking one has a thread to itself."""

    def __init__(self, lock, thread):
        self.lock, self._thread = lock, thread

    def __getattr__(self, method):
        async def call(*arguments, **options):
            result = await self._on_its_thread(lambda: getattr(self.lock, method)(*arguments, **options))
            return result if self._thread else await result

        return call

    async def token(self):
        return await self._on_its_thread(lambda: getattr(self.lock.local, "token", None))

    async def set_token(self, token):
        await self._on_its_thread(lambda: setattr(self.lock.local, "token", token))

    async def __aenter__(self):
        return await self.__getattr__("__enter__" if self._thread else "__aenter__")() is self.lock

    async def __aexit__(self, *error):
        return await self.__getattr__("__exit__" if self._thread else "__aexit__")(*error)

    async def _on_its_thread(self, function):
        return await asyncio.wrap_future(self._thread.submit(function)) if self._thread else function()
