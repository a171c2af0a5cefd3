"""Standard streams that may be closed or full, whoever writes to them: we, Typer or Rich."""

import contextlib
import io
import os
import select
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .exits import CANNOT_WRITE, PIPE_CLOSED
from .output import redact, say

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Unwritable(BaseException):
    """No OSError, which Typer and Rich would turn into statuses of their own."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class _Stdout(io.FileIO):
    """Fails only once, since Python flushes again at exit."""

    _failed = False

    def write(self, data: "ReadableBuffer") -> int:
        if self._failed:
            return memoryview(data).nbytes
        try:
            while (written := super().write(data)) is None:  # another process has made the pipe non-blocking
                select.select([], [self], [])
        except OSError as error:
            self._failed = True
            raise _Unwritable(error) from None
        return written


class _Stderr(io.TextIOWrapper):
    """Filters all, since usage errors repeat the arguments and tracebacks repeat redis-py's words."""

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):  # a closed stderr, or a terminal that has gone, must not change the status
            super().write(redact(text))
        return len(text)


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    """Replace stdout and stderr for good, and end with a status if stdout fails within the block."""
    # A socket must not take a closed stream's number. The stand-in refuses writes, and no command inherits it.
    while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(spare)
    encoding = getattr(sys.stdout or sys.stderr, "encoding", None)
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(_Stdout(1, "w", closefd=False)), encoding, "backslashreplace")
    sys.stderr = _Stderr(io.FileIO(2, "w", closefd=False), encoding, "backslashreplace", write_through=True)
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except _Unwritable as failure:
        if isinstance(failure.error, BrokenPipeError):
            sys.exit(PIPE_CLOSED)
        say(f"cannot write the output: {failure.error.strerror}")
        sys.exit(CANNOT_WRITE)
