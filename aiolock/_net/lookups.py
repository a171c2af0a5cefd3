"""Gives look-ups and logins threads of their own, and keeps a name server that hangs from taking ever more."""

import asyncio
import contextlib
import ipaddress
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from typing import Any, TypeVar

from .._base.background import Background

T = TypeVar("T")

_ours = ContextVar("aiolock is connecting", default=False)


class _Detour:
    """Stands in for one loop's run_in_executor(). What the application asks of it goes the usual way."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.users = 0
        self.replaced = vars(loop).get("run_in_executor")
        self._usual = loop.run_in_executor
        self._loop = loop

    def __call__(self, executor: Executor | None, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        if executor is not None or not _ours.get():
            return self._usual(executor, func, *args)
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(func(*args))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, name="aiolock look-up", daemon=True).start()
        return asyncio.wrap_future(future, loop=self._loop)


@contextlib.contextmanager
def own_threads(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Keep this task's jobs out of the default executor, where a renewal would wait behind the application's.

    Neither asyncio's look-up nor a provider's to_thread() can be given an executor, so the loop's method is replaced
    for as long as somebody is in here.
    """
    attributes = getattr(loop, "__dict__", None)
    if attributes is None or type(loop).__module__.startswith("aiolock."):  # our own loop's executor has no queue
        yield
        return
    detour = attributes.get("run_in_executor")
    if not isinstance(detour, _Detour):
        detour = attributes["run_in_executor"] = _Detour(loop)
    detour.users += 1
    token = _ours.set(True)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # the task is being collected, in some other context
            _ours.reset(token)
        detour.users -= 1
        if not detour.users and attributes.get("run_in_executor") is detour:
            del attributes["run_in_executor"]
            if detour.replaced is not None:
                attributes["run_in_executor"] = detour.replaced


class Lookups:
    """A look-up blocks its thread even after its connection has been given up.

    So once a connection to a host has been given up, the next ones share one look-up, and wait for it.
    """

    def __init__(self, background: Background) -> None:
        self._background = background
        self._doubted: dict[str, asyncio.Task[None] | None] = {}  # with the shared look-up, once one has started

    async def dial(self, host: str | None, connect: Callable[[], Awaitable[T]]) -> T:
        if host is not None and host in self._doubted:
            await self._look_up(host)
        try:
            with own_threads(self._background.loop):
                return await connect()
        except asyncio.CancelledError:
            if host is not None and not _is_address(host):
                self._doubted.setdefault(host)
            raise

    def close(self) -> None:
        for lookup in filter(None, self._doubted.values()):
            lookup.cancel()

    async def _look_up(self, host: str) -> None:
        lookup = self._doubted[host]
        if lookup is None or lookup.done():
            lookup = self._doubted[host] = self._background.spawn(self._resolve(host), "look-up")
        await asyncio.wait([lookup])

    async def _resolve(self, host: str) -> None:
        with contextlib.suppress(OSError), own_threads(self._background.loop):
            await self._background.loop.getaddrinfo(host, None)
        del self._doubted[host]


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
