"""The one acquire loop."""

from collections.abc import Iterable

from .._base import clock
from .._base.errors import LockUnavailableError
from .._base.options import Options
from .claim import Busy, Claim, Granted
from .cleanup import REPLY_TIME, finish
from .hold import HoldState
from .reentry import grant_to_reenter
from .wait import Wait, reply_due


async def take(hold: HoldState, claim: Claim, options: Options, until: float) -> Busy | None:
    """Add the claim's name to the hold, or say why not. After an error, the caller releases the hold."""
    runtime, holds, now = hold.runtime, hold.runtime.holds, clock.now()
    reply_by = reply_due(now, until)
    held = holds.get((hold.reentry_key, hold.owner.acting(runtime.loop), claim.name)) if holds else None
    if held and (grant := grant_to_reenter(held, claim, options.reentry)):
        hold.join(grant)
        await hold.refresh([grant], None, reply_by)
        return None
    wait, granted = None, False
    try:
        asked = claim.attempt(options.first_ttl, now >= until, reply_by)
        if runtime.waiters and claim.key in runtime.waiters:  # our turn may be announced ahead of the first reply
            wait = Wait(hold, claim, options, until, now)
            wait.expect_turn()
        while True:
            answer = await asked
            if wait is not None:
                wait.answered(answer)
            if granted := isinstance(answer, Granted) and hold.admit(claim, options, answer):
                return None
            wait = wait or Wait(hold, claim, options, until, now)
            if busy := await wait.sleep_after(answer):
                return busy
            asked = wait.next_attempt()
    except GeneratorExit:  # the loop is gone, and nothing can be awaited
        raise
    except BaseException as error:
        await undo(hold, [claim], error, reply_by if wait is None else wait.reply_by)
        raise
    finally:
        if wait is not None:
            wait.end(granted)


async def undo(hold: HoldState, claims: Iterable[Claim], error: BaseException, was_due: float) -> None:
    """Take back all that an acquire has done, as `error` ends it."""
    reply_by = clock.now() + REPLY_TIME
    if isinstance(error, LockUnavailableError):  # the failed attempt and its undo share the caller's time
        reply_by = min(reply_by, was_due)
    replies = [each for each in (*(claim.withdraw(reply_by) for claim in claims), *hold.end()) if each is not None]
    if replies and clock.now() < was_due:  # else Redis has used up the caller's time: go on without it
        await finish(replies)
