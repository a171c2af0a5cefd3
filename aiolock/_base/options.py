"""A lock's arguments, checked once."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum
from functools import lru_cache
from math import inf
from typing import Literal, TypedDict

Duration = float | timedelta
Reentry = Literal["nested", "task"]

SHORTEST_LEASE = 0.01
LONGEST_LEASE = 30 * 86400
LONGEST_TEXT = 4096
LARGEST_COUNT = 2**31 - 1


class Default(Enum):
    """Tells an argument that was left out from None."""

    WAIT = "the lock's"


class BasicOptions(TypedDict, total=False):
    """The options that every kind of lock takes. AsyncRedisLock describes them."""

    lease: Duration
    wait: Duration | None
    renew: bool
    max_hold: Duration | None
    reentry: Reentry
    label: str | None
    warn_after: Duration | None
    group: str | None


class CommonOptions(BasicOptions, total=False):
    """Those of every asyncio lock."""

    cancel_on_loss: bool


class ThreadServerOptions(BasicOptions, total=False):
    """Those of the blocking locks that live on one client."""

    replicas: int | None
    max_waiters: int | None


class ServerOptions(CommonOptions, ThreadServerOptions, total=False):
    """Those of the asyncio locks that live on one client."""


@dataclass(frozen=True)
class Options:
    """Checked options. Durations are seconds, and `inf` stands for "no limit"."""

    lease: float = 30.0
    wait: float = inf
    renew: bool = True
    max_hold: float = inf
    cancel_on_loss: bool = True
    reentry: Reentry = "nested"
    replicas: int | None = None
    min_hold: float = 0.0
    max_waiters: int | None = None
    warn_after: float = inf
    group: str | None = None
    label: str | None = None
    first_ttl: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "first_ttl", min(self.lease, self.max_hold))

    def wait_for(self, wait: Duration | Default | None) -> float:
        return self.wait if isinstance(wait, Default) else check_wait(wait)

    def labelled(self, label: str) -> "Options":
        options = object.__new__(Options)  # dataclasses.replace() would take as long as all the rest of making a lock
        vars(options).update(vars(self), label=check_text("label", label))
        return options


def check_options(*in_order: object, label: str | None = None, **by_name: object) -> Options:
    """Most programs make a lock for each use, with the same few options but for the label, so those are remembered."""
    try:
        options = remembered_options(*in_order, **by_name)
    except TypeError:  # one that can't be hashed deserves the error that names it
        options = None
    options = options or remembered_options.__wrapped__(*in_order, **by_name)
    return options if label is None else options.labelled(label)


@lru_cache(typed=True)
def remembered_options(
    lease: Duration = 30.0,
    wait: Duration | None = None,
    renew: bool = True,
    max_hold: Duration | None = None,
    cancel_on_loss: bool = True,
    reentry: Reentry = "nested",
    replicas: int | None = None,
    min_hold: Duration | None = None,
    max_waiters: int | None = None,
    warn_after: Duration | None = None,
    group: str | None = None,
) -> Options:
    if reentry not in ("nested", "task"):
        raise ValueError(f"reentry must be 'nested' or 'task', not {reentry!r}")
    return Options(
        check_lease(lease),
        check_wait(wait),
        check_flag("renew", renew),
        inf if max_hold is None else _seconds("max_hold", max_hold, SHORTEST_LEASE, inf),
        check_flag("cancel_on_loss", cancel_on_loss),
        reentry,
        None if replicas is None else check_count("replicas", replicas, 0),
        0.0 if min_hold is None else _seconds("min_hold", min_hold, 0, LONGEST_LEASE),
        None if max_waiters is None else check_count("max_waiters", max_waiters, 0),
        inf if warn_after is None else _seconds("warn_after", warn_after, 0, inf),
        None if group is None else check_text("group", group),
    )


def check_lease(lease: Duration) -> float:
    return _seconds("lease", lease, SHORTEST_LEASE, LONGEST_LEASE)


def check_wait(wait: Duration | None) -> float:
    return inf if wait is None else _seconds("wait", wait, 0, inf)


def check_name(name: str) -> str:
    if not check_text("name", name):
        raise ValueError("name must not be empty")
    return name


def check_text(argument: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{argument} must be a str, not {type(text).__name__}")
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise ValueError(f"{argument} is not valid Unicode: {error.reason}") from None
    if size > LONGEST_TEXT:
        raise ValueError(f"{argument} must be at most {LONGEST_TEXT} bytes, not {size}")
    return text


def check_count(argument: str, count: int, least: int) -> int:
    if isinstance(count, bool) or not isinstance(count, int):
        raise TypeError(f"{argument} must be an int, not {type(count).__name__}")
    if not least <= count <= LARGEST_COUNT:
        raise ValueError(f"{argument} must be from {least} to {LARGEST_COUNT}, not {count}")
    return count


def check_flag(argument: str, flag: bool) -> bool:
    if not isinstance(flag, bool):
        raise TypeError(f"{argument} must be True or False, not {type(flag).__name__}")
    return flag


def _seconds(argument: str, duration: Duration, least: float, most: float) -> float:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    elif isinstance(duration, bool) or not isinstance(duration, (float, int)):
        raise TypeError(f"{argument} must be seconds or a timedelta, not {type(duration).__name__}")
    if not least <= duration <= most:  # NaN fails this too
        bounds = f"at least {least}" if most == inf else f"from {least} to {most}"
        raise ValueError(f"{argument} must be {bounds} seconds, not {duration}")
    return duration if duration < 1e12 else inf
