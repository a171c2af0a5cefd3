"""Where a server is, and what a contender makes of that."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

NewLock = Callable[[str], AbstractAsyncContextManager[Any]]


class Address(NamedTuple):
    host: str
    port: int
    cluster: bool = False

    def name(self, stem: str) -> str:
        """On Cluster, redis-lock-py works only with a hash tag in the name."""
        return f"{{{stem}}}" if self.cluster else stem
