"""The one place that says what each error reply means."""

import re
from enum import Enum, auto

from .._base.errors import without_echo


class Remedy(Enum):
    """What to do about an error."""

    GIVE_UP = auto()  # it won't pass by itself
    SEND_SCRIPT = auto()
    FOLLOW = auto()  # another Cluster node has the key
    WAIT = auto()  # it passes, and the command did not run
    RERUN = auto()  # it passes, and the command may have run
    MOVE = auto()  # this is no master, but a new connection to the same address may lead to one
    MOVE_AND_WAIT = auto()  # either that, or it passes
    LOG_IN = auto()  # on a new connection, which asks the credential provider again

    @property
    def ends_connection(self) -> bool:
        return self in (Remedy.MOVE, Remedy.MOVE_AND_WAIT, Remedy.LOG_IN)

    @property
    def passes(self) -> bool:
        return self in (Remedy.WAIT, Remedy.RERUN, Remedy.MOVE_AND_WAIT)


# The codes with which Redis and Valkey refuse a command before running it.
BY_CODE = {
    "NOSCRIPT": Remedy.SEND_SCRIPT,
    "MOVED": Remedy.FOLLOW,
    "ASK": Remedy.FOLLOW,
    "TRYAGAIN": Remedy.WAIT,  # a slot is migrating
    "CLUSTERDOWN": Remedy.WAIT,
    "BUSY": Remedy.WAIT,  # another client's script is slow
    "NOREPLICAS": Remedy.WAIT,  # min-replicas-to-write
    "READONLY": Remedy.MOVE,
    "MASTERDOWN": Remedy.MOVE,  # a replica that has lost its master
    "REDIRECT": Remedy.MOVE,  # a Valkey replica
    "UNBLOCKED": Remedy.MOVE,  # a master that was demoted during WAIT
    "LOADING": Remedy.MOVE_AND_WAIT,  # a master that is starting, or a replica that is syncing
    "NOAUTH": Remedy.LOG_IN,
    "WRONGPASS": Remedy.LOG_IN,
    "NOPERM": Remedy.GIVE_UP,
    "DENIED": Remedy.GIVE_UP,  # protected mode
    "NOPROTO": Remedy.GIVE_UP,
    "OOM": Remedy.GIVE_UP,
    "MISCONF": Remedy.GIVE_UP,  # it can't write to its disk
    "CROSSSLOT": Remedy.GIVE_UP,
    "WRONGTYPE": Remedy.GIVE_UP,
    "EXECABORT": Remedy.GIVE_UP,
}
# Errors that have no code of their own, by how they start. Those of a socket match none.
_BY_WORDS = {
    "max number of clients": Remedy.MOVE_AND_WAIT,
    ".*non local key": Remedy.RERUN,  # in a migrating slot, a script stops at a key that it has just deleted
    ".*during rehashing of": Remedy.RERUN,  # the same, as Redis 8 words it
    ".*while the cluster is down": Remedy.WAIT,  # a script's first write, with cluster-allow-reads-when-down
    ".*access a slot not served": Remedy.WAIT,
    "WAIT cannot be used with": Remedy.MOVE,  # a master that was demoted just before
    "no upstream host": Remedy.WAIT,  # Envoy
    "upstream failure": Remedy.RERUN,  # Envoy
    "Connection refused": Remedy.WAIT,  # twemproxy
    "Connection timed out": Remedy.RERUN,  # twemproxy
    "Connection reset": Remedy.RERUN,  # twemproxy
}
# redis-py cuts these codes off the text, and gives each a class.
_CODE_OF_CLASS = {
    "NoScriptError": "NOSCRIPT",
    "MovedError": "MOVED",
    "AskError": "ASK",
    "TryAgainError": "TRYAGAIN",
    "ClusterDownError": "CLUSTERDOWN",
    "ClusterCrossSlotError": "CROSSSLOT",
    "ReadOnlyError": "READONLY",
    "MasterDownError": "MASTERDOWN",
    "BusyLoadingError": "LOADING",
    "AuthenticationError": "NOAUTH",
    "NoPermissionError": "NOPERM",
    "OutOfMemoryError": "OOM",
    "ExecAbortError": "EXECABORT",
}
_CODE = re.compile(r"(?:.*?@user_script: ?\d+: -)?([A-Z]+)\b")  # Redis 6 wraps the error of a script's command


def code_of(error: Exception) -> str:
    found = _CODE.match(str(error))
    return _CODE_OF_CLASS.get(type(error).__name__) or (found[1] if found else "ERR")


def remedy_for(error: Exception) -> Remedy:
    if remedy := BY_CODE.get(code_of(error)):
        return remedy
    text = without_echo(error)
    return next((remedy for words, remedy in _BY_WORDS.items() if re.match(words, text)), Remedy.GIVE_UP)
