"""The windows that docs/guarantees.md leaves open, each with its bounds, judged from the records alone.

A body that another meets is *exposed* by a window, or the meeting is a violation. But for the deadline, every window
needs a `Wipe` that struck that very hold, so a slow machine alone explains nothing.
"""

from bisect import bisect_left
from itertools import chain

LISTENS_FROM = 0.25
SILENCE_WAITED_FOR = 0.75
RESTART_GRACE = 0.35
FORCE_GRACE = 0.75
RECONNECTS_WITHIN = 0.25  # the longest back-off
SLACK = 0.05  # for a round trip through a proxy, and stalls too short to be recorded

DEADLINE = "past its deadline"
FORCED = "past a force release"
YOUNG = "young"
YOUNG_AND_STALLED = "stalled while young"
PAUSED = "paused"
LATE_BACK = "late after a restart"
CUT_OFF = "cut off"
PERMIT = "one permit"
LEFT_OUT = "replica left out"
DEAF = "can't listen"


class Windows:
    def __init__(self, history):
        self._history = history
        self._grants = {}
        for hold in history.holds:
            for name in hold.fences:
                self._grants.setdefault(name, []).append(history.given(hold, name))
        for times in self._grants.values():
            times.sort()

    def exposing(self, hold, rival, name):
        """The window by which `rival` may be inside together with `hold`, or None."""
        if max(hold.granted, rival.granted) >= hold.deadline:
            return DEADLINE
        came = self._history.given(rival, name)
        if came < self._history.given(hold, name) and hold.mode == rival.mode == "exclusive":
            return None
        wipes = [wipe for wipe in self.wipes_of(hold, name) if wipe.began <= max(came, hold.granted)]
        for wipe in wipes:
            if wipe.cause == "force release":
                # It also ends the wait for a holder whose key had already vanished.
                if came >= wipe.began + FORCE_GRACE or any(each.cause != wipe.cause for each in wipes):
                    return FORCED
            elif window := self._after_vanishing(hold, name, wipe, came):
                return window
        return None

    def wipes_of(self, hold, name):
        given = self._history.given(hold, name)
        # A Redlock's fence is that of the last server to grant, and a wipe may have struck the first.
        since = max(hold.asked, given - SLACK) if hold.kind == "redlock" else given
        return [w for w in self._history.wipes if since <= w.ended and w.began <= hold.left and name in w.names]

    def stalled(self, worker, since, until):
        """For how long the worker's loop, or the process that carries its links, stood still."""
        total, reached = 0, since
        for began, ended in sorted((*self._history.stalls[worker], *self._history.stalls[None])):
            if (ended := min(ended, until)) > (began := max(began, reached)):
                total, reached = total + ended - began, ended
        return total

    def _after_vanishing(self, hold, name, wipe, came):
        if wipe.cause == "replica left out":
            return LEFT_OUT
        if self._history.deaf and hold.kind != "redlock":
            return DEAF
        # Once one rival is in, the name has a recorded holder again, and those who follow ask nobody.
        first = min(came, self._next_grant(name, max(wipe.began, self._history.given(hold, name) + 1e-7), came))
        listening = hold.granted + LISTENS_FROM + SLACK
        if first <= listening:
            return YOUNG
        if first <= listening + self.stalled(hold.worker, hold.granted, first):
            return YOUNG_AND_STALLED
        if self.stalled(hold.worker, wipe.began, came) >= SILENCE_WAITED_FOR - SLACK:
            return PAUSED
        if wipe.cause in ("restart", "snapshot"):
            spare = RESTART_GRACE - RECONNECTS_WITHIN
            if self.stalled(hold.worker, wipe.ended, min(came, wipe.ended + RESTART_GRACE)) >= spare:
                return LATE_BACK
        for began, ended in chain.from_iterable(self._history.cut_off[hold.worker, port] for port in wipe.ports):
            if began <= came and wipe.began <= ended + RECONNECTS_WITHIN + SLACK:
                return CUT_OFF
        if wipe.cause == "snapshot" and hold.mode == "permit":  # it has older permits, but not this one
            return PERMIT
        return None

    def _next_grant(self, name, since, default):
        times = self._grants[name]
        index = bisect_left(times, since)
        return times[index] if index < len(times) else default
