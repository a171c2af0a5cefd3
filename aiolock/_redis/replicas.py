"""Grants and renewals that count only once replicas have them."""

from __future__ import annotations

from typing import Any, TypeVar

from .._core.claim import Unacknowledged
from .request import Request
from .wire import Wire, pack_command

T = TypeVar("T")

WAIT_MS = 500


class ReplicatedRequest(Request[T]):
    """Holds back a reply that says "yours" until WAIT confirms it, on the connection that made the write."""

    def settle(self, reply: Any) -> None:
        if not (reply and isinstance(reply, int)):
            super().settle(reply)
            return
        assert self.wire is not None
        if _Wait not in self.wire.state:
            self.wire.state[_Wait] = _Wait(self.replicas)
        self.wire.state[_Wait].add(self.wire, self, reply)

    def acknowledged(self, reply: Any, count: Any) -> None:
        if not isinstance(count, int):
            self.abort(Unacknowledged(f"replicas={self.replicas} needs WAIT, which Redis refuses: {count}"))
        elif count < self.replicas:
            self.abort(Unacknowledged(f"only {count} of {self.replicas} replicas acknowledged in {WAIT_MS} ms"))
        else:
            super().settle(reply)


class _Wait:
    """A connection's one WAIT in flight. Several would add up their timeouts."""

    replies = 1

    def __init__(self, replicas: int) -> None:
        self._replicas = replicas
        self._covered: list[tuple[ReplicatedRequest[Any], Any]] = []

    def add(self, wire: Wire, request: ReplicatedRequest[Any], reply: Any) -> None:
        # Replies come in order, so a WAIT that is still unanswered runs after this write.
        self._covered.append((request, reply))
        if len(self._covered) == 1:
            wire.send(self)

    def pack(self, wire: Wire) -> bytes:
        return pack_command((b"WAIT", self._replicas, WAIT_MS))

    def answer(self, wire: Wire, reply: Any) -> None:
        covered, self._covered = self._covered, []
        for request, its_reply in covered:
            request.acknowledged(its_reply, reply)

    def fail(self, wire: Wire, error: Exception) -> None:
        for request, _ in self._covered:
            request.fail(wire, error)
