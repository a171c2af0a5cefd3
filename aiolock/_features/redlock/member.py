"""A Redlock's claim on one of its servers."""

from asyncio import Future
from math import ceil
from typing import Literal

from ..._core.claim import Answer, Confirmation
from ..._store.claim import ServerClaim
from ..._store.requests import Attempt, Update

Standing = Literal[b"new", b"starving", b"holder"]


class Member(ServerClaim):
    """It is renewed and released as a mutex is, but asks for a vote where that would queue."""

    def ask(self, ttl: float, reply_by: float, ticket: int, standing: Standing) -> Future[Answer]:
        """`ticket` and `standing` are as vote.lua takes them."""
        arguments = self.subject[0], b"%d" % ceil(ttl * 1000), self.who, b"%d" % ticket, standing
        script = self.script("vote", __package__)
        if self._attempt is not None:
            self._drop_attempt()
        self._attempt = Attempt(self.session.router, self.name, script, self._keys(), arguments, reply_by)
        self._attempt.session = self.session
        return self.submit(self._attempt)

    def undo_vote(self, reply_by: float) -> Future[Confirmation] | None:
        """As `withdraw`, but it wakes no waiter."""
        self._scripts = self._scripts._replace(release=self.script("undo_vote", __package__))
        return self.withdraw(reply_by)

    def write_fence(self, fence: int, reply_by: float) -> Future[Confirmation]:
        """Make `fence`, which another server gave, this hold's."""
        return self._update("write_fence", reply_by, self.subject[0], b"%d" % fence)

    def drop_priority(self, ticket: int, reply_by: float) -> Future[Confirmation]:
        return self._update("drop_priority", reply_by, b"%d" % ticket)

    def _update(self, script: str, reply_by: float, *arguments: bytes) -> Future[Confirmation]:
        loaded = self.script(script, __package__)
        return self.submit(Update(self.session.router, self.name, loaded, self._keys(), arguments, reply_by))

    def _keys(self) -> tuple[bytes, ...]:
        return *self.keys.all, self.keys.stem + b"dibs"
