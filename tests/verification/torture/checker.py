"""The verdict. Each check yields a sentence per violation."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import inf
from operator import attrgetter

from .plan import WORKERS
from .records import Held, Wipe
from .windows import Windows

# One frozen process may delay a queue by 8 s, and faults overlap.
RESUME_WITHIN = 30.0
HELPER_KEYS = tuple(f":aiolock:{suffix}" for suffix in ("fence", "queue", "roll", "dibs", "vanished"))
LEAVES_WITHIN = 1.5  # of its deadline: a second or so to be interrupted, and its clean-up


def check(history, names, permits):
    """Everything but `leftovers`, which needs the servers."""
    windows = Windows(history)
    return [
        *history.troubles,
        *(str(overlap) for overlap in overlaps(history, permits) if not overlap.window),
        *fences_out_of_order(history.holds, windows),
        *early_losses(history.holds, windows),
        *late_leavers(history.holds, windows),
        *stalls(history.holds, history.faults, names),
    ]


@dataclass(frozen=True)
class Overlap:
    name: str
    hold: Held
    rival: Held  # the first to meet it
    window: str | None
    wipes: list[Wipe]

    def __str__(self):
        wipes = "".join(f"; {wipe.cause} from {wipe.began:.6f} to {wipe.ended:.6f}" for wipe in self.wipes)
        return f"overlap on {self.name}: {self.hold} met {self.rival}{wipes}"


def overlaps(history, permits):
    """Each body that others met against the lock's rules: once, however many they were and on however many names."""
    room, windows, found = {"exclusive": 1, "read": inf, "permit": permits}, Windows(history), {}

    def fit(together):
        return all(hold.mode == together[0].mode and len(together) <= room[hold.mode] for hold in together)

    def blame(name, together):
        """The body that is one too many: the newest may be it, if its grant was slow to arrive."""
        *others, newest = together
        others = [hold for hold in others if not hold.mode == newest.mode == "read"]
        for hold, rival in [*((each, newest) for each in others), *((newest, each) for each in others)]:
            if window := windows.exposing(hold, rival, name):
                return hold, rival, window
        return others[0], newest, None

    for name, of_name in _by_name(history.holds).items():
        inside = []
        for entering in sorted(of_name, key=attrgetter("granted")):
            inside = [*(hold for hold in inside if hold.left > entering.granted), entering]
            while not fit(inside):
                hold, rival, window = blame(name, inside)
                inside = [each for each in inside if each is not hold]
                if id(hold) not in found or not window:
                    found[id(hold)] = Overlap(name, hold, rival, window, windows.wipes_of(hold, name))
    return list(found.values())


def fences_out_of_order(holds, windows):
    for name, of_name in _by_name(holds).items():
        seen = {}
        for hold in of_name:
            other = seen.setdefault(hold.fences[name], hold)
            if other is not hold:
                yield f"fence {hold.fences[name]} of {name} went to both {other} and {hold}"
        for earlier, later in _known_orders(of_name, name):
            fall = earlier.fences[name] - later.fences[name]
            # A grant that was wiped on its way may arrive after its successor's.
            if fall > 0 and not (later.asked < earlier.granted and windows.wipes_of(later, name)):
                yield f"fence of {name} fell by {fall} from {earlier} to {later}"
    for hold in holds:
        if any(fences != hold.fences for fences in hold.nested_fences):
            yield f"fence changed on re-entering {hold}: {hold.fences}, then {hold.nested_fences}"


def _known_orders(holds, name):
    """Pairs each hold with the highest-fenced of those that Redis must have granted before it.

    Replies may be seen in any order. But a grant seen before another was asked for came first, and so did the
    earlier of two valid holds that exclude each other.
    """
    valid = [hold for hold in holds if hold.valid]
    exclusive = [hold for hold in valid if hold.mode == "exclusive"]
    for firsts, seconds, moment in (
        (holds, holds, "asked"),
        (exclusive, valid, "granted"),
        (valid, exclusive, "granted"),
    ):
        firsts = sorted(firsts, key=attrgetter("granted"))
        times = [hold.granted for hold in firsts]
        highest = list(accumulate(firsts, partial(max, key=lambda each: each.fences[name])))
        for hold in seconds:
            if before := bisect_left(times, getattr(hold, moment)):
                yield highest[before - 1], hold


def early_losses(holds, windows):
    for hold in holds:
        if hold.lost < hold.deadline:
            until_told = replace(hold, left=hold.lost)  # a release may be the first to find the key gone
            if not any(windows.wipes_of(until_told, name) for name in hold.fences):
                yield f"early loss: {hold} of {', '.join(hold.fences)} was lost at {hold.lost:.6f}"


def late_leavers(holds, windows):
    for hold in holds:
        due = max(hold.granted, hold.deadline) + LEAVES_WITHIN
        if due < hold.left and due + windows.stalled(hold.worker, hold.deadline, hold.left) < hold.left:
            yield f"late: {hold} ran on past its deadline"


def stalls(holds, faults, names, within=RESUME_WITHIN):
    """After each fault, every name and the workers that it struck must be granted a request made since."""
    valid = sorted((hold for hold in holds if hold.valid), key=attrgetter("asked"))
    served = _by_name(valid)
    for hold in valid:
        served[f"worker {hold.worker}"].append(hold)
    for fault in faults:
        struck = range(WORKERS) if fault.worker is None else [fault.worker]
        for party in (*names, *(f"worker {number}" for number in struck)):
            of_party = served[party]
            since = range(bisect_left(of_party, fault.ended, key=attrgetter("asked")), len(of_party))
            if not any(of_party[index].granted <= fault.ended + within for index in since):
                yield f"stall: {party} had no grant within {within:g} s of {fault}"


def leftovers(remains, living_owners):
    """Only helper keys may remain, with a TTL, and in queues only the entries of killed processes."""
    living = {_client_of(owner) for owner in living_owners}
    for key, ttl in remains.ttls.items():
        if not key.endswith(HELPER_KEYS):
            yield f"leftover key {key}"
        elif ttl == -1:
            yield f"leftover key {key} has no TTL"
    for owner in remains.queued:
        if _client_of(owner) in living:
            yield f"leftover queue entry {owner} of a living process"
    for channel in remains.channels:
        yield f"leftover channel {channel}"


def _client_of(owner):
    return owner.partition(":")[0]


def _by_name(holds):
    by_name = defaultdict(list)
    for hold in holds:
        for name in hold.fences:
            by_name[name].append(hold)
    return by_name
