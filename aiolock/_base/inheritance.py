"""Keeps a forked child from holding our connections open, by which Redis would take its dead parent for alive.

After a fork in C, as uWSGI's, the child closes its copies only when it first uses a lock.
"""

import asyncio
import contextlib
import os
from weakref import WeakKeyDictionary

# By each socket's user: the process that opened it, its descriptor, and which file that was.
_sockets: WeakKeyDictionary[object, tuple[int, int, os.stat_result]] = WeakKeyDictionary()


def keep_from_children(user: object, transport: asyncio.BaseTransport) -> None:
    if hasattr(os, "fork") and (socket := transport.get_extra_info("socket")) is not None:
        with contextlib.suppress(OSError):  # it has closed already
            _sockets[user] = os.getpid(), socket.fileno(), os.fstat(socket.fileno())


def forget_socket(user: object) -> None:
    _sockets.pop(user, None)


def close_inherited_sockets() -> None:
    """Put /dev/null in their place, since their objects still own the numbers. The parent's selector sees nothing."""
    for user in [each() for each in _sockets.keyrefs()]:
        if user is not None and (known := _sockets.get(user)) and known[0] != os.getpid():
            forget_socket(user)
            with contextlib.suppress(OSError), open(os.devnull, "rb", buffering=0) as nothing:
                if os.path.samestat(os.fstat(known[1]), known[2]):  # a daemon may have closed it, and reused the number
                    os.dup2(nothing.fileno(), known[1], inheritable=False)
