"""Finding a program and becoming it, as env(1) does."""

import ctypes
import errno
import os
import stat
from pathlib import Path

from .exits import CANNOT_RUN, NOT_FOUND, Failure

_FENCE = b"AIOLOCK_FENCE="
_LOOK_FURTHER = errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ESTALE


def check(program: str) -> None:
    """A typing mistake should not have to queue first."""
    errors = []
    for path in _places(program):
        try:
            if stat.S_ISREG(os.stat(path).st_mode) and os.access(path, os.X_OK):
                return
            errors.append(errno.EACCES)
        except OSError as error:
            errors.append(error.errno or errno.ENOENT)
        if errors[-1] not in _LOOK_FURTHER:
            break
    raise failure(program, _decisive(errors))


def failure(program: str, error: int) -> Failure:
    words = {
        errno.ENOENT: "command, or its interpreter, not found",
        errno.EACCES: "it is not an executable file, or is out of reach",
    }
    status = NOT_FOUND if error == errno.ENOENT else CANNOT_RUN
    return Failure(f"cannot run {program!r}: {words.get(error) or os.strerror(error)}", status)


def execute(command: list[str], fence: bytes) -> int:
    """Returns only if it fails, with the errno."""
    environment = [*(entry for entry in _given_environment() if not entry.startswith(_FENCE)), _FENCE + fence]
    errors = []
    for path in _places(command[0]):
        error = _execve(path, command, environment)
        if error == errno.ENOEXEC and _is_text(path):  # a script with no #! line
            return _execve("/bin/sh", ["/bin/sh", path, *command[1:]], environment)
        if error not in _LOOK_FURTHER:
            return error
        errors.append(error)
    return _decisive(errors)


def _decisive(errors: list[int]) -> int:
    """Of those met along PATH, the one that execvp(3) reports."""
    return errno.EACCES if errno.EACCES in errors and errors[-1] in _LOOK_FURTHER else errors[-1]


def _places(program: str) -> list[str]:
    if os.sep in program or not program:
        return [program]
    return [os.path.join(folder or os.curdir, program) for folder in os.get_exec_path()]


def _is_text(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return b"\0" not in file.readline(128)
    except OSError:
        return False


def _given_environment() -> list[bytes]:
    """As we were started with it. Python adds LC_CTYPE to os.environ, and leaves out repeated and odd entries."""
    try:
        return Path("/proc/self/environ").read_bytes().split(b"\0")[:-1]
    except OSError:
        return [b"=".join(entry) for entry in os.environb.items()]


def _execve(path: str, arguments: list[str], environment: list[bytes]) -> int:
    """os.execve takes only a mapping, and refuses an empty name."""
    lists = [os.fsencode(each) for each in arguments], environment
    arrays = [(ctypes.c_char_p * (len(each) + 1))(*each, None) for each in lists]
    ctypes.CDLL(None, use_errno=True).execve(os.fsencode(path), *arrays)
    return ctypes.get_errno()
