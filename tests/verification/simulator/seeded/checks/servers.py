"""What a command may do to a name."""

from itertools import count
from math import inf

from ..ledger import Cause
from .bodies import PATIENCE

PROMPTLY = 0.3  # a poll, round trips and a slow clock
YOUNG_HOLDS = 0.35  # are given so long to show themselves


class ServerChecks:
    """Compares a name's keys before and after each command."""

    def __init__(self, stage):
        self._stage = stage
        self._last_fences = {}
        self._fences = {}  # of each name and owner
        self._places = {}  # of each name and waiter: its place in the order of arrival, and its ticket
        self._arrivals = count()
        self._changed = {}  # when each name last did
        self._granted = {}  # and when it was last granted
        self._found_out = {}  # when a client first met each name after a loss of data
        stage.ledger.on_change.append(self._check)

    def _check(self, server, name, before, after):
        self._check_nothing_expired_returns(name, before, after)
        if len(self._stage.ledger.spread[name]) == 1:  # a Redlock has no queue, and rewrites its fences
            self._check_fences_rise(name, before, after)
            self._note_arrivals(name, after)
            if self._stage.ledger.move:  # which passes the queue, and takes no more room
                self._check_move(name, before)
            else:
                self._check_order(name, before, after)
                self._check_each_fits(name, before, after)
            self._check_index(server, name)
            self._check_hand_off_was_prompt(server, name, before, after)

    def _check_nothing_expired_returns(self, name, before, after):
        for owner, old in before.entries.items():
            new = after.entries.get(owner)
            if new and old.count and new.fence == old.fence and old.until + 1e-6 < self._stage.world.now < new.until:
                self._stage.require(
                    False, "expiry", f"{owner} is renewed on {name}, which it had until {old.until:.6f}"
                )

    def _check_fences_rise(self, name, before, after):
        for owner, new in after.entries.items():
            old = before.entries.get(owner)
            if new.fence is not None and (old is None or old.fence != new.fence):
                if self._stage.ledger.move and self._fences.get((name, owner)) == new.fence:  # it is put back
                    continue
                self._fences[name, owner] = new.fence
                last, self._last_fences[name] = self._last_fences.get(name, 0), new.fence
                self._stage.require(new.fence > last, "fence", f"{name} is granted with {new.fence}, after {last}")

    def _note_arrivals(self, name, after):
        for owner, score in after.queue.items():
            _, ticket = self._places.get((name, owner), (None, None))
            if ticket != abs(score):
                # A waiter that never heard its ticket can't come back with it, but that takes a failure.
                kept = ticket is None or not self._stage.healthy
                self._stage.require(kept, "order", f"{owner} has lost its place in the queue of {name}")
                self._places[name, owner] = next(self._arrivals), abs(score)
                if ticket is None and self._stage.healthy:
                    self._check_queue_had_room(name, owner, after)

    def _check_queue_had_room(self, name, owner, after):
        job = self._stage.jobs[self._stage.ledger.labels[owner]]
        if job.max_waiters is not None:
            others = len(after.queue) - 1
            job.require(others < job.max_waiters, "max_waiters", f"joins {others} others in the queue of {name}")

    def _check_move(self, name, before):
        old, new = self._stage.ledger.move
        entry = before.entries[old]
        alive = entry.count and entry.until + 1e-6 > self._stage.world.now
        self._stage.require(alive, "token", f"{new} takes {name} over from {old}, whose hold had ended")

    def _check_each_fits(self, name, before, after):
        """A semaphore's mode is `<kind>:<limit>`, and then `:<permits>` if it is weighted."""
        now = self._stage.world.now
        modes = {owner: entry.mode.split(":") for owner, entry in after.entries.items() if entry.until > now + 1e-6}
        earlier = {owner for owner, entry in before.entries.items() if entry.until > now}
        used = 0
        # One command may let several in, each under its own limit.
        for owner in sorted(modes, key=lambda each: (each not in earlier, self._ticket(name, each))):
            mode = modes[owner]
            used += int(mode[2]) if mode[2:] else 1
            if mode[1:] and owner not in earlier:
                self._stage.require(used <= int(mode[1]), "exclusion", f"{owner} takes {name} to {used} of {mode[1]}")

    def _check_index(self, server, name):
        fields, _ = server.engine.peek(name.encode())
        if b"aiolock:indexed" in (fields or ()):
            index, _ = server.engine.peek(f"{name}{{{name}}}:aiolock:index".encode())
            owners = self._stage.ledger.views[server, name].entries
            expiries = {(owner, int(fields[owner].split()[0])) for owner in map(str.encode, owners)}
            odd = sorted({owner.decode() for owner, _ in expiries ^ (index or {}).items()})
            self._stage.require(not odd, "index", f"{name} and its index differ in {odd}")

    def _place(self, name, owner):
        return self._places.get((name, owner), (inf, None))[0]

    def _ticket(self, name, owner):
        """A try that looks again has one too, though it is never seen in the queue."""
        return self._places.get((name, owner), (inf, None))[1] or self._stage.ledger.tickets.get(owner) or inf

    def _check_order(self, name, before, after):
        now = self._stage.world.now
        for owner in after.entries:
            if owner == "nobody":  # keeps the name for waiters that may only be reconnecting
                continue
            if owner in before.entries and (
                before.entries[owner].until > now or before.entries[owner] == after.entries[owner]
            ):
                continue
            place = self._place(name, owner)
            ticket = self._stage.ledger.tickets.get(owner) or inf  # a try that looks again keeps one, outside the queue
            for waiter, score in after.queue.items():
                if 0 < score < ticket and waiter in before.queue and self._places[name, waiter][0] < place:
                    self._stage.require(False, "order", f"{owner} enters {name} ahead of {waiter}")

    def _check_hand_off_was_prompt(self, server, name, before, after):
        stage, changed = self._stage, self._changed.get(name, -inf)
        self._changed[name] = now = stage.world.now
        tampered = stage.ledger.tampered[server]
        emptied = not before.queue and all(entry.until < now for entry in before.entries.values())
        # Nobody knows of that until this command, or until the keys that it spared have gone too.
        if tampered > changed or (emptied and tampered > self._granted.get(name, -inf)):
            self._found_out[name] = now
        if any(entry.fence and owner not in before.entries for owner, entry in after.entries.items()):
            self._granted[name] = now
        if stage.connected and before.queue and changed > stage.ledger.short_until[server]:
            holders = [entry.until for entry in before.entries.values() if entry.fence]
            found_out = self._found_out.get(name, -inf) + YOUNG_HOLDS
            idle_since = max(changed, found_out, *holders, *self._robbed_until(name))
            detail = f"{name} has had waiters and no holder since {idle_since:.6f}"
            stage.require(now < idle_since + PROMPTLY, "hand-off", detail)

    def _robbed_until(self, name):
        """Until when each hold that was taken from the server may be waited for."""
        ledger = self._stage.ledger
        for (its_name, owner), thefts in ledger.thefts.items():
            if its_name == name and (job := self._stage.jobs.get(ledger.labels.get(owner))):
                left = inf if job.detached or job.left is None else job.left
                if thefts[-1].cause is Cause.FORCE:
                    yield min(left, thefts[-1].when + PATIENCE)
                elif job.hold:
                    yield min(left, job.deadline + 0.03 * job.lease)
