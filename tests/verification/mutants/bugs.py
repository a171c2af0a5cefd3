"""The safety bugs that the simulator must catch, each as an edit of one file."""

from typing import NamedTuple


class Bug(NamedTuple):
    """`correct` must occur once in `path`, below the package. `check` is the simulator's that must object."""

    name: str
    check: str
    path: str
    correct: str
    planted: str

    def plant(self, package):
        file = package / self.path
        source = file.read_text() if file.exists() else ""
        if (matches := source.count(self.correct)) != 1:
            raise LookupError(f"can't plant {self.name}: {self.path} has {self.correct!r} {matches} times, not once")
        file.write_text(source.replace(self.correct, self.planted))


BUGS = [
    Bug(
        "no-drift-margin",
        "oracle",
        "_core/lease.py",
        "sent + ttl * (1 - DRIFT) -",
        "sent + ttl -",
    ),
    Bug(
        "grant-counts-from-reply",
        "oracle",
        "_store/requests.py",
        "Granted(fence_from(abs(reply)), self.sent,",
        "Granted(fence_from(abs(reply)), clock.now(),",
    ),
    Bug(
        "renewal-counts-from-reply",
        "oracle",
        "_store/requests.py",
        "return self.sent if _flag(reply) else None",
        "return clock.now() if _flag(reply) else None",
    ),
    Bug(
        "batch-counts-from-reply",
        "oracle",
        "_store/renewals.py",
        "_Renewed(self.key, self._sent, ttl)",
        "_Renewed(self.key, now, ttl)",
    ),
    Bug(
        "redlock-counts-from-reply",
        "oracle",
        "_store/quorum.py",
        "Granted(self._fence, started)",
        "Granted(self._fence, clock.now())",
    ),
    Bug(
        "late-answer-revives",
        "revival",
        "_core/lease.py",
        "if self.loss(now):  # the holder may",
        "if self.verdict:  # the holder may",
    ),
    Bug(
        "expired-permit-renewed",
        "expiry",
        "_store/lua/shared_renew.lua",
        " or tonumber(expiry) < now then",
        " then",
    ),
    Bug(
        "half-is-a-majority",
        "oracle",
        "_store/vote.py",
        "size // 2 + 1",
        "(size + 1) // 2",
    ),
    Bug(
        "fence-may-repeat",
        "fence",
        "_store/lua/fence.lua",
        "last >= fence",
        "last > fence",
    ),
    Bug(
        "holder-listens-late",
        "overlap",
        "_core/keeper.py",
        "WATCH_AFTER = 0.22",
        "WATCH_AFTER = 0.95",
    ),
    Bug(
        "lost-hold-falls-silent",
        "overlap",
        "_core/keeper.py",
        "elif self._at_work():",
        "elif False:",
    ),
    Bug(
        "listeners-not-asked",
        "overlap",
        "_store/lua/hold_back.lua",
        "return unaccounted and ask_listeners() or nil",
        "return nil",
    ),
    Bug(
        "answer-is-cut-short",
        "overlap",
        "_store/lua/linger.lua",
        "microseconds() + ms * 1000",
        "microseconds() + ms * 10",
    ),
    Bug(
        "flush-goes-unnoticed",
        "overlap",
        "_store/lua/hold_back.lua",
        "local flushed = noted('flushed')",
        "if true then return end local flushed",
    ),
    Bug(
        "force-frees-at-once",
        "overlap",
        "_store/lua/release.lua",
        "evict(owner, ANSWER_MS)",
        "evict(owner, 1)",
    ),
    Bug(
        "restart-not-waited-for",
        "overlap",
        "_net/restarts.py",
        "HOLD_BACK = 0.35",
        "HOLD_BACK = 0",
    ),
    Bug(
        "holder-is-slow-to-return",
        "overlap",
        "_store/listening.py",
        "RETRY_EVERY = 0.03",
        "RETRY_EVERY = 3",
    ),
    Bug(
        "write-skips-replicas",
        "replicas",
        "_net/replication.py",
        "if trusted and not (self._health and self._health.healthy):",
        "if trusted:",
    ),
    Bug(
        "batch-skips-replicas",
        "replicas",
        "_store/renewals.py",
        "elif not replicated:",
        "elif True:",
    ),
    Bug(
        "suspend-goes-unnoticed",
        "interruption",
        "_core/runtime.py",
        "self.watchdog.catch_up()",
        "pass",
    ),
]
