"""The package's only sources of time and of chance.

Call them as `clock.now()`, and never import them by name: the simulator replaces them here.
"""

import random
import time
import uuid
from collections.abc import Callable
from functools import partial

# A lease runs on while the host is suspended. time.monotonic() does so only on Windows.
_COUNTS_SUSPENDS = getattr(time, "CLOCK_BOOTTIME", None) or getattr(time, "CLOCK_MONOTONIC", None)

# Inside a partial, it is out of the reach of freezegun, which replaces every module's own references.
now: Callable[[], float] = (
    partial(time.monotonic) if _COUNTS_SUSPENDS is None else partial(time.clock_gettime, _COUNTS_SUSPENDS)
)
jitter = random.SystemRandom().uniform  # forked workers must not share a sequence


def new_id() -> str:
    return str(uuid.uuid4())
