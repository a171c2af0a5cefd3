"""The private names that tests need. They are here so that moving one changes one file."""

from aiolock._core.runtime import current_runtime
from aiolock._store import keys
from aiolock.blocking._bridge import run

__all__ = ["ANSWER_WITHIN", "WAIT_MS", "keys_of", "silence_failure", "subscribed_threads", "subscribed_waiters"]

# For monkeypatch.setattr.
ANSWER_WITHIN = "aiolock._features.transaction.LONG_REPLY_TIME"
WAIT_MS = "aiolock._net.replicas.WAIT_MS"


def keys_of(name):
    """The lock, its queue and its last fence."""
    return keys.keys_of(name).all[:3]


def subscribed_waiters(name):
    """How many tasks of this event loop wait for `name` without polling."""
    waiters = current_runtime().waiters
    return sum(len(each.by_id) for (_, its_name), each in waiters.items() if its_name == name and not each.polling)


def subscribed_threads(name):
    """The same for the callers of blocking locks."""

    async def count():
        return subscribed_waiters(name)

    return run(count)


def silence_failure(thread):
    """Keep the exception that ends `thread` from threading.excepthook, where pytest would fail a test for it."""
    thread._invoke_excepthook = lambda _: None
