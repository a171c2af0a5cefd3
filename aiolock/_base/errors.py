"""What a lock can raise."""

from typing import TypeVar

from .info import Holder

E = TypeVar("E", bound="LockError")


class LockError(Exception):
    """Base of every error that a lock raises. `name` is the lock's.

    Errors survive `pickle`. One that is built from a message alone has None for its `name` and `holder`.
    """

    name: str | None = None


class LockTimeoutError(LockError, TimeoutError):
    """The lock stayed busy for the whole wait. The body did not run. `holder` is who had it, where known."""

    holder: Holder | None = None


class LockLostError(LockError):
    """The hold ended before its release. The body may have run unprotected. `owner` is the hold's, where known."""

    owner: str | None = None


class LockNotHeldError(LockError):
    """There is no hold to release or to use."""


class LockConflictError(LockError):
    """The key holds something that is not this kind of lock, or a reader asked to write."""


class LockUnavailableError(LockError):
    """Redis is unreachable, stalled or refusing. The cause is chained."""


class LockOutcomeUnknownError(LockLostError):
    """The work may be done, so don't retry.

    A transaction was sent, once, and its reply was lost or unclear; or a `once_per` job ran, and was not recorded.
    """


class Unacknowledged(Exception):
    """As the cause of a LockUnavailableError: Redis granted the lock, but too few replicas have it."""


def named(kind: type[E], name: str, message: str) -> E:
    error = kind(message)
    error.name = name
    return error


def lost(name: str, owner: str, message: str) -> LockLostError:
    error = named(LockLostError, name, message)
    error.owner = owner
    return error


def without_echo(error: BaseException) -> str:
    """A server that doesn't know a command repeats its arguments, and those of a login hold the password."""
    return str(error).partition(", with args beginning with")[0]


def unavailable(name: str, cause: BaseException) -> LockUnavailableError:
    if (text := without_echo(cause)) != str(cause):
        cause.args = (text,)
    error = named(LockUnavailableError, name, f"Redis is unavailable for lock {name!r}: {text}")
    error.__cause__ = cause
    return error


def outcome_unknown(name: str, owner: str, cause: BaseException) -> LockOutcomeUnknownError:
    error = named(
        LockOutcomeUnknownError,
        name,
        f"the outcome of the transaction under lock {name!r} is unknown: sent once, it got no clear reply ({cause})",
    )
    error.owner, error.__cause__ = owner, cause
    return error
