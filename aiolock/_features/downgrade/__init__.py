"""A write hold that becomes a read hold."""

from asyncio import Future
from math import inf

from ..._base import clock
from ..._base.modes import READ, WRITE
from ..._core.claim import Confirmation
from ..._core.cleanup import REPLY_TIME
from ..._core.grant import Grant
from ..._core.hold import HoldState
from ..._store.claim import ServerClaim
from ..._store.content import word_of
from ..._store.requests import Update


class _Downgrade(Update):
    """A run of downgrade.lua. It goes on after its caller has left, for as long as the hold lasts."""

    insist_until = inf
    grant: Grant

    def wanted(self) -> bool:
        return not self.future.done() or (bool(self.grant.users) and self.grant.lease.verdict is None)


async def downgrade(hold: HoldState, claim: ServerClaim) -> None:
    if hold.mode != WRITE:
        raise TypeError("only a hold of a write lock can be downgraded")
    hold.require_open()
    hold.check()
    grant = hold.grants[0]
    sharers = (other for held in hold.runtime.holds.values() for other, its in held.items() if its is grant)
    if claim.mode == WRITE and len(grant.users) > 1 and sum(other.mode == WRITE for other in sharers) > 1:
        raise RuntimeError(f"lock {hold.name!r} can't be downgraded inside or around another write hold of it")
    answer = await _send(grant, claim)
    hold.check()
    if isinstance(answer, Exception):
        raise answer


def settle_mode(hold: HoldState, claim: ServerClaim) -> None:
    """Have Redis count the one hold of a grant as a read, if it is one, ahead of the next request."""
    if hold.mode_of(hold.grants[0]) == READ and claim.subject[1] == word_of(WRITE):
        _send(hold.grants[0], claim)


def _send(grant: Grant, claim: ServerClaim) -> Future[Confirmation]:
    claim.mode, script = READ, claim.script("downgrade", __package__)
    request = _Downgrade(
        claim.session.router, claim.name, script, claim.keys.all, claim.subject, clock.now() + REPLY_TIME
    )
    request.grant = grant
    return grant.follow(claim.submit(request))
