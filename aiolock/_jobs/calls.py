"""The decorated calls that the running code is inside."""

from contextvars import ContextVar

from .. import LockNotHeldError

_calls: ContextVar[tuple["Inside", ...]] = ContextVar("aiolock_decorated_calls", default=())


class Inside:
    """A block around one call. Tasks and threads that inherit its context may outlive it, so it marks its own end."""

    def __init__(self, locks: object, hold: object) -> None:
        self.locks: object = locks
        self.hold: object = hold

    def __enter__(self) -> None:
        _calls.set((*(call for call in _calls.get() if call.hold is not None), self))

    def __exit__(self, *_: object) -> None:
        self.locks = self.hold = None


def innermost_hold(locks: object) -> object:
    for call in reversed(_calls.get()):
        if (hold := call.hold) is not None and call.locks is locks:
            return hold
    raise LockNotHeldError("current_hold() was called outside every function that this object has decorated")
