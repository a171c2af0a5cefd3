"""What a connection knows of its server: which run it is, how old, and which replicas it has.

It comes from INFO inside a script, which goes wherever a lock's scripts go, also through a proxy that has no INFO.
Nothing here asks by itself, so an idle connection stays idle.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from math import inf
from typing import NamedTuple, Self

from .._base import clock
from .connection import Connection, Urgency, pack_command
from .link import Reply
from .refusals import remedy_for

# Replies with the text, or with {why not}. fakeredis needs no guard, however young, and is known by what it lacks.
_SCRIPT = b"""local server, replication = redis.pcall('info', 'server'), redis.pcall('info', 'replication')
if not rawget(_G, 'bit') and not tostring(replication):find('master_repl_offset') then return '' end
if type(server) == 'string' and type(replication) == 'string' then return server .. replication end
return {tostring(type(server) == 'table' and server.err or type(replication) == 'table' and replication.err)}"""

_FIELD = re.compile(r"^(\w+):(.*?)\r?$", re.MULTILINE)
_REPLICA = re.compile(r"slave\d+")
LONGEST_LAG = 2  # a replica reports each second, and INFO rounds


class Replica(NamedTuple):
    """One line of INFO's list."""

    offset: int  # up to which it has acknowledged
    alive: bool  # it has finished its first copy, and has reported lately


class ServerInfo(NamedTuple):
    """The defaults stand for a server that tells nothing."""

    run_id: str | None = None
    uptime: float = inf
    is_replica: bool = False
    offset: int = 0
    replicas: dict[str, Replica] = {}  # noqa: RUF012  # never changed
    refusal: str | None = None

    @classmethod
    def read(cls, reply: Reply) -> Self:
        if isinstance(reply, list) and len(reply) == 1 and isinstance(reply[0], bytes):
            return cls(refusal=reply[0].decode(errors="replace"))
        try:
            fields = dict(_FIELD.findall(reply.decode(errors="replace")))
            return cls(
                fields.get("run_id"),
                float(fields.get("uptime_in_seconds", inf)),
                fields.get("role") == "slave",
                int(fields.get("master_repl_offset", 0)),
                _replicas([line for name, line in fields.items() if _REPLICA.fullmatch(name)]),
            )
        except (AttributeError, ValueError):
            return cls(refusal=f"its reply can't be read: {reply!r:.100}")


def _replicas(lines: list[str]) -> dict[str, Replica]:
    replicas, seen = {}, Counter[str]()
    for line in lines:
        facts = dict(pair.partition("=")[::2] for pair in line.split(","))
        address = f"{facts.get('ip')}:{facts.get('port')}"
        seen[address] += 1  # behind NAT, several have one address
        alive = facts.get("state") == "online" and int(facts.get("lag", 0)) <= LONGEST_LAG
        replicas[f"{address}/{seen[address]}"] = Replica(int(facts.get("offset", 0)), alive)
    return replicas


class Inquiry:
    """A connection's one INFO in flight. `on_answer` gets the answer or the error reply, and when it was asked for."""

    replies = 1
    urgency = Urgency.AHEAD

    def __init__(self, keyless: bool, on_answer: Callable[[ServerInfo | Exception, float], None]) -> None:
        self.key: bytes | None = None  # while it is in flight
        self.last_key = b""
        self._keyless = keyless  # a Cluster node might redirect a key, whereas a sharding proxy needs one
        self._on_answer = on_answer
        self._sent = 0.0

    def ask(self, connection: Connection, key: bytes) -> None:
        if self.key is None:
            self.key = self.last_key = key
            connection.send(self)

    def pack(self, connection: Connection) -> bytes:
        assert self.key is not None
        self._sent = clock.now()
        return pack_command((b"EVAL", _SCRIPT, b"0") if self._keyless else (b"EVAL", _SCRIPT, b"1", self.key))

    def answer(self, connection: Connection, reply: Reply) -> None:
        self.key = None
        if not isinstance(reply, Exception):
            self._on_answer(ServerInfo.read(reply), self._sent)
        elif remedy_for(reply).ends_connection:
            connection.close(reply)
        else:
            self._on_answer(reply, self._sent)

    def fail(self, connection: Connection, error: Exception) -> None:
        pass
