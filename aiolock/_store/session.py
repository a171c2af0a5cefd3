"""This event loop as one client of the lock's scripts."""

import json
import os
import socket
from itertools import count
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple, cast

from .._base import clock
from .._core.runtime import Runtime
from .._net.endpoint import Endpoint
from .._net.libraries import Client
from .._net.settings import Settings, essentials, pool_of
from .listening import HolderListeners


class Session(Endpoint):
    """An endpoint with an identity: the id that its owners and its channels carry, and where its holders run."""

    def __init__(self, runtime: Runtime, client: Client) -> None:
        super().__init__(runtime.background, client, runtime.warn_once)
        self.runtime = runtime
        self.encoding: str = client.get_encoder().encoding
        self.db = int(self.topology.settings.get("db") or 0)
        self.listeners = HolderListeners(self.router, self.subscriber, self.db)
        uuid = clock.new_id()
        self.id = f"{uuid[:14]}8{uuid[15:]}"  # its version digit tells the scripts that we answer a roll call
        self.server_id: bytes | None = None  # once a Redlock has asked
        self._process = json.dumps([socket.gethostname(), os.getpid()])[:-1]
        self._serials = count(1)
        self.publishes = True  # as far as we know, Redis lets our scripts wake waiters

    def new_owner(self) -> str:
        return f"{self.id}:{next(self._serials)}"

    def describe(self, task: str, label: str | None) -> str:
        """The JSON array [host, pid, task, label]."""
        return f"{self._process},{quoted(task[:200])},{'null' if label is None else quoted(label)}]"

    def note_publishing(self, allowed: bool) -> None:
        self.publishes = allowed
        if not (allowed or self.subscriber.warned):
            self.subscriber.warned = True
            self.runtime.warn_once("Redis refuses to publish, so waiters will poll")

    def insisting(self) -> bool:
        return any(request.insist_until and request.wanted() for request in self.router.open)

    def follow_master(self) -> None:
        super().follow_master()
        # Later, so that it covers a grant whose reply has been read but whose task has yet to run.
        self.runtime.loop.call_soon(self._doubt_grants)

    def close(self) -> None:
        super().close()
        self.listeners.close()
        for pool, binding in list(self.runtime.bindings.items()):
            if cast(_Binding, binding).session is self:
                del self.runtime.bindings[pool]

    def _doubt_grants(self) -> None:
        for keeper in self.runtime.roster.everything():
            if self in keeper.claim.key[0]:
                keeper.doubt()


class _Binding(NamedTuple):
    """A pool's session, for as long as the pool's settings stay as they were."""

    session: Session
    settings: Settings
    size: int


def session_for(runtime: Runtime, client: Client) -> Session:
    pool = pool_of(client)
    settings = pool.connection_kwargs
    bound = cast("_Binding | None", runtime.bindings.get(pool))
    if bound is not None and bound.size == len(settings) and bound.settings.items() <= settings.items():
        return bound.session
    session = next((each for each in cast(list[Session], runtime.sessions) if each.admit(client)), None)
    if session is None:
        session = Session(runtime, client)
        runtime.add_session(session)
    runtime.bindings[pool] = _Binding(session, essentials(settings), len(settings))
    return session
