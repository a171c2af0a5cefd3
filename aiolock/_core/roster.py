"""Who holds what, on one event loop."""

from .._base.errors import LockConflictError, named
from .._base.options import Reentry
from .claim import Claim
from .keeper import Keeper


class Roster:
    """Finds the grants that an owner has of a name, for re-entry. A grant is listed once for each entry.

    Only locks of the same realm re-enter each other, which is to say those on the same client or pool.
    """

    def __init__(self) -> None:
        self._keepers: dict[tuple[object, object, str], list[Keeper]] = {}
        self.waiting: set[tuple[object, object, str]] = set()  # the same keys, for those who were told "busy"

    def add(self, realm: object, runner: object, keeper: Keeper) -> None:
        self._keepers.setdefault((realm, runner, keeper.claim.name), []).append(keeper)

    def remove(self, realm: object, runner: object, keeper: Keeper) -> None:
        place = realm, runner, keeper.claim.name
        listed = self._keepers[place]
        listed.remove(keeper)
        if not listed:
            del self._keepers[place]

    def held_by(self, realm: object, runner: object, name: str) -> list[Keeper]:
        return self._keepers.get((realm, runner, name), [])

    def everything(self) -> list[Keeper]:
        return list(dict.fromkeys(keeper for listed in self._keepers.values() for keeper in listed))

    def to_reenter(self, realm: object, runner: object, claim: Claim, reentry: Reentry) -> Keeper | None:
        """The grant that gives the owner what `claim` asks for. Raises LockConflictError for an upgrade.

        Only an `async with` is re-entered, unless `reentry` is "task".
        """
        for keeper in () if claim.mode.counted else tuple(self._keepers.get((realm, runner, claim.name), ())):
            held = keeper.claim.mode
            if keeper.lingers and keeper.lease.options.reentry != "task" and not any(e.scope for e in keeper.entries):
                continue  # it is listed only so that its owner needn't wait for it
            for entry in keeper.entries.copy():
                entry.deserted()  # releases one whose block was left without its exit
            entries = [entry for entry in keeper.entries if entry.owner.runner is runner]
            if held.covers(claim.mode):
                if any(reentry == "task" or (entry.scope and entry.scope.encloses_caller()) for entry in entries):
                    return keeper
            elif entries and claim.mode.covers(held) and not keeper.lost_error():
                raise named(
                    LockConflictError,
                    claim.name,
                    f"can't upgrade lock {claim.name!r} from read to write: release it first",
                )
        return None
