"""All of aiolock's I/O for one client on one event loop."""

import json
import os
import socket
import uuid
from itertools import count

from redis.asyncio import Redis

from .._core.runtime import Runtime
from .commands import Commands
from .subscriber import Subscriber
from .topology import Topology

Client = Redis


def check_client(client: Client) -> Client:
    if not isinstance(client, Redis):
        # Only the type is shown: a URL may hold a password.
        given = f"{type(client).__module__}.{type(client).__qualname__}".removeprefix("builtins.")
        hint = "; make one with redis.asyncio.from_url()" if isinstance(client, str) else ""
        raise TypeError(f"client must be a redis.asyncio client, not {given}{hint}")
    return client


class Session:
    def __init__(self, runtime: Runtime, client: Client) -> None:
        self.runtime = runtime
        self.client = client
        self.encoding: str = client.get_encoder().encoding  # type: ignore[no-untyped-call]
        self.id = str(uuid.uuid4())
        self.topology = Topology(client.connection_pool)
        self.commands = Commands(runtime, self.topology)
        self.subscriber = Subscriber(runtime, self.topology)
        self._process = json.dumps([socket.gethostname(), os.getpid()])[:-1]
        self._serials = count(1)
        self._idle_sweeps = 0

    def new_owner(self) -> str:
        return f"{self.id}:{next(self._serials)}"

    def describe(self, task: str, label: str | None) -> str:
        """The JSON array [host, pid, task, label]."""
        return f"{self._process},{json.dumps(task[:200])},{'null' if label is None else json.dumps(label)}]"

    def sweep(self) -> int:
        self.subscriber.sweep()
        self._idle_sweeps = 0 if self.commands.used or self.commands.open else self._idle_sweeps + 1
        self.commands.used = False
        return self._idle_sweeps

    def awaited(self) -> bool:
        return any(not request.future.done() for request in self.commands.open)

    def close(self) -> None:
        self.subscriber.close()
        self.commands.close()


def session_for(runtime: Runtime, client: Client) -> Session:
    # By pool, since some programs wrap one pool in a new client for each request.
    identity = id(client.connection_pool)
    session: Session | None = runtime.sessions.get(identity)
    if session is None:
        session = Session(runtime, client)
        runtime.add_session(identity, session)
    return session
