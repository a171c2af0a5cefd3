"""When an owner may take a name that it holds already."""

from .._base.errors import LockConflictError, named
from .._base.options import Reentry
from .claim import Claim
from .grant import Grant
from .hold import HoldState


def grant_to_reenter(held: dict[HoldState, Grant], claim: Claim, reentry: Reentry) -> Grant | None:
    """The one that gives all that `claim` asks for, among those that its owner has of the name.

    Only a block is re-entered, unless `reentry` is "task". Raises LockConflictError for an upgrade.
    """
    if claim.mode.counted:
        return None
    reads = writes = False
    for hold, grant in list(held.items()):
        hold.end_skipped_block()
        lost = grant.lost_error() is not None
        if hold.ended or (lost and hold.scope is None and grant.lease.options.reentry != "task"):
            continue
        if not hold.mode_of(grant).covers(claim.mode):
            reads |= claim.mode.covers(hold.mode_of(grant)) and not lost
        elif reentry == "task" or (hold.scope is not None and hold.scope.encloses_caller()):
            return grant
        else:
            writes = True
    if reads and not writes:
        why = "from read to write: release it first"
        raise named(LockConflictError, claim.name, f"can't upgrade lock {claim.name!r} {why}")
    return None
