"""Refuses a keyword that a call doesn't take, and says which one was meant."""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from .options import ServerOptions

F = TypeVar("F", bound=Callable[..., object])

_OURS = (*ServerOptions.__annotations__, "min_hold", "permits", "resizable")
_WAIT = "use wait for how long to queue, and wait=0 for one try"
_LEASE = "use lease for how long the lock outlives a holder that died"
# Other libraries' words, and ours that some kinds of lock can't have.
_ADVICE = {
    **dict.fromkeys(("blocking", "block", "blocking_timeout", "acquire_timeout", "wait_timeout", "wait_time"), _WAIT),
    **dict.fromkeys(("ttl", "expire", "expires", "expiry", "lock_timeout", "lease_time", "auto_release_time"), _LEASE),
    "timeout": "use wait for how long to queue, or lease for how long the lock outlives a holder that died",
    "sleep": "a release wakes the next waiter, and wait says how long to queue",
    "auto_renewal": "use renew",
    "thread_local": "any number of tasks or threads may share one lock object",
    "cancel_on_loss": "nothing can interrupt a thread, so use hold.check()",
    "min_hold": "only the plain mutex has it",
    "replicas": "its other servers do that job",
    "max_waiters": "it has no queue",
    "permits": "only a semaphore has it",
    "resizable": "only a semaphore has it",
}


def check_keywords(lock: object, given: Iterable[str], taken: Collection[str] = ()) -> None:
    """For the constructor of `lock`."""
    for keyword in given:
        if keyword not in taken:
            meant = difflib.get_close_matches(keyword, _OURS, 1)
            advice = _ADVICE.get(keyword) or (f"did you mean {meant[0]}?" if meant else "docs/api.md lists its options")
            raise TypeError(f"{type(lock).__name__} takes no {keyword}: {advice}")


def only_wait(lock: object, method: str, given: Iterable[str]) -> TypeError:
    """For a method whose one option is `wait`."""
    advice = "its one option is wait, in seconds (0: don't wait); lease and the others go to the lock's constructor"
    return TypeError(f"{method}() of {lock!r} takes no {', '.join(given)}: {advice}")


def refuses_others(function: F) -> F:
    """Leave `**misnamed` out of help() and of mocks' specs, since it is there only to be refused."""
    signature = inspect.signature(function)
    *taken, _ = signature.parameters.values()
    vars(function)["__signature__"] = signature.replace(parameters=taken)
    return function
