"""Makes locks from a client, a prefix and defaults."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from .templates import Template, namer

M = TypeVar("M", bound=Callable[..., object])  # a mutex, which is a decorator too
L = TypeVar("L")
Given = Mapping[str, object]

# For a job that decides by a stored value: a default min_hold would keep out its next try.
FREE_ON_RELEASE: Given = {"min_hold": None}

_MUTEX_ONLY = ("min_hold",)
_SEMAPHORE_ONLY = ("permits", "resizable")
_LARGEST_LIMIT = 2**31 - 1


@dataclass
class Kinds(Generic[M]):
    """The classes of one twin."""

    mutex: Callable[..., M]
    semaphore: Callable[..., object]
    client: Callable[[], object]

    @cached_property
    def stand_in(self) -> object:
        """A client that never connects. Locks on it check arguments before the real one exists."""
        return self.client()


class Maker(Generic[M]):
    """Leaves every check of a client, a name or an option to the locks themselves."""

    def __init__(self, kinds: Kinds[M], client: object, prefix: str, defaults: Given) -> None:
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a str, not {type(prefix).__name__}")
        if inspect.iscoroutinefunction(client):
            raise TypeError("client must be a client, or a plain function that returns one, not an `async def`")
        self._kinds, self._client, self._prefix = kinds, client, prefix
        self._common = _without(defaults, *_MUTEX_ONLY, *_SEMAPHORE_ONLY)
        self._for_mutex = _without(defaults, *_SEMAPHORE_ONLY)
        self._for_semaphore = _without(defaults, *_MUTEX_ONLY)
        if not callable(client):
            kinds.mutex(client, "name")
        self.trial("x", {})
        kinds.semaphore(kinds.stand_in, "name", _LARGEST_LIMIT, **self._for_semaphore)

    def mutex(self, name: str, options: Given) -> M:
        return self._kinds.mutex(self._client_now(), self._key(name), **{**self._for_mutex, **options})

    def multi(self, kind: Callable[..., L], names: Iterable[str], options: Given) -> L:
        if isinstance(names, Iterable) and not isinstance(names, (str, bytes)):  # else the lock refuses it
            names = map(self._key, names)
        return kind(self._client_now(), names, **{**self._common, **options})

    def read_write(self, kind: Callable[..., L], name: str, options: Given) -> L:
        return kind(self._client_now(), self._key(name), **{**self._common, **options})

    def semaphore(self, kind: Callable[..., L], name: str, limit: int, options: Given) -> L:
        return kind(self._client_now(), self._key(name), limit, **{**self._for_semaphore, **options})

    def trial(self, name: str, options: Given) -> M:
        """Raise what `mutex` would for these arguments, without asking for the client."""
        return self._kinds.mutex(self._kinds.stand_in, self._key(name), **{**self._for_mutex, **options})

    def for_calls(self, template: Template, function: Callable[..., object], options: Given) -> Callable[..., M]:
        """A function of the arguments of `function`, which returns the mutex of that call."""
        decorator = self._kinds.mutex(self._kinds.stand_in, "name")
        decorator(function)  # refuses generators, and the other twin's functions
        self.trial("x", options)
        name_of = namer(template, function)
        return lambda *arguments, **keywords: self.mutex(name_of(arguments, keywords), options)

    def _client_now(self) -> object:
        return self._client() if callable(self._client) else self._client

    def _key(self, name: str) -> str:
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        if not name:
            raise ValueError("name must not be empty")
        return "".join((self._prefix, name))  # a subclass of str may have its own `+`


def _without(options: Given, *unwanted: str) -> Given:
    return {option: value for option, value in options.items() if option not in unwanted}
