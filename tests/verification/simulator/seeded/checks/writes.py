"""Transactions: applied once at most, only under the hold, and as their callers were told."""

WRITTEN = "written"  # the list that each transaction pushes its token to


class Write:
    """One transaction's effect."""

    def __init__(self, job, token):
        self.job = job
        self.token = token
        self._applied = False
        self._denied = False

    def reported_as(self, applied):
        told = f"was told that {self.token} was {'' if applied else 'not '}applied"
        self.job.note(told)
        self.job.require(self._applied == applied, "transaction", f"{told}, which is false")
        self._denied = not applied

    def applied(self):
        job, stage = self.job, self.job.stage
        held = stage.ledger.kept_until(job.hold.name, job.hold.owner, counting_promises=False) > stage.world.now - 1e-6
        job.require(held, "transaction", f"has {self.token} applied without its lock")
        entry = stage.ledger.views[stage.servers[0], job.hold.name].entries.get(job.hold.owner)
        job.require(not entry or entry.mode != "read", "transaction", f"has {self.token} applied after its downgrade")
        job.require(not self._applied, "transaction", f"has {self.token} applied twice")
        job.require(not self._denied, "transaction", f"has {self.token} applied, after being told that it was not")
        self._applied = True


class WriteChecks:
    """Finds the tokens that reach the first server."""

    def __init__(self, stage):
        self._stage = stage
        self._writes = {}
        stage.servers[0].on_command.append(self._collect)

    def announce(self, job):
        write = Write(job, f"write{next(self._stage.serials)}")
        self._writes[write.token] = write
        job.note(f"sends {write.token}")
        return write

    def _collect(self, link, words):
        server = self._stage.servers[0]
        if link is not None and server.engine.peek(WRITTEN.encode())[0]:
            self._writes[server.admin.lpop(WRITTEN)].applied()
