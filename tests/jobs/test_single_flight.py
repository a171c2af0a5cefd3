"""single_flight."""

import asyncio
import contextlib
import signal
import types

import pytest

from aiolock import AsyncRedisLock, LockTimeoutError

from ..support.processes import python
from ..support.waiting import until, until_waiting


async def test_a_hit_takes_no_lock_however_false_it_is(twin, locks, server):
    server.kill()
    assert await twin.call(locks.single_flight, "a", twin.function(lambda: 0), pytest.fail) == 0


async def test_it_looks_again_under_the_lock(twin, locks):
    answers = iter([None, "stored meanwhile"])
    get = twin.function(lambda: next(answers))
    assert await twin.call(locks.single_flight, "a", get, pytest.fail) == "stored meanwhile"


async def test_one_builds_one_other_takes_over_and_nobody_queues(twin, locks, rival):
    misses, builds, store, failure = [], [], {}, LockTimeoutError("of the builder's own")

    def get():
        misses.append(1)
        return store.get("value")

    async def build(hold):
        builds.append(hold)
        await until(lambda: len(misses) >= 5)
        assert (await AsyncRedisLock(rival, "lock:a").info()).waiting == 0
        if len(builds) == 1:
            raise failure
        return store.setdefault("value", "built")

    functions = twin.function(get), twin.function(lambda hold: build(hold))
    calls = [twin.call(locks.single_flight, "a", *functions) for _ in range(4)]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert (results.count(failure), results.count("built"), len(builds)) == (1, 3, 2)


@pytest.mark.parametrize("wait", [0, 0.05])
async def test_the_default_wait_ends_it(twin, connect, server, rival, wait):
    locks = twin.kind(connect(server.url), wait=wait)
    async with AsyncRedisLock(rival, "a") as hold:
        with pytest.raises(LockTimeoutError, match="still being built") as caught:
            await twin.call(locks.single_flight, "a", twin.function(lambda: None), pytest.fail)
    assert (caught.value.name, caught.value.holder.owner) == ("a", hold.owner)


async def test_one_wait_covers_a_succession_of_builders(twin, locks, rival, monkeypatch):
    waits = []
    monkeypatch.setattr("aiolock._jobs.patience.time", types.SimpleNamespace(monotonic=lambda: 4 * len(waits)))
    monkeypatch.setattr(type(locks("a")), "wait_released", twin.function(lambda _, wait: waits.append(wait) or True))
    async with AsyncRedisLock(rival, "lock:a"):
        with pytest.raises(LockTimeoutError):
            await twin.call(locks.single_flight, "a", twin.function(lambda: None), pytest.fail, wait=10)
    assert waits == [10, 6, 2]


async def test_a_default_min_hold_keeps_no_builder_out(twin, connect, server):
    locks, miss = twin.kind(connect(server.url), min_hold=60, wait=0), twin.function(lambda: None)
    with pytest.raises(ZeroDivisionError):
        await twin.call(locks.single_flight, "a", miss, twin.function(lambda hold: 1 / 0))
    assert await twin.call(locks.single_flight, "a", miss, twin.function(lambda hold: "")) == ""


@pytest.mark.full
async def test_it_does_not_spin_behind_a_waiter_that_has_frozen(twin, locks, server, rival):
    gets, lock = [], AsyncRedisLock(rival, "lock:a")
    program = "import sys, redis, aiolock.blocking as b; b.RedisLock(redis.from_url(sys.argv[1]), 'lock:a').acquire()"
    get, build = twin.function(lambda: gets.append(True)), twin.function(lambda hold: "built")
    hold = await lock.acquire()
    with python("-c", program, server.url) as waiter:
        try:
            await until_waiting(lock, 1)
            waiter.send_signal(signal.SIGSTOP)
            await hold.release()
            with contextlib.suppress(LockTimeoutError):
                await twin.call(locks.single_flight, "a", get, build, wait=0.2)
        finally:
            waiter.kill()
    assert len(gets) <= 7


async def test_a_holder_of_the_name_builds_for_itself(twin, locks):
    functions = twin.function(lambda: None), twin.function(lambda hold: hold.fence == locks.current_hold().fence)
    assert await twin.call(locks.locked("a")(twin.function(lambda: locks.single_flight("a", *functions, wait=0))))
