"""The record of one attempt to take a lock and use it."""

from math import inf


class Job:
    """Chooses its lock's options, and keeps what the checks need to know. Its times are true time."""

    def __init__(self, stage, checks, node, kind, wait, parcel=None):
        chance = stage.chance
        self.stage = stage
        self.checks = checks
        self.node = node
        self.kind = kind
        self.label = f"job{next(stage.serials)}"
        stage.jobs[self.label] = self
        self.parcel = parcel  # if it adopts a hold
        self.wait = wait
        self.max_waiters = chance.randrange(3) if kind.queues and chance.random() < 0.15 else None
        self.lease = stage.lease * chance.choice([1, 1, 1, 0.5])
        self.renew = chance.random() < 0.85
        self.max_hold = self.lease * chance.uniform(0.3, 2) if chance.random() < 0.15 else None
        self.min_hold = self.lease * chance.uniform(0, 1.3) if kind.has_min_hold and chance.random() < 0.2 else None
        self.cancel_on_loss = chance.random() < 0.7
        self.stubborn = chance.random() < 0.5  # its body works on for a while when a loss interrupts it
        self.lock = self.lock_of(kind)
        if parcel:
            self.min_hold = parcel.sender.min_hold  # whatever this job's lock says
        self.task = None
        self.hold = None
        self.began = stage.world.now
        self.granted = self.left = self.cancelled = None  # when
        self.deadline = inf  # the hold's, when it was last seen safe
        self.lost = None  # when
        self.gone = None  # since when the servers lack a hold that its holder still counts on
        self.scoped = False  # inside `async with`
        self.stretched = False  # extended or re-entered
        self.abandoned = self.detached = self.downgraded = False
        self.exits = 1  # the most entries that a cancellation may have to leave
        self.unsettled_write = None  # of a transaction that was interrupted

    def lock_of(self, kind):
        options = {"min_hold": self.min_hold} if kind is self.kind and self.min_hold else {}
        for option in ("lease", "wait", "renew", "max_hold", "cancel_on_loss", "label"):
            options[option] = getattr(self, option)
        if self.max_waiters is not None:
            options["max_waiters"] = self.max_waiters
        return kind.make(self.node.clients, **options)

    @property
    def robbed(self):
        return any((name, self.hold.owner) in self.stage.ledger.thefts for name in self.kind.names)

    @property
    def first(self):
        """The job that was granted this hold, before any adoption."""
        return self.parcel.sender.first if self.parcel else self

    def note(self, text):
        self.stage.trace.note(self.node.name, f"{self.label} {text}")

    def require(self, kept, check, detail):
        self.stage.require(kept, check, f"{self.label} ({self.kind.title}) {detail}")

    def options_in_words(self):
        durations = {option: getattr(self, option) for option in ("lease", "wait", "max_hold", "min_hold")}
        words = [f"{option} {seconds:.3f}" for option, seconds in durations.items() if seconds is not None]
        words += [] if self.max_waiters is None else [f"max_waiters {self.max_waiters}"]
        return ", ".join(words + [f"no {flag}" for flag in ("renew", "cancel_on_loss") if not getattr(self, flag)])
