"""From the connection options to a client."""

import codecs
import contextlib
import inspect
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, cast
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError

from .exits import USAGE, Failure

Client = Redis | RedisCluster
Settings = dict[str, Any]  # the keyword arguments of a redis-py connection

REDIS_ERRORS = (RedisError, RedisClusterException)
TIMEOUTS: Settings = {"socket_connect_timeout": 5, "socket_timeout": 5}
REDIS_PORT = 6379
SENTINEL_PORT = 26379
_BAD_URL = (ValueError, TypeError, LookupError, *REDIS_ERRORS)


@dataclass(frozen=True, repr=False)
class Target:
    """The server that the options name. It has no repr, since the URL may hold a password."""

    url: str | None
    sentinels: list[str]
    service: str | None
    cluster: bool

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Client]:
        if bool(self.sentinels) != bool(self.service):
            raise Failure("--sentinel and --service go together", USAGE)
        if self.sentinels and self.cluster:
            raise Failure("give --sentinel or --cluster, not both", USAGE)
        if not self.sentinels and not self.url:
            raise Failure("no server: give --url redis://HOST:PORT, set REDIS_URL, or use --sentinel", USAGE)
        async with contextlib.AsyncExitStack() as stack:
            try:
                clients = self._clients()
            except _BAD_URL:  # the error's own words may quote a piece of the password
                raise Failure(f"bad URL: {self._fault()}", USAGE) from None
            for client in clients:
                stack.push_async_callback(client.aclose)
            yield clients[0]

    def node(self, host: str, port: int) -> Redis:
        """A client of one Cluster node."""
        return _plain(_settings(self.url or "") | {"host": host, "port": port})

    def _fault(self) -> str:
        """It avoids an @, which would be masked."""
        for target in self, *(Target(_sentinel_url(each), [], None, False) for each in self.sentinels):
            if (option := target._bad_option()) is not None:  # noqa: SLF001
                values = "; write none, optional or required" if option == "ssl_cert_reqs" else ""
                return f"redis-py refuses the option {option!r} or its value, for this kind of connection{values}"
        form = "redis[s]://HOST[:PORT]" + ("" if self.cluster else "[/DB] or unix://PATH")
        return f"write {form}, with only redis-py's options after '?', and any password percent-encoded"

    def _bad_option(self) -> str | None:
        """The first that spoils a good URL, unless its name could be a piece of a password."""
        address, _, query = (self.url or "").partition("?")
        if "@" in query or "#" in query or not self._works_with(address):
            return None
        options = parse_qsl(query)
        for count, (name, _) in enumerate(options, 1):
            if not self._works_with(f"{address}?{urlencode(options[:count])}"):
                after_password = any("password" in earlier for earlier, _ in options[: count - 1])
                return name if name in inspect.signature(Redis.__init__).parameters or not after_password else None
        return None

    def _works_with(self, url: str) -> bool:
        try:
            replace(self, url=url)._clients()  # noqa: SLF001
        except _BAD_URL:
            return False
        return True

    def _clients(self) -> list[Client]:
        """The one to use, then those that it depends on."""
        if self.service:
            return self._through_sentinels(self.service)
        settings = _settings(self.url or "")
        if self.cluster:
            settings.setdefault("port", REDIS_PORT)
            settings["retry"] = Retry(NoBackoff(), 0)  # redis-py would wait for a stalled node eleven times
            cluster = RedisCluster(**_with_ssl_flag(settings))
            for node in cluster.nodes_manager.startup_nodes.values():
                node.connection_class(**node.connection_kwargs)  # no I/O; a bad value fails here
            return [cluster]
        return [_plain(settings)]

    def _through_sentinels(self, service: str) -> list[Client]:
        urls = map(_sentinel_url, self.sentinels)
        manager = Sentinel([])
        manager.sentinels = [_plain({"port": SENTINEL_PORT} | _settings(url)) for url in urls]
        settings = _with_ssl_flag(_settings(self.url or "redis://", needs_host=False))
        login = {key: value for key, value in settings.items() if key not in ("host", "port")}
        master: Redis = manager.master_for(service, **login)
        master.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        return [master, *manager.sentinels]


def sentinels_of(master: Redis) -> list[Redis]:
    """The Sentinels' own clients, for a client that a Target with a service has made."""
    return list(cast(SentinelConnectionPool, master.connection_pool).sentinel_manager.sentinels)


def _sentinel_url(given: str) -> str:
    return given if "://" in given else f"redis://{given}"


def _settings(url: str, needs_host: bool = True) -> Settings:
    """Refuses what redis-py would quietly take for localhost, for database 0, or for a host and not a password."""
    parts = urlsplit(url)
    if parts.scheme == "unix":
        sound = bool(parts.path)
    else:
        sound = bool((parts.hostname or not needs_host) and re.fullmatch(r"/?\d*/?", parts.path))
    if not sound or parts.fragment or "@" in parts.query:
        raise ValueError("malformed URL")
    settings: Settings = TIMEOUTS | dict(parse_url(url))
    codecs.lookup(settings.get("encoding", "utf-8"))  # redis-py would find out only at its first command
    return settings


def _with_ssl_flag(settings: Settings) -> Settings:
    if "path" in settings:
        raise ValueError("Sentinel and Cluster need TCP")
    return settings | {"ssl": True} if settings.pop("connection_class", None) else settings


def _plain(settings: Settings) -> Redis:
    pool = ConnectionPool(**settings)
    pool.make_connection()  # type: ignore[no-untyped-call]  # no I/O; an unknown option fails here
    return Redis.from_pool(pool)
