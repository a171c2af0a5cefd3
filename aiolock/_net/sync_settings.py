"""A synchronous pool's settings, as the asyncio connections of the same library take them."""

import ssl
import sys
import weakref
from collections.abc import ItemsView, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from .libraries import Library, library_of
from .logins import BlockingProvider, log_in_off_loop
from .settings import Settings, defaults_of, is_for_the_pool

# These belong to the synchronous machinery, and say nothing of where a connection leads or as whom.
_LEFT_BEHIND = {
    *("connection_pool", "event_dispatcher", "himport_registry", "metadata_resolver", "parser_class"),
    *("max_connections", "queue_class", "retry", "retry_on_error", "timeout", "connection_pool_class"),
}
_CONNECTIONS = (
    *("Connection", "SSLConnection", "UnixDomainSocketConnection"),
    *("SentinelManagedConnection", "SentinelManagedSSLConnection"),
)
_VERIFY_WORDS: dict[object, str] = {ssl.CERT_NONE: "none", ssl.CERT_OPTIONAL: "optional", ssl.CERT_REQUIRED: "required"}


class _State(NamedTuple):
    """One reading of the settings. It is replaced whole, as threads share it."""

    size: int
    read: Settings
    carried: Settings


class SyncSettings(Mapping[str, Any]):
    """Follows the `connection_kwargs` of `source` for as long as that lives, and doesn't keep it alive."""

    def __init__(self, source: Any, sync_class: Any) -> None:
        self.source = weakref.ref(source)
        self._library = library_of(source)
        self.connection_class = _asyncio_class(self._library, sync_class)
        if source.connection_kwargs.get("socket_type"):
            self.connection_class = _in_one_family(self.connection_class)
        self._sync_class = sync_class if isinstance(sync_class, type) else self.connection_class  # or a fake's factory
        self._added: Settings = {}
        self._state: _State | None = None
        self.refresh()

    def add(self, **settings: object) -> None:
        self._added, self._state = settings, None
        self.refresh()

    def refresh(self) -> None:
        """Raises TypeError for a setting that can't be carried over."""
        if (source := self.source()) is None:
            return
        settings, state = source.connection_kwargs, self._state
        if state is None or state.size != len(settings) or not state.read.items() <= settings.items():
            settings = settings.copy()  # another thread may be changing them
            read = self._read(settings)
            self._state = _State(len(settings), read, {**self._carry(read), **self._added})

    def items(self) -> ItemsView[str, Any]:
        return self._current().items()

    def __getitem__(self, key: str) -> Any:
        return self._current()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def _current(self) -> Settings:
        try:  # noqa: SIM105  # each acquire comes here, and suppress() is slow
            self.refresh()
        except TypeError:  # the next lock on this client raises it, not whoever shares a loop
            pass
        assert self._state is not None
        return self._state.carried

    def _read(self, settings: Settings) -> dict[str, Any]:
        # A copy of the whole would keep the pool alive, through its handlers.
        return {key: value for key, value in settings.items() if key not in _LEFT_BEHIND and not is_for_the_pool(key)}

    def _carry(self, read: Settings) -> dict[str, Any]:
        theirs, ours = defaults_of(self._sync_class), defaults_of(self.connection_class)
        # What the client leaves to its class is spelled out, should the two classes differ on it.
        settings = {key: theirs[key] for key in theirs if key.startswith("ssl_") and key in ours} | dict(read)
        for key in list(settings):
            if key not in ours or key == self._library.connect_hook:
                value = settings.pop(key)
                if value is not None and value != theirs.get(key):
                    raise refusal(key)
        if settings.get("ssl_cert_reqs") in _VERIFY_WORDS:  # some asyncio versions take only the word
            settings["ssl_cert_reqs"] = _VERIFY_WORDS[settings["ssl_cert_reqs"]]
        for key in ("ssl_ciphers", "ssl_certfile", "ssl_keyfile"):  # some take only None for "not set"
            if settings.get(key) == "":
                settings[key] = None
        if settings.get("ssl_certfile") and not settings["ssl_keyfile"]:  # and show no certificate without a key file
            settings["ssl_keyfile"] = settings["ssl_certfile"]
        if settings.get("credential_provider") is not None:
            settings["credential_provider"] = BlockingProvider(settings["credential_provider"])
            settings[self._library.connect_hook] = log_in_off_loop
        if "client_class" in settings:  # fakeredis's
            settings["client_class"] = self._library.server
        return settings


class SyncClusterSettings(SyncSettings):
    """The same for a Cluster's node manager, whose settings also choose the connection class."""

    def __init__(self, source: Any) -> None:
        settings, sync = source.connection_kwargs, library_of(source).sync
        if settings.get("connection_pool") is not None:
            raise refusal("connection_pool")
        kind = settings.get("connection_class") or (sync.SSLConnection if settings.get("ssl") else sync.Connection)
        super().__init__(source, kind)
        self.add(connection_class=self.connection_class)

    def _read(self, settings: Settings) -> dict[str, Any]:
        # The hook is the client's own, for reading from replicas. Without TLS, the client ignores TLS settings too.
        unused = ("connection_class", "host", "port", "ssl", self._library.connect_hook)
        plain = self._sync_class is self._library.sync.Connection
        read = super()._read(settings)
        return {key: read[key] for key in read if key not in unused and not (plain and key.startswith("ssl_"))}


def refusal(setting: str) -> TypeError:
    """Only the name is shown: the value may be a password."""
    return TypeError(f"the client's {setting} can't be carried over to the lock's own connections, which use asyncio")


@cache
def _in_one_family(kind: Any) -> Any:
    """A synchronous connection takes `socket_type` for its address family, and an asyncio one ignores it."""

    def arguments(self: Any) -> Settings:
        return {**kind._connection_arguments(self), "family": self.socket_type}  # noqa: SLF001

    return type(kind.__name__, (kind,), {"_connection_arguments": arguments, "__module__": __name__})


@cache
def _asyncio_class(library: Library, sync_class: Any) -> Any:
    for name in _CONNECTIONS:
        if sync_class is getattr(library.sync, name):
            return getattr(library.asyncio, name)
    if getattr(sync_class, "__module__", "").partition(".")[0] == "fakeredis":
        return getattr(sys.modules["fakeredis"], f"FakeAsync{library.name.title()}")().connection_pool.connection_class
    raise refusal(f"connection_class ({getattr(sync_class, '__qualname__', type(sync_class).__name__)})")
