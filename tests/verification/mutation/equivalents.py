"""The mutants that no test should kill. A row is a function, the reason, and each line as mutmut changed it."""

FALSE = "Only its truth is read, and None is false too."

EQUIVALENTS = {
    "lease": [
        (
            "Lease.loss",
            "It changes only the wording of a loss, and only where two floats tie at the edge of a tolerance.",
            "if self._cap - self.deadline <= self.options.lease * DRIFT + LATE_TIMER + 2 * ROUNDING:",
        ),
    ],
    "keeper": [
        (
            "Keeper.__init__",
            "It only tells the watchdog where to look for a keeper that it doesn't have yet.",
            "self.appointment = None",
            "self.appointment = 1.0",
        ),
        (
            "Keeper.__init__",
            "It is called only if it is true.",
            'self.restate_loss: Callable[[LockLostError], LockError] | None = ""',
        ),
        ("Keeper.follow", FALSE, "reply.add_done_callback(partial(self._refreshed, None))"),
        (
            "Keeper.tend",
            "It only saves copying a list of one.",
            "for entry in entries if (len(entries) == 1) and False else entries.copy():",
        ),
    ],
    "vote": [],
    "quorum": [
        ("QuorumClaim.__init__", "Until a refusal sets it, only its truth is read.", "self._ticket = None"),
        (
            "QuorumClaim.__init__",
            "An attempt sets it before anything reads it.",
            "self._behind_a_string = None",
            "self._behind_a_string = True",
            "self._fence = None",
            "self._fence = 1",
        ),
        (
            "QuorumClaim.attempt",
            "The protocol has `called`, which a Redlock doesn't read.",
            "async def attempt(self, ttl: float, last: bool, limit: float, called: bool = True) "
            "-> Granted | Busy | LockError:",
        ),
        ("QuorumClaim.withdraw", FALSE, "ballots = self._undo(limit, quietly=None) or dropped"),
        ("QuorumClaim.release", FALSE, "return self._confirm(self._undo(limit, quietly=None), releasing=True)"),
        (
            "QuorumClaim._busy",
            "LONGEST_BACKOFF is reached by the seventh split.",
            "look_in = clock.jitter(0.001, min(max(took, 0.002) * 2 ** min(self._splits, 11), LONGEST_BACKOFF))",
        ),
        (
            "QuorumClaim._confirm",
            "finish() wraps a plain future in an Uninterruptible, so this only saves it that work.",
            "result: Future[Confirmation] = Uninterruptible(loop=self._loop) if (releasing) and False "
            "else self._loop.create_future()",
        ),
        (
            "QuorumClaim._confirm",
            "A claim is released on its own loop, which is then the default.",
            "result: Future[Confirmation] = Uninterruptible(loop=None) if releasing else self._loop.create_future()",
        ),
        (
            "QuorumClaim._renewed",
            "There is one ballot for each member.",
            "for member, ballot in zip(self._members, ballots, strict=None):",
            "for member, ballot in zip(self._members, ballots, strict=False):",
            "for member, ballot in zip(self._members, ballots, ):",
        ),
        (
            "_identify",
            "The name goes only into an error that nobody reads.",
            "request = Identification(session.router, None, IDENTIFY, (name.encode(session.encoding),), (), limit)",
        ),
    ],
}
