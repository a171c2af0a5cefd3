"""What a candidate for leader does when a term, or the wait for one, has ended."""

import logging
import random
import time
from typing import Protocol

from .. import LockUnavailableError

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
WARN_AFTER, WARN_EVERY = 2.0, 60.0
RECOVERED_AFTER = 10.0  # an acquire that Redis doesn't queue fails sooner
BRIEF_TERM = 1.0
QUEUE_WITHOUT_LIMIT = {"wait": None, "max_waiters": None}

log = logging.getLogger("aiolock")
_jitter = random.SystemRandom().uniform  # forked workers must not share a sequence


class _Hold(Protocol):
    """That of either twin."""

    @property
    def name(self) -> str: ...

    @property
    def lost(self) -> bool: ...


class Campaign:
    """One call of `lead`."""

    def __init__(self) -> None:
        self._hold: _Hold | None = None
        self._stood_at = 0.0
        self._pause = FIRST_PAUSE
        self._elected_at = 0.0
        self._rest = 0.0  # after the next brief term
        self._warn_at: float | None = None  # during an outage

    def stand(self) -> None:
        self._hold, self._stood_at = None, time.monotonic()

    def elected(self, hold: _Hold) -> None:
        self._hold, self._warn_at, self._elected_at = hold, None, time.monotonic()

    @property
    def deposed(self) -> bool:
        return self._hold is not None and self._hold.lost

    def pause_after(self, error: BaseException | None) -> float | None:
        """Seconds until it stands again, or None if `lead` ends as this term did."""
        if self._hold is None:
            return self._back_off(error) if isinstance(error, LockUnavailableError) else None
        if not self.deposed:
            return None
        log.warning("the leader of %r was deposed, and stands again", self._hold.name, exc_info=error)
        return self._rest_after_loss()

    def called_off(self, error: BaseException | None) -> None:
        """A cancellation takes the place of `error`."""
        if error is not None and self._hold is not None:
            log.warning("the leader of %r failed as it was cancelled", self._hold.name, exc_info=error)

    def _rest_after_loss(self) -> float:
        """No rest at first. Whatever ends each term as it begins must not make a busy loop."""
        rest = self._rest if time.monotonic() - self._elected_at < BRIEF_TERM else 0.0
        self._rest = min(max(2 * rest, FIRST_PAUSE), LONGEST_PAUSE)
        return rest * _jitter(0.5, 1)

    def _back_off(self, error: LockUnavailableError) -> float:
        now = time.monotonic()
        if self._warn_at is None or now - self._stood_at > RECOVERED_AFTER:
            self._pause, self._warn_at = FIRST_PAUSE, now + WARN_AFTER
        else:
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
        if now >= self._warn_at:
            self._warn_at = now + WARN_EVERY
            log.warning("still can't stand for leader, and will keep trying: %s", error)
        return self._pause * _jitter(0.5, 1)
