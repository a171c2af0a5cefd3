"""All of the safety arithmetic. It is given times and answers, and has no clock, loop or I/O."""

from enum import Enum, auto
from functools import lru_cache
from math import inf

from .._base.options import Options

DRIFT = 0.01  # how much faster than ours the server's clock may run
ROUNDING = 0.001  # Redis counts whole milliseconds
LATE_TIMER = 0.02  # so that the holder is told before the name is free
RETRY_AFTER = 0.25
LONGEST_RETRY = 2.0


class Loss(Enum):
    """Why a lease ended, in the words of the error."""

    GONE = "Redis no longer has it (force release, eviction, failover or restart)"
    ABANDONED = "its owner ended without releasing it"
    MAX_HOLD = "it reached max_hold ({max_hold:g} s)"
    RAN_OUT = "its fixed lease ran out"
    RENEWAL_FAILED = "it could not be renewed in time ({trouble})"
    NO_ANSWER = "it was not renewed in time (Redis was silent, or the event loop was blocked)"
    USELESS = "another name of its multilock was lost"
    UNCLAIMED = "Redis no longer has it, perhaps because its token released it"

    @property
    def is_news(self) -> bool:
        """Whether to log and count it. The first of these follows a loss that was, and the second may be none."""
        return self not in (Loss.USELESS, Loss.UNCLAIMED)


class Upkeep(Enum):
    """Whether a lease is renewed, and if not, why."""

    RENEWED = auto()
    FIXED = auto()
    ABANDONED = auto()


_UPKEEP = {True: Upkeep.RENEWED, False: Upkeep.FIXED}  # by the option `renew`


@lru_cache(maxsize=64)
def trusted(ttl: float) -> float:
    """For how long after a request its TTL can be counted on."""
    return ttl * (1 - DRIFT) - _margin(ttl)


def _margin(ttl: float) -> float:
    return min(ttl / 20, LATE_TIMER) + ROUNDING


class Lease:
    """For how long one grant can be trusted, and when it must be renewed.

    Every `sent` is the time before a request was written, never that of its reply: Redis may have started the TTL
    at any moment in between.
    """

    __slots__ = (
        "_cap",
        "_failing_since",
        "_renew_at",
        "deadline",
        "options",
        "safe_until",
        "trouble",
        "upkeep",
        "verdict",
    )

    def __init__(self, options: Options, sent: float) -> None:
        self.options = options
        self.deadline = sent + trusted(options.first_ttl)
        self.safe_until = self.deadline  # the same, until there is a verdict: before it, nothing is lost
        self.upkeep = _UPKEEP[options.renew]
        self.verdict: Loss | None = None
        self.trouble: BaseException | None = None  # why the latest renewal failed
        self._renew_at = sent + options.lease / 3
        self._cap = sent + options.max_hold

    @staticmethod
    def ttl_covering(seconds: float) -> float:
        """What Redis must count so that a holder with `seconds` left is told before it is over."""
        return max(0.0, seconds) * (1 + DRIFT) + ROUNDING

    # Questions

    @property
    def due(self) -> float:
        """When there is next something to do: a renewal, or else the loss."""
        return min(self._renew_at, self.deadline) if self.upkeep is Upkeep.RENEWED else self.deadline

    @property
    def leeway(self) -> float:
        """How much before `due` will do as well."""
        routine = self._renew_at < self.deadline and self.trouble is None and self.upkeep is Upkeep.RENEWED
        return self.options.lease / 30 if routine else 0.0

    def loss(self, now: float) -> Loss | None:
        if self.verdict is not None or now < self.deadline:
            return self.verdict
        if self.upkeep is Upkeep.ABANDONED:
            return Loss.ABANDONED
        if self._cap - self.deadline < self.options.lease * DRIFT + LATE_TIMER + 2 * ROUNDING:
            return Loss.MAX_HOLD
        if self.upkeep is Upkeep.FIXED:
            return Loss.RAN_OUT
        return Loss.NO_ANSWER if self.trouble is None else Loss.RENEWAL_FAILED

    def explain(self, loss: Loss) -> str:
        return loss.value.format(max_hold=self.options.max_hold, trouble=self.trouble)

    def remaining(self, now: float) -> float:
        return 0.0 if self.loss(now) else self.deadline - now

    def allowed_ttl(self, wanted: float, now: float) -> float:
        """As much of `wanted` as max_hold leaves."""
        return max(0.0, min(wanted, self._cap - now))

    def promised_ttl(self, now: float) -> float:
        """The TTL that covers what the holder counts on, for a new master that may have missed an extension."""
        return self.remaining(now) * (1 + DRIFT)

    # Events

    def start_terms(self, options: Options, now: float) -> None:
        """Count `options.max_hold` from now, and renew or not as they say."""
        self.options = options
        self._cap = now + options.max_hold
        self.resume()

    def renewing(self, now: float) -> float | None:
        """A renewal is under way, so no other is due until it is answered. Returns its TTL if that is the usual one."""
        self._renew_at = self.deadline
        return self.options.lease if self.trouble is None and now + self.options.lease <= self._cap else None

    def confirmed(self, sent: float, ttl: float, now: float) -> None:
        """Redis has raised the TTL to at least `ttl`."""
        if self.loss(now):  # the holder may have seen the loss, so it is final
            return
        self.trouble = None
        # The margin of a TTL shrinks with it, as TTLs do near max_hold. That of max_hold itself must not.
        deadline = min(sent + trusted(ttl), self._cap - _margin(self.options.max_hold))
        if deadline > self.deadline or ttl >= self.options.lease:  # a short extension postpones no renewal
            self.safe_until = self.deadline = max(self.deadline, deadline)
            self._renew_at = sent + min(self.options.lease, ttl) / 3

    def failed(self, trouble: BaseException, now: float) -> None:
        """A renewal got no answer. The deadline stands."""
        if not self.loss(now):
            if self.trouble is None:
                self._failing_since = now
            self.trouble = trouble
            # Less often as the trouble lasts, and more often again as the deadline nears.
            pause = min((now - self._failing_since) / 2, (self.deadline - now) / 4, LONGEST_RETRY)
            self._renew_at = now + max(pause, min(self.options.lease / 20, RETRY_AFTER))

    def abandon(self) -> None:
        self.upkeep = Upkeep.ABANDONED

    def resume(self) -> None:
        """It has an owner again."""
        self.upkeep = _UPKEEP[self.options.renew]

    def end(self, loss: Loss) -> None:
        self.verdict, self.safe_until = self.verdict or loss, -inf
