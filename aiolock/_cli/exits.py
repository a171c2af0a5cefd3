"""Exit statuses: those of sysexits.h and of the shell, where they have one."""

import atexit
import os
import signal

FAILED = 1
USAGE = 2
CONFLICT = 65
UNAVAILABLE = 69
CANNOT_WRITE = 74
BUSY = 75
LOST = 76
CANNOT_RUN = 126
NOT_FOUND = 127
SIGNALLED = 128  # plus the signal's number
PIPE_CLOSED = 141


class Failure(Exception):
    """Ends the command with a message and a status."""

    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def ended_by(number: int) -> int:
    """Have this process die of that signal once it has tidied up, and give the status for where it can't, as for pid 1.

    A shell goes on with its script after Ctrl-C, unless the program that it waits for dies of it too.
    """
    if os.name == "posix":
        atexit.register(_die_of, number)
    return SIGNALLED + number


def _die_of(number: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core would overwrite the command's, and hold the password
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
