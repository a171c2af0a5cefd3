"""What `wait_released` answers, and when."""

from itertools import pairwise
from math import inf

PROMPTLY = 1.0  # after an end that no message announces


class Vigil:
    """One call. Make it just before the call, as it notes who holds the names then."""

    def __init__(self, stage, checks, node, kind, wait):
        self._stage, self._node, self._kind, self._wait = stage, node, kind, wait
        self._label = f"watch{next(stage.serials)}"
        self._began = stage.world.now
        if kind.queues:
            self._holders = [(name, owner) for name in kind.names for owner in self._stored(name)]
        else:  # a Redlock's failed attempts are stored too
            self._holders = [(job.hold.name, job.hold.owner) for job in checks.holds.holders() if job.kind is kind]
        self.note(f"waits for {[owner for _, owner in self._holders]} to leave {kind.title}")

    def answered(self, released):
        stage = self._stage
        self.note(f"gets {released}")
        if not released:
            waited = (stage.world.now - self._began) * self._node.clock.rate
            self._require(self._wait is not None and waited >= self._wait - 1e-6, f"gives up after {waited:.6f}")
        elif not any(when > self._began for when in stage.ledger.stale_starts):  # which bring back those who had left
            staying = [owner for name, owner in self._holders if self._stays(name, owner)]
            self._require(not staying, f"is told that all have left, but {staying} have not")
        if stage.healthy:
            since = max(self._began, *map(self._free_since, self._kind.names))
            self._require(stage.world.now < since + PROMPTLY, f"has waited on a free name since {since:.6f}")

    def failed(self, error):
        self.note(f"gets {type(error).__name__}")
        self._require(not self._stage.connected or self._node.retired, f"gets {error!r}")

    def note(self, text):
        self._stage.trace.note(self._node.name, f"{self._label} {text}")

    def _stored(self, name):
        """With those that only min_hold keeps."""
        entries = self._stage.ledger.views[self._stage.servers[0], name].entries
        return [owner for owner, entry in entries.items() if entry.fence and entry.until > self._stage.world.now + 1e-6]

    def _stays(self, name, owner):
        ledger = self._stage.ledger
        if self._kind.queues:
            heirs = ledger.heirs(owner)
            return any(heir in self._stored(name) for heir in heirs) and not self._lapsed(name, heirs)
        return ledger.kept_until(name, owner, counting_promises=False) > self._stage.world.now + 1e-6

    def _lapsed(self, name, heirs):
        """Whether the hold ended during the call. A request that is sent again may then get its owner a new one."""
        history = self._stage.ledger.history[self._stage.servers[0], name]
        for (_, view), (replaced, _) in pairwise(history):
            ends = [entry.until for owner, entry in view.entries.items() if owner in heirs and entry.fence]
            if replaced > max(self._began, max(ends, default=-inf) + 1e-6):
                return True
        return False

    def _free_since(self, name):
        """In the future, if it is held."""
        ledger, last = self._stage.ledger, -inf
        for server in ledger.spread[name]:
            since, view = ledger.history[server, name][-1]
            last = max(last, since, *(entry.until for entry in view.entries.values()))
        return last

    def _require(self, kept, detail):
        self._stage.require(kept, "wait_released", f"{self._label} ({self._kind.title}) {detail}")
