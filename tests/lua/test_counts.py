"""How many commands the scripts run in the commonest cases. A change that saves one lowers its number here."""

from collections import Counter

import pytest

from aiolock._store.keys import keys_of
from aiolock._store.scripts import load

from ..support.servers import Server

HERE, THERE = (f"0b9d4c1e-5a57-8f0b-9c53-2f6f1d8e7a1{digit}" for digit in "01")
LEASE = 600_000
# Only one release in 0.4 s listens for Redisson's waiters. This makes the next an ordinary one.
JUST_ASKED = "redis.call('hset', KEYS[1], 'asked', string.format('%s%06d', unpack(redis.call('time'))))"


class Scripts:
    """Runs the scripts of one name in a transaction, so that a slow machine expires nothing between them."""

    def __init__(self, admin, mode):
        self.steps, self.mode, self.keys = admin.pipeline(), mode, keys_of(b"n", mode != "mutex")

    def _run(self, script, owner, *arguments):
        source = load(script, None, self.mode != "mutex", False, 0).source
        self.steps.eval(source, len(self.keys.all), *self.keys.all, owner, self.mode, *arguments)

    def acquire(self, owner, ticket=0):
        self._run("acquire", owner, LEASE, "L", ticket, "[]")

    def release(self, owner):
        self._run("release", owner)

    def start_counting(self):
        self.steps.set(self.keys.stem + b"fence", 1)  # the last grant was long ago, even if the clock stands still
        self.steps.info("commandstats")
        self.start = len(self.steps)

    def finish(self):
        """The first word of each reply since start_counting(), and the commands inside those scripts."""
        before, *replies, after = self.steps.info("commandstats").execute()[self.start - 1 :]
        before, after = (Counter({name: each["calls"] for name, each in stats.items()}) for stats in (before, after))
        commands = after - before
        del commands["cmdstat_eval"], commands["cmdstat_info"]
        return [reply if isinstance(reply, str) else reply[0] for reply in replies], commands


@pytest.fixture(scope="module")
def running():
    with Server() as server:
        yield server


@pytest.fixture
def admin(running):
    running.admin.flushall()
    return running.admin


def test_a_mutex_that_nobody_else_wants(admin):
    scripts = Scripts(admin, "mutex")
    scripts.start_counting()
    scripts.acquire(f"{HERE}:1")
    scripts.release(f"{HERE}:1")
    replies, commands = scripts.finish()
    assert (replies, commands.total()) == (["granted", "held"], 11), commands


@pytest.mark.parametrize(
    ("mode", "holders", "count"),
    [
        ("read", 50, 24),
        ("semaphore:100", 50, 24),
        ("weighted:200:2", 50, 26),
        ("read", 5, 16),
        ("semaphore:100", 5, 16),
    ],
)
def test_a_permit_or_a_read_beside_others(admin, mode, holders, count):
    scripts = Scripts(admin, mode)
    for serial in range(holders):
        scripts.acquire(f"{THERE}:{serial}")
    scripts.start_counting()
    scripts.acquire(f"{HERE}:1")
    scripts.release(f"{HERE}:1")
    replies, commands = scripts.finish()
    assert (replies, commands.total()) == (["granted", "held"], count), commands


def test_a_hand_off_to_another_client(admin):
    """One grant in a steady queue: somebody joins, the holder leaves, and the head claims its turn."""
    scripts = Scripts(admin, "mutex")
    with admin.pubsub() as listener:
        listener.subscribe(scripts.keys.queue + f":{THERE}".encode())
        next(listener.listen())
        for owner in (f"{HERE}:1", f"{THERE}:1", f"{THERE}:2"):
            scripts.acquire(owner)
        scripts.steps.eval(JUST_ASKED, 1, scripts.keys.stem + b"roll")
        scripts.start_counting()
        scripts.acquire(f"{HERE}:2")
        scripts.release(f"{HERE}:1")
        scripts.acquire(f"{THERE}:1", ticket=1)
        replies, commands = scripts.finish()
    assert (replies, commands.total()) == (["busy", "held", "granted"], 34), commands
