"""The fences that holders are given."""

from collections import defaultdict


class FenceChecks:
    """Compares each grant with the earlier ones of its name."""

    def __init__(self, stage):
        self._stage = stage
        self._granted = defaultdict(list)  # each name's fences and their jobs

    def granted(self, job):
        for name, fence in job.hold.fences.items():
            for earlier_fence, earlier in self._granted[name]:
                detail = f"has fence {fence} for {name}, after {earlier_fence} of {earlier.label}"
                if self._must_exceed(job, earlier, earlier_fence):
                    job.require(fence > earlier_fence, "fence", detail)
                # On one server, a fence is the time of the grant in microseconds.
                if fence > earlier_fence and self._min_hold_binds(job, earlier, name):
                    job.require(fence - earlier_fence > (earlier.min_hold - 0.002) * 1e6, "min_hold", detail)
            self._granted[name].append((fence, job))

    def _min_hold_binds(self, job, earlier, name):
        """It counts from the first grant, and binds all but those who adopt that hold."""
        if not earlier.min_hold or earlier.parcel or job.first is earlier:
            return False
        ledger = self._stage.ledger
        return not any((name, owner) in ledger.thefts for owner in ledger.heirs(earlier.hold.owner))

    def _must_exceed(self, job, earlier, earlier_fence):
        # A server that lost its data starts again from its clock, which may be behind another server's fence.
        if any(when > earlier.began and clock <= earlier_fence for when, clock in self._stage.ledger.restarts):
            return False
        # Holders that may overlap can hear of their grants in either order.
        alone = job.kind.company == 1 and not job.kind.resizable
        return earlier.granted < job.began or (alone and not job.robbed and not job.hold.lost)
