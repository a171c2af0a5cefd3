"""The mutants that no test should kill. A row is a function, the reason, and each line as mutmut changed it."""

EQUIVALENTS = {
    "lease": [
        (
            "Lease.loss",
            "It changes only the wording of a loss, and only where two floats tie at the edge of a tolerance.",
            "if self._cap - self.deadline <= self.options.lease * DRIFT + LATE_TIMER + 2 * ROUNDING:",
        ),
    ],
    "grant": [
        (
            "Grant.__init__",
            "Only its keys are read.",
            'watchdog.newcomers[self] = ""',
        ),
        (
            "Grant.__init__",
            "At a tie, it makes the appointment that the watchdog has already.",
            "if (first_visit := renew_at if renew_at < self._listen_at else self._listen_at) <= watchdog.admits_at:",
        ),
        (
            "Grant.__init__",
            "At a tie, both are the same time.",
            "if (first_visit := renew_at if renew_at <= self._listen_at else self._listen_at) < watchdog.admits_at:",
        ),
        (
            "Grant.__init__",
            "Until they are set, these are only tested for truth or looked up in vain.",
            "self.appointment = None",
            "self.lingers = None",
            'self.labels: Labels | None = ""',
        ),
        (
            "Grant._fall_silent",
            "It is only tested for truth.",
            "self.lingers = None",
        ),
    ],
    "vote": [],
    "redlock": [
        (
            "RedlockClaim.__init__",
            "An attempt sets it before anything reads it.",
            "self._behind_a_string = None",
            "self._behind_a_string = True",
            "self._fence = None",
            "self._fence = 1",
        ),
        (
            "RedlockClaim.attempt",
            "The protocol has `urgent`, which a Redlock doesn't read.",
            "async def attempt(self, ttl: float, last: bool, reply_by: float, urgent: bool = True) -> Answer:",
        ),
        (
            "RedlockClaim.attempt",
            "Where two floats tie, it makes one vote fewer, as it would an instant later.",
            "if answer is not None or clock.now() + REPLY_TIME / 2 >= reply_by:",
        ),
        (
            "RedlockClaim._busy",
            "LONGEST_BACKOFF is reached by the seventh split.",
            "look_in = clock.jitter(0.001, min(max(took, 0.002) * 2 ** min(self._splits, 11), LONGEST_BACKOFF))",
        ),
        (
            "RedlockClaim._confirm",
            "A claim is released on its own loop, which is then the default.",
            "result: Future[Confirmation] = Uninterruptible(loop=None) if releasing else self._loop.create_future()",
        ),
        (
            "RedlockClaim._renewed",
            "There is one ballot for each member.",
            "for member, ballot in zip(self._members, ballots, strict=None):",
            "for member, ballot in zip(self._members, ballots, strict=False):",
            "for member, ballot in zip(self._members, ballots, ):",
        ),
    ],
}
