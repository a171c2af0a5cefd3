"""An event loop that other threads call, and wait for, all the time."""

import asyncio
from collections import deque

from .._base import clock
from ._native import Gate

FOLLOW_UPS = 32  # callbacks that may run between two turns. No I/O and no timer waits for more
ROUNDS = 2  # how long a chain of them may be: whoever yields in the middle of long work wants a poll


class Loop(asyncio.SelectorEventLoop):
    """It polls only when it has nothing to do, or has been busy for a while: each poll hands the GIL around.

    Its wake-up lets a signal handler's TimeoutError through, where asyncio's swallows every OSError.
    """

    _ready: deque[asyncio.Handle]

    def __init__(self) -> None:
        self.to_open: deque[Gate] = deque()  # last thing before the poll: a caller woken sooner would wait for the GIL
        super().__init__()

    def time(self) -> float:
        return clock.now()  # a test may freeze the usual one

    def _run_once(self) -> None:
        self._follow_up()
        while self.to_open:
            try:
                self.to_open.popleft().release()
            except Exception as error:  # as gevent's does once its hub is gone. It must not end the loop
                self.call_exception_handler({"message": "a caller could not be woken", "exception": error})
        super()._run_once()  # type: ignore[misc]

    def _follow_up(self) -> None:
        """Run what the last turn made ready: a new task's first step, or the task whose reply was read."""
        ready, allowed = self._ready, FOLLOW_UPS
        for _ in range(ROUNDS):
            count = min(len(ready), allowed)
            allowed -= count
            for _ in range(count):
                if not (handle := ready.popleft()).cancelled():
                    handle._run()  # noqa: SLF001

    def _write_to_self(self) -> None:
        try:  # noqa: SIM105  # each call comes here, and suppress() is slow
            self._csock.send(b"\0")  # type: ignore[attr-defined]
        except BlockingIOError:  # it has plenty to wake it
            pass

    def _read_from_self(self) -> None:
        try:  # noqa: SIM105
            self._ssock.recv(4096)  # type: ignore[attr-defined]  # once: asyncio's reads on until it fails
        except BlockingIOError:
            pass
