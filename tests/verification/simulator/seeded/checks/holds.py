"""What holders believe, against what the servers keep, around every turn of a loop and after every command."""

from math import inf

SLACK = 0.1  # for round trips and a slow clock, on a healthy system
PUSHED, PUSHED_BY_AGE = 0.1, 0.35  # a force release is noticed so soon, or at that age if that is later
TOO_SHORT_FOR_A_STALL = 0.2  # a lease, as a replica fails: each write may then wait for two slices of WAIT


class HoldChecks:
    """Watches each hold from its grant until it can no longer claim to be safe."""

    def __init__(self, stage):
        self._stage = stage
        self._watched = {}  # the job of each hold
        self._seen_lost = set()
        stage.world.on_turn.append(self._look_at_process)
        stage.ledger.on_change.append(self._look_at_name)

    def watch(self, job, hold):
        self._watched[hold] = job
        self._look(hold, job)

    def holders(self):
        """The jobs that count on a hold now."""
        return [job for job in self._watched.values() if job.deadline > self._stage.world.now and not job.node.killed]

    def deadlines(self, node):
        return [job.deadline for job in self.holders() if job.node is node]

    def _look_at_process(self, process):
        for hold, job in list(self._watched.items()):
            if job.node is process:
                self._look(hold, job)

    def _look_at_name(self, server, name, before, after):
        for hold, job in list(self._watched.items()):
            if name in job.kind.names:
                self._look(hold, job)

    def _look(self, hold, job):
        now = self._stage.world.now
        lost, remaining = _ask(hold, job)
        if hold in self._seen_lost:
            job.require(lost and not remaining, "revival", f"was lost, and now says {lost=} {remaining=:.6f}")
        elif lost:
            self._seen_lost.add(hold)
            if hold is job.hold:
                job.lost = min(now, job.deadline)
                job.note("is lost")
                self._check_loss_had_a_cause(job)
        if remaining:
            deadline = now + remaining / job.node.clock.rate
            self._check_servers_keep_it(hold, job, deadline)
            if hold is job.hold:
                moved, job.deadline = abs(deadline - job.deadline) > 1e-9, deadline
                if moved:
                    self._check_replicas_have_it(job)
                    self._check_limits(job)
                self._check_robbery_is_noticed(job)
        if job.node.killed or (job.task.done() and not remaining):
            del self._watched[hold]

    def _check_servers_keep_it(self, hold, job, deadline):
        """Even where a server has lost the hold, its holder may count on no more than that server had promised."""
        for name in hold.fences:
            kept = self._stage.ledger.kept_until(name, hold.owner, counting_promises=True)
            if deadline > kept:
                job.require(False, "oracle", f"counts on {name} until {deadline:.6f}, but it is kept until {kept:.6f}")

    def _check_replicas_have_it(self, job):
        """Whichever replica were promoted now, on each server, the hold would last as long as its holder thinks."""
        ledger = self._stage.ledger
        for name in job.kind.names if not job.robbed else ():
            times = sorted(
                min(ledger.replicated_until(replica, name, job.hold.owner) for replica in server.replicas)
                if server.replicas and job.began > ledger.short_until[server]
                else inf
                for server in ledger.spread[name]
            )
            kept = times[(len(times) - 1) // 2]
            job.require(job.deadline <= kept, "replicas", f"counts on {job.deadline:.6f}, a replica on {kept:.6f}")

    def _check_limits(self, job):
        longest = min(job.max_hold or inf, inf if job.renew or job.stretched else job.lease)
        if job.deadline > job.granted + longest / job.node.clock.rate:
            job.require(False, "limit", f"may last {longest:.6f}, but counts on {job.deadline - job.granted:.6f}")

    def _check_loss_had_a_cause(self, job):
        stalled = job.granted < max(self._stage.ledger.short_until.values(), default=-inf)
        if (
            self._stage.connected
            and not (stalled and job.lease < TOO_SHORT_FOR_A_STALL)
            and job.renew
            and not (job.max_hold or job.abandoned or job.robbed or job.node.retired)
        ):
            job.require(False, "needless loss", "is lost though nothing failed")

    def _check_robbery_is_noticed(self, job):
        if not (self._stage.healthy and job.robbed) or job.abandoned:
            return
        now, ledger = self._stage.world.now, self._stage.ledger
        if all(ledger.kept_until(name, job.hold.owner, counting_promises=False) > now for name in job.kind.names):
            job.gone = None
        else:
            job.gone = job.gone or now
            noticed_by = max(job.gone + PUSHED, job.granted + PUSHED_BY_AGE)
            if job.renew and not job.max_hold:
                noticed_by = min(noticed_by, job.gone + job.lease / 3 + SLACK)
            job.require(now < noticed_by, "late notice", f"has been gone since {job.gone:.6f}, and is not told")


def _ask(hold, job):
    """Reading `hold.lost` would count as the holder's code having seen the loss."""
    with job.stage.world.inside(job.node):
        remaining = hold.remaining
        return not remaining and repr(hold).endswith(" lost>"), remaining
