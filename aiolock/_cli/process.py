"""A command and the processes that it starts.

The command stays in our process group, so the terminal, pipelines and job control work as they do without us.
Its descendants are therefore found by their parents, which also finds those that leave the group.
"""

import asyncio
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from time import monotonic

from .signals import Received

_PR_SET_CHILD_SUBREAPER = 36
_LOOK_EVERY = 0.05


class ProcessTree:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        """Start the command. Raises OSError."""
        if sys.platform == "linux":  # orphans become our children, and so stay in the tree
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self._strangers = _descendants()  # a shell that ends with `exec aiolock` leaves us its children
        loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[int] = loop.create_future()  # the command's status, or minus its fatal signal
        loop.add_signal_handler(signal.SIGCHLD, self._reap)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])  # our parent may have blocked it
        ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
        self._pid = os.posix_spawnp(command[0], command, environment, setsigmask=(), setsigdef=ignored_by_python)

    def pass_on(self, received: Received) -> None:
        if not self.ended.done():
            with contextlib.suppress(ProcessLookupError):
                has_it_already = received.typed and os.getpgid(self._pid) == os.getpgrp()
                if not has_it_already:
                    _send(self._pid, received.number)

    async def stop(self, grace: float) -> None:
        """Terminate every process, and kill those that are left after `grace`."""
        limit = monotonic() + grace
        self._signal_all(signal.SIGTERM)
        self._signal_all(signal.SIGCONT)
        while self._signal_all(0 if monotonic() < limit else signal.SIGKILL):  # 0 only asks who is left
            await asyncio.sleep(_LOOK_EVERY)
        await self.ended

    def _signal_all(self, number: int) -> int:
        return sum(_send(pid, number) for pid in _descendants(self._strangers))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._pid and not self.ended.done():
                    self.ended.set_result(os.waitstatus_to_exitcode(child[1]))


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _descendants(but_for: Container[int] = ()) -> list[int]:
    """Parents come first, so that a script is stopped before it can go on to its next line."""
    children = defaultdict(list)
    for pid, parent in _processes():
        if pid not in but_for:
            children[parent].append(pid)
    family = [os.getpid()]
    for pid in family:
        family += children.pop(pid, [])
    return family[1:]


def _processes() -> Iterator[tuple[int, int]]:
    """Each process and its parent."""
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                yield int(pid), int(Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()[1])
    else:
        table = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True, check=True).stdout
        numbers = [int(word) for word in table.split()]
        yield from zip(numbers[::2], numbers[1::2], strict=True)
