"""Takes several names for one hold, in sorted order, so that two of these never deadlock."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import takewhile
from math import inf

from ..._base import clock
from ..._base.errors import LockLostError, LockUnavailableError, unavailable
from ..._base.modes import MUTEX
from ..._base.options import Options
from ..._core.acquisition import take, undo
from ..._core.claim import Busy, Granted
from ..._core.hold import HoldState
from ..._core.wait import LEAST_REPLY_TIME, reply_due, rides_out
from ..._store.claim import ServerClaim
from ..._store.session import Session

RESTARTS = 2  # after losing one name while it waited for another
STRIDE = 8


async def take_all(
    hold: HoldState, session: Session, names: Sequence[str], options: Options, until: float
) -> Busy | None:
    """Add all of `names` to `hold`, or say which is busy."""
    who, restarts = session.describe(hold.owner.name, options.label), 0
    while True:
        owner_id = session.new_owner_id()  # a new one each time, since a try of the last may yet arrive
        claim_of = partial(ServerClaim, session, mode=MUTEX, options=options, owner_id=owner_id, who=who)
        try:
            if busy := await _take_in_order(hold, names, claim_of, _while_waiting(options), until):
                return busy
            await _start_terms(hold, owner_id, options, until)
            return None
        except LockLostError as error:
            if any(grant.lost_error() for grant in hold.grants if grant.claim.owner_id != owner_id):
                raise  # a hold that we re-entered is lost
            if restarts == RESTARTS or clock.now() >= until:
                raise unavailable(names[0], error) from error
        except LockUnavailableError as error:
            if restarts == RESTARTS or not rides_out(hold, error, until):
                raise
        restarts += 1
        hold.end()
        hold.reopen()


async def _take_in_order(
    hold: HoldState, names: Sequence[str], claim_of: Callable[[str], ServerClaim], options: Options, until: float
) -> Busy | None:
    """Wait for one name, then try those after it all at once, and so on from the first that is busy."""
    runner, done, stride = hold.owner.acting(hold.runtime.loop), 0, len(names)

    def is_new(name: str) -> bool:
        return (hold.reentry_key, runner, name) not in hold.runtime.holds

    while done < len(names):
        if busy := await take(hold, claim_of(names[done]), options, until):
            return busy
        done += 1
        while len(part := list(takewhile(is_new, names[done : done + stride]))) > 1:
            taken = await _take_free(hold, list(map(claim_of, part)), options, until)
            done += taken
            stride = stride * STRIDE if taken == len(part) else STRIDE  # where many are busy, waste few tries
            if taken < len(part):
                break
    return None


async def _take_free(hold: HoldState, claims: list[ServerClaim], options: Options, until: float) -> int:
    """Add to `hold` the names before the first that is busy, and return how many those are.

    Later ones are given back, since holding them while waiting for an earlier one could deadlock.
    """
    reply_by, taken = reply_due(clock.now(), until), 0
    attempts = [claim.attempt(options.first_ttl, True, reply_by) for claim in claims]
    try:
        answers = [await attempt for attempt in attempts]
        for claim, answer in zip(claims, answers, strict=True):
            if not (isinstance(answer, Granted) and hold.admit(claim, options, answer)):
                break
            taken += 1
        due, script = max(reply_by, clock.now() + LEAST_REPLY_TIME), claims[0].script("give_back", __package__)
        returns = [
            claim.release(due, script, (b"%d" % answer.fence,))
            for claim, answer in zip(claims[taken:], answers[taken:], strict=True)
            if isinstance(answer, Granted)
        ]
        if returns:
            await asyncio.wait(returns)  # unlike gather, it can be cancelled though they can't
        for outcome in (*answers, *(each.result() for each in returns)):
            if isinstance(outcome, LockUnavailableError):
                raise outcome
    except GeneratorExit:  # the loop is gone, and nothing can be awaited
        raise
    except BaseException as error:
        await undo(hold, claims[taken:], error, reply_by)
        raise
    return taken


async def _start_terms(hold: HoldState, owner_id: str, options: Options, until: float) -> None:
    """Start the fixed lease and max_hold. Asking again also shows that the earlier names are still ours."""
    fresh, now = [grant for grant in hold.grants if grant.claim.owner_id == owner_id], clock.now()
    for grant in fresh:
        grant.lease.start_terms(options, now)
    with contextlib.suppress(LockUnavailableError):  # then their deadlines still vouch for them
        await hold.refresh(fresh, None, reply_due(now, until))


@lru_cache
def _while_waiting(options: Options) -> Options:
    """A fixed lease and max_hold count from when the last name is granted. Until then, all are renewed."""
    return replace(options, lease=min(options.lease, options.max_hold), renew=True, max_hold=inf)
