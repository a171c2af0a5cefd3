"""Seeded random calls give the same results on the client library's own class and on ours.

The sequences leave out only what docs/migrating.md and aiolock.compat list as different; test_differences.py has those.
"""

import inspect
import random

import pytest
import redis.asyncio.lock
import redis.lock

from aiolock.compat import AsyncLock, Lock

from .sides import Side

UNIT = 1000  # every duration is a multiple, so that the time that a test takes rounds away
TOKENS = ["a", b"b", 'ü"%]}', b"\xff\x00", "", 7]
CAN_KEEP_QUIET = "raise_on_release_error" in inspect.signature(redis.lock.Lock).parameters


class Stage:
    """Three locks on one name."""

    def __init__(self, make, name, admin, options):
        self.locks = [make(name, **each) for each in options]
        self.name, self.admin = name, admin
        self.endless = False  # whether the latest holder has no timeout

    def left(self):
        ms = self.admin.pttl(self.name)
        return None if ms == -2 else "endless" if self.endless else round(ms / 1000 / UNIT)

    async def play(self, rng):
        """Make one call. Returns it, its outcome and the state that it leaves."""
        lock, other = rng.sample(self.locks, 2)
        call = rng.choice([self.take] * 3 + [self.give] * 2 + [self.prolong] * 3 + [self.ask, self.meddle, self.block])
        try:
            outcome = await call(rng, lock, other)
        except Exception as error:
            if not type(error).__name__.startswith("Lock"):
                raise
            outcome = type(error)
        tokens = [await each.token() for each in self.locks]
        pattern = [token if token is None or len(token) != 32 else tokens.index(token) for token in tokens]
        return call.__name__, outcome, self.left(), pattern

    async def take(self, rng, lock, other):
        how = rng.choice([{}, {"blocking": False}, {"blocking": True, "blocking_timeout": rng.choice([-1, 0, 0.002])}])
        if rng.random() < 0.1:
            taken = await lock.do_acquire(b"b")
        else:
            taken = await lock.acquire(**how, token=rng.choice([None, rng.choice(TOKENS)]))
        if taken:
            self.endless = not lock.lock.timeout
        return taken

    async def give(self, rng, lock, other):
        if rng.random() < 0.7:
            return await lock.release()
        return await lock.do_release(rng.choice([await other.token() or b"none", *TOKENS]))

    async def prolong(self, rng, lock, other):
        more, way, left = rng.randrange(4), rng.choice(["add", "replace", "reacquire"]), self.left()
        timeout = lock.lock.timeout
        if timeout == 0 or (timeout and left == "endless"):
            return "differs"
        if way == "add":
            return await lock.extend(more * UNIT)
        least = left if isinstance(left, int) else 1
        if way == "replace":
            return await lock.extend((least + more) * UNIT, replace_ttl=True)
        return "differs" if timeout and timeout < least * UNIT else await lock.reacquire()

    async def ask(self, rng, lock, other):
        return await lock.locked(), await lock.owned()

    async def meddle(self, rng, lock, other):
        if rng.random() < 0.3:
            return self.admin.delete(self.name)  # as when it expires
        return await lock.set_token(await other.token())

    async def block(self, rng, lock, other):
        expires, fails = rng.random() < 0.4, rng.random() < 0.3
        try:
            async with lock as is_itself:
                if expires:
                    self.admin.delete(self.name)
                if fails:
                    raise KeyError
        except KeyError:
            return "the body's error"
        return is_itself


def random_options(rng, library):
    options = {
        "timeout": rng.choice([None, 0, UNIT, UNIT, 2.0 * UNIT, 3000 * UNIT]),
        "thread_local": rng.random() < 0.5,
        "settings": {"decode_responses": False, "protocol": rng.choice([2, 3])},
        **rng.choice([{"blocking": False}, {"blocking_timeout": 0}, {"blocking_timeout": 0.002, "sleep": 0.001}]),
    }
    if CAN_KEEP_QUIET and library == "redis":
        options["raise_on_release_error"] = rng.random() < 0.7
    return options


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.full)], ids=["few", "many"])
@pytest.mark.parametrize("blocking", [False, True], ids=["asyncio", "blocking"])
@pytest.mark.parametrize("library", ["redis", "valkey"])
async def test_the_same_calls_have_the_same_outcomes(server, library, blocking, seeds, no_holder_listener):
    pytest.importorskip(library)
    seen = set()
    for seed in seeds:
        histories = []
        async with Side(server.port, blocking, library) as side:
            for make in side.theirs, side.ours:
                rng, name = random.Random(seed), f"{make.__name__}:{seed}"
                options = [random_options(rng, library) for _ in range(3)]
                stage = Stage(make, name.encode() if seed % 2 else name, server.admin, options)
                for lock in stage.locks:
                    await lock.set_token(None)  # theirs has no such attribute on a new thread
                histories.append([await stage.play(rng) for _ in range(120)])
                server.admin.delete(name)
        assert histories[1] == histories[0], f"seed {seed}"
        seen |= {step[:2] for step in histories[0]}
    refusals = side.errors.LockError, side.errors.LockNotOwnedError
    assert seen >= {("prolong", True), *((call, error) for call in ("give", "prolong", "block") for error in refusals)}


@pytest.mark.parametrize(("ours", "theirs"), [(Lock, redis.lock.Lock), (AsyncLock, redis.asyncio.lock.Lock)])
def test_every_method_is_replaced_and_takes_the_same_arguments(ours, theirs):
    def shape(function):
        return [(each.name, each.kind, each.default) for each in inspect.signature(function).parameters.values()]

    assert issubclass(ours, theirs)
    for name, method in vars(theirs).items():
        if inspect.isfunction(method) and name != "__annotate_func__":
            assert getattr(ours, name) is not method
            if not name.endswith("exit__"):
                assert shape(getattr(ours, name))[: len(shape(method))] == shape(method)
