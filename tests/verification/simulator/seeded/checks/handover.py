"""Holds that are detached, adopted or downgraded."""


class Parcel:
    """A token, the job that detached for it, and the jobs that it has reached."""

    def __init__(self, sender, token):
        self.sender = sender
        self.token = token
        self.receivers = []
        self.expiry = sender.stage.ledger.kept_until(sender.hold.name, sender.hold.owner, counting_promises=False)


def detached(job, token):
    job.detached = True
    job.note("has detached")
    job.require(not job.hold.remaining and not job.hold.lost, "token", "has detached, and doesn't count as released")
    return Parcel(job, token)


def adopted(job):
    sender = job.parcel.sender
    others = [other.label for other in job.parcel.receivers if other is not job and other.hold]
    if not any(when > sender.began for when in job.stage.ledger.stale_starts):
        job.require(not others, "token", f"adopts from {sender.label}, as {others} did")


def refused(job):
    """With a second receiver, the token may have been in use for a moment, and put back."""
    stage, hold = job.stage, job.parcel.sender.hold
    if stage.healthy and job.parcel.receivers == [job]:
        kept = stage.ledger.kept_until(hold.name, hold.owner, counting_promises=False)
        job.require(kept <= stage.world.now, "token", f"is refused a hold that is kept until {kept:.6f}")


def check_put_back(job):
    """An adoption that gave its caller nothing is undone, unless the hold was taken by force meanwhile."""
    ledger, hold = job.stage.ledger, job.parcel.sender.hold
    for old, new in ledger.moves if job.stage.healthy else ():
        if old == hold.owner and ledger.labels[new] == job.label and (hold.name, new) not in ledger.thefts:
            # Put back after its first expiry, a hold simply ends.
            undone = (new, old) in ledger.moves or job.parcel.expiry < job.stage.world.now
            job.require(undone, "token", "has spent a token, and got no hold")


def downgraded(job, fence):
    stage, hold = job.stage, job.hold
    job.require(hold.fence == fence, "downgrade", f"has fence {hold.fence}, after {fence}")
    entry = stage.ledger.views[stage.servers[0], hold.name].entries.get(hold.owner)
    if entry and not job.robbed:
        job.require(entry.mode == "read", "downgrade", f"is still stored as {entry.mode}")
