"""single_flight."""

import asyncio
import types

import pytest

from aiolock import AsyncRedisLock, LockTimeoutError

from ..support.waiting import until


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
