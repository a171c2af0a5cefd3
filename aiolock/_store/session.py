"""This event loop as one client of the lock's scripts."""

import json
import os
import socket
from asyncio import Future
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple, TypeVar
from weakref import ref

from .._base import clock
from .._base.errors import LockUnavailableError
from .._core.runtime import Connections, Runtime
from .._net.endpoint import Endpoint
from .._net.libraries import Client
from .._net.request import Request, Script
from .._net.settings import Settings, essentials
from .listening import HolderListeners
from .scripts import load

T = TypeVar("T")

IDLE_SWEEPS = 5  # an unused session closes after this many

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def _describe(host: str, pid: int, task: str, label: str | None, *more: object) -> bytes:
    """A holder's JSON."""
    return _to_json((host, pid, task[:200], label, *more)).encode()


class Scripts(NamedTuple):
    """Those of every cycle."""

    acquire: Script
    renew: Script
    release: Script


class Session(Endpoint):
    """An endpoint with an identity: the id that its owners and its channels carry, and where its holders run."""

    def __init__(self, runtime: Runtime, client: Client) -> None:
        super().__init__(runtime.background, client, runtime.warn_once)
        self.runtime = runtime
        self.encoding: str = client.get_encoder().encoding
        self.db = int(self.topology.settings.get("db") or 0)
        self.scripts = [
            Scripts(*(self.script(name, None, shared) for name in Scripts._fields)) for shared in (False, True)
        ]
        self.listeners = HolderListeners(self.router, self.subscriber, self.db, self.script("linger"))
        uuid = clock.new_id()
        self.id = f"{uuid[:14]}8{uuid[15:]}"  # its version digit tells the scripts that we keep an index up to date
        self.new_owner_id = map(f"{self.id}:%d".__mod__, count(1)).__next__
        self.publishes = True  # as far as we know, Redis lets our scripts wake waiters
        self.describe = lru_cache(maxsize=256)(partial(_describe, socket.gethostname(), os.getpid()))

    def script(self, name: str, package: str | None = None, shared: bool = False) -> Script:
        return load(name, package, shared, self.topology.is_cluster, self.db)

    def submit(self, request: Request[T]) -> Future[T | LockUnavailableError]:
        self.router.submit(request)
        return request.future

    def note_publishing(self, allowed: bool) -> None:
        self.publishes = allowed
        if not (allowed or self.subscriber.warned):
            self.subscriber.warned = True
            self.runtime.warn_once("Redis refuses to publish, so waiters will poll")

    def follow_master(self) -> None:
        super().follow_master()
        # Later, so that it covers a grant whose reply has been read but whose task has yet to run.
        self.runtime.loop.call_soon(self._doubt_grants)

    def close(self) -> None:
        super().close()
        self.listeners.close()

    def _doubt_grants(self) -> None:
        for grant in self.runtime.grants():
            if self in grant.claim.key[0]:
                grant.doubt()


class _Binding(NamedTuple):
    """A pool's session, for as long as the pool's settings stay as they were."""

    session: Session
    settings: Settings
    size: int


class Sessions(Connections):
    """Those of one event loop. Clients with equal settings share one."""

    def __init__(self, runtime: Runtime) -> None:
        self.open: list[Session] = []
        self.bindings: dict[ref[object], _Binding] = {}  # by pool
        self._runtime = runtime

    def bind(self, client: Client, pool: object, settings: Settings) -> Session:
        session = next((each for each in self.open if each.admit(client)), None)
        if session is None:
            self.open.append(session := Session(self._runtime, client))
            self._runtime.sweep_later()
        self.bindings[ref(pool, self._unbind)] = _Binding(session, essentials(settings), len(settings))
        return session

    def sweep(self) -> bool:
        if idle := [session for session in self.open if session.sweep() >= IDLE_SWEEPS]:
            keys = *(grant.claim.key for grant in self._runtime.grants()), *self._runtime.waiters
            needed = {session for sessions, _ in keys for session in sessions}
            self._close([session for session in idle if session not in needed])
        return bool(self.open)

    def awaited(self) -> bool:
        return any(session.awaited() for session in self.open)

    def insisting(self) -> bool:
        """Whether a release is under way, with its caller or without."""
        return any(each.insist_until and each.wanted() for session in self.open for each in session.router.open)

    def close(self) -> None:
        self._close(self.open.copy())

    def _close(self, sessions: list[Session]) -> None:
        for session in sessions:
            self.open.remove(session)
            session.close()
        # A copy: the garbage collector may unbind a pool at any allocation, even within list(items()).
        for pool, binding in self.bindings.copy().items() if sessions else ():
            if binding.session in sessions:
                self._unbind(pool)

    def _unbind(self, pool: ref[object]) -> None:
        self.bindings.pop(pool, None)


def session_for(runtime: Runtime, client: Client) -> Session:
    sessions, pool = runtime.connections, getattr(client, "connection_pool", client)
    if not isinstance(sessions, Sessions):
        sessions = runtime.connections = Sessions(runtime)
    settings, bound = pool.connection_kwargs, sessions.bindings.get(ref(pool))  # type: ignore[union-attr]
    if bound is not None and bound.size == len(items := settings.items()) and bound.settings.items() <= items:
        return bound.session
    return sessions.bind(client, pool, settings)
