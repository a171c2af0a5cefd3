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
        "return ttl * (1 - DRIFT) -",
        "return ttl -",
    ),
    Bug(
        "grant-counts-from-reply",
        "oracle",
        "_store/requests.py",
        "Granted(reply[1], self.sent,",
        "Granted(reply[1], clock.now(),",
    ),
    Bug(
        "renewal-counts-from-reply",
        "oracle",
        "_store/requests.py",
        "Confirmed(self.sent) if _HELD[reply] else GONE",
        "Confirmed(clock.now()) if _HELD[reply] else GONE",
    ),
    Bug(
        "batch-counts-from-reply",
        "oracle",
        "_store/renewals.py",
        "_Renewed(self.key, self._sent, ttl)",
        "_Renewed(self.key, clock.now(), ttl)",
    ),
    Bug(
        "redlock-counts-from-reply",
        "oracle",
        "_features/redlock/claim.py",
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
        "_store/lua/renew.lua",
        " or tonumber(expiry) < now then",
        " then",
    ),
    Bug(
        "half-is-a-majority",
        "oracle",
        "_features/redlock/vote.py",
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
        "_core/grant.py",
        "LISTEN_AFTER = 0.22",
        "LISTEN_AFTER = 0.95",
    ),
    Bug(
        "lost-hold-falls-silent",
        "overlap",
        "_core/grant.py",
        "self.lingers = clock.now() < self.lease.deadline",
        "self.lingers = False",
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
        "_store/lua/force_release.lua",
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
    Bug(
        "migration-keeps-the-index",
        "index",
        "_store/lua/renew.lua",
        "call('hdel', name, 'aiolock:indexed')",
        "",
    ),
    Bug(
        "permits-weigh-one",
        "exclusion",
        "_store/lua/shared.lua",
        "used + weight_of(mode) <= limit_of(mode)",
        "used + 1 <= limit_of(mode)",
    ),
    Bug(
        "writer-joins-readers",
        "overlap",
        "_store/lua/shared.lua",
        "mode == 'write' and taken == 0",
        "mode == 'write' and not writing",
    ),
    Bug(
        "queue-has-no-bound",
        "max_waiters",
        "_store/lua/acquire.lua",
        "if refused then intent = 'T' end",
        "refused = false",
    ),
    Bug(
        "max-hold-never-ends",
        "limit",
        "_core/lease.py",
        "self._cap = now + options.max_hold",
        "self._cap = now + 100 * options.max_hold",
    ),
    Bug(
        "adoption-keeps-the-fence",
        "fence",
        "_features/handover/adopt.lua",
        "record_fence(math.max(now, (granted + 1) * 1000), now)",
        "tonumber(description:match('^%d+'))",
    ),
    Bug(
        "token-works-twice",
        "token",
        "_features/handover/shared_transfer.lua",
        "call('hdel', name, from)\n  note_expiry(from, its_mode, nil)",
        "",
    ),
    Bug(
        "downgrade-stays-a-write",
        "downgrade",
        "_features/downgrade/downgrade.lua",
        "store(owner, 'read',",
        "store(owner, entry.mode,",
    ),
    Bug(
        "commit-ignores-its-check",
        "transaction",
        "_features/transaction/commit.py",
        'error is None and reply[-1] == b"held":',
        "error is None:",
    ),
    Bug(
        "redlock-takes-least-fence",
        "fence",
        "_features/redlock/claim.py",
        "max(aye.fence for",
        "min(aye.fence for",
    ),
    Bug(
        "adoption-is-a-release",
        "wait_released",
        "_features/wait_released/__init__.py",
        " or each.acquired_at in (grants if _is_adopted(each) else adopted)",
        "",
    ),
]
