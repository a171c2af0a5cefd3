"""locked, skip_if_busy, once_per and current_hold."""

import asyncio
import contextlib
import contextvars
from datetime import timedelta

import pytest
import redis.asyncio

from aiolock import (
    AsyncLocks,
    AsyncRedisLock,
    LockConflictError,
    LockLostError,
    LockNotHeldError,
    LockOutcomeUnknownError,
    LockTimeoutError,
    LockUnavailableError,
)
from aiolock._store.keys import is_reserved, keys_of
from aiolock.blocking import Locks

from ..support.waiting import cancel, until_waiting

HOUR = 3600
RECORD = "lock:job{lock:job}:aiolock:period"
skipping = pytest.mark.parametrize(
    "skip",
    [
        lambda locks, **more: locks.skip_if_busy("job", **more),
        lambda locks, **more: locks.once_per(HOUR, "job", **more),
    ],
    ids=["skip_if_busy", "once_per"],
)


async def test_a_method_queues_for_the_name_of_its_call(twin, locks, rival):
    class Shop:
        id = 4

        @locks.locked("{self.id}:{item}:{size}")
        @twin.function
        def sell(self, item, size="m"):
            return locks.current_hold().name

    async with (lock := AsyncRedisLock(rival, "lock:4:hat:m")):
        call = asyncio.create_task(twin.call(Shop().sell, item="hat"))
        await until_waiting(lock, 1)
        assert await twin.call(Shop().sell, "hat", "s") == "lock:4:hat:s"
    assert await call == "lock:4:hat:m"


@skipping
async def test_a_busy_name_skips_the_call_unless_it_has_a_wait_of_its_own(twin, locks, rival, skip):
    body = twin.function(lambda: "ran")
    async with (lock := AsyncRedisLock(rival, "lock:job")):
        assert await twin.call(skip(locks)(body)) is None  # the default is to wait for ever
        patient = asyncio.create_task(twin.call(skip(locks, wait=60)(body)))
        await until_waiting(lock, 1)
    assert await patient == "ran"


@skipping
async def test_it_never_re_enters(twin, locks, skip):
    inner = skip(locks)(twin.function(lambda: "ran"))
    assert await twin.call(locks.locked("job")(twin.function(lambda: inner()))) is None
    assert await twin.call(inner) == "ran"


@skipping
async def test_a_timeout_from_inside_is_not_taken_for_busy(twin, locks, skip):
    def body():
        error = LockTimeoutError("inside")
        error.name = "lock:job"
        raise error

    with pytest.raises(LockTimeoutError, match="inside"):
        await twin.call(skip(locks)(twin.function(body)))


async def test_the_current_hold_is_this_objects_innermost(twin, locks, connect, server):
    other, seen, contexts = twin.kind(connect(server.url)), [], []

    def look():
        seen.append(locks.current_hold().name)
        contexts.append(contextvars.copy_context())  # as a child task or a worker thread has

    inner = locks.skip_if_busy("inner")(twin.function(look))
    foreign = other.locked("foreign")(twin.function(look))

    async def in_a_task():
        await inner()
        await foreign()
        await asyncio.to_thread(look)
        contexts[0].run(look)

    def in_a_thread():
        inner()
        foreign()
        look()
        contexts[0].run(look)

    await twin.call(locks.locked("outer")(in_a_task if twin.kind is AsyncLocks else in_a_thread))
    assert seen == ["lock:inner"] + ["lock:outer"] * 3
    for context in contextvars.copy_context(), *contexts:
        with pytest.raises(LockNotHeldError):
            context.run(locks.current_hold)


def test_a_client_function_may_give_each_loop_its_own(server):
    clients = {}
    locks = AsyncLocks(lambda: clients[asyncio.get_running_loop()])

    @locks.once_per(HOUR, "{number}")
    async def job(number):
        return number

    async def main(number):
        async with redis.asyncio.from_url(f"{server.url}/{number}") as clients[asyncio.get_running_loop()]:
            return await job(7)

    assert [asyncio.run(main(db)) for db in (1, 2)] == [7, 7]


async def test_one_run_is_recorded_in_each_period(twin, locks, wall, server):
    job, start = locks.once_per(timedelta(hours=1), "job")(twin.function(lambda: "ran")), wall.now
    outcomes = []
    for wall.now in start + 600, start + HOUR - 0.001, start + HOUR, start + 1, start + 2.5 * HOUR:
        outcomes.append(await twin.call(job))
    assert outcomes == ["ran", None, "ran", None, "ran"]
    assert 1.5 * HOUR - 60 < server.admin.ttl(RECORD) <= 1.5 * HOUR


async def test_a_long_run_uses_up_only_the_period_in_which_it_began(twin, locks, wall):
    def body():
        wall.now += 5 * HOUR
        return "ran"

    job = locks.once_per(HOUR, "job")(twin.function(body))
    assert [await twin.call(job), await twin.call(job)] == ["ran", "ran"]


async def test_a_record_outlasts_a_change_of_the_period(twin, locks, wall):
    hourly, daily = (locks.once_per(hours * HOUR, "job")(twin.function(lambda: "ran")) for hours in (1, 24))
    assert [await twin.call(hourly), await twin.call(daily)] == ["ran", None]
    wall.now += 8 * HOUR
    assert await twin.call(daily) == "ran"


async def test_a_run_that_raises_or_has_lost_its_hold_is_not_recorded(twin, locks, server, no_holder_listener):
    for body, error in (lambda: 1 / 0, ZeroDivisionError), (lambda: server.admin.delete("lock:job"), LockLostError):
        with pytest.raises(error):
            await twin.call(locks.once_per(HOUR, "job")(twin.function(body)))
        assert not server.admin.exists(RECORD)


@pytest.mark.parametrize("lost", [False, pytest.param(True, marks=pytest.mark.full)])
async def test_an_interrupted_run_is_not_recorded(client, rival, server, lost):
    begun = asyncio.Event()

    @AsyncLocks(client).once_per(HOUR, "lock:job")
    async def job():
        begun.set()
        with contextlib.suppress(*[asyncio.CancelledError] * lost):
            await asyncio.Event().wait()

    call = asyncio.create_task(job())
    await begun.wait()
    if lost:
        await AsyncRedisLock(rival, "lock:job").force_release()
        with pytest.raises(LockLostError):
            await call
    else:
        await cancel(call)
    assert not server.admin.exists(RECORD)


@pytest.mark.parametrize(
    "name", ["é", "{tag}:job", *(pytest.param(each, marks=pytest.mark.full) for each in ("job", "job{job}", "odd}"))]
)
async def test_the_record_is_among_the_locks_own_keys(twin, connect, server, wall, name):
    locks = twin.kind(connect(server.url, decode_responses=True))
    job = locks.once_per(HOUR, "{name}")(twin.function(lambda name: "ran"))
    assert [await twin.call(job, name), await twin.call(job, name)] == ["ran", None]
    [record] = server.admin.keys("*period")
    assert record.encode() == keys_of(name.encode()).stem + b"period" and is_reserved(record)


async def test_a_damaged_record_is_a_conflict(twin, locks, server):
    server.admin.set(RECORD, "soon")
    with pytest.raises(LockConflictError, match="record of a period"):
        await twin.call(locks.once_per(HOUR, "job")(twin.function(lambda: pytest.fail("it ran"))))


async def test_an_unanswered_read_of_the_record_says_that_nothing_ran(twin, locks, monkeypatch):
    monkeypatch.setattr("aiolock._features.transaction.commit._is_clear", lambda _: False)
    with pytest.raises(LockUnavailableError, match="could not be read"):
        await twin.call(locks.once_per(HOUR, "job")(twin.function(lambda: pytest.fail("it ran"))))


async def test_run_in_thread_passes_keywords(client):
    async with AsyncRedisLock(client, "lock") as hold:
        assert await hold.run_in_thread(dict, [("a", 1)], function=2, self=3) == {"a": 1, "function": 2, "self": 3}


@skipping
async def test_it_never_re_enters_a_hold_whose_key_has_vanished(twin, locks, server, no_holder_listener, skip):
    ran = []
    inner = skip(locks)(twin.function(lambda: ran.append(True)))

    def outer():
        server.admin.delete("lock:job")
        return inner()

    with pytest.raises(LockLostError):
        await twin.call(locks.locked("job")(twin.function(outer)))
    assert not ran


@skipping
async def test_it_never_re_enters_a_bare_hold_of_its_task(client, skip):
    locks = AsyncLocks(client, reentry="task")

    @skip(locks)
    async def job():
        return "ran"

    hold = await locks("job").acquire()
    assert [await job(), *await asyncio.gather(job(), job())] == [None] * 3
    await hold.release()
    assert await job() == "ran"


async def test_a_default_min_hold_keeps_no_run_out(twin, connect, server, wall):
    locks = twin.kind(connect(server.url), min_hold=2 * HOUR)
    with pytest.raises(ZeroDivisionError):
        await twin.call(locks.once_per(HOUR, "job")(twin.function(lambda: 1 / 0)))
    job = locks.once_per(HOUR, "job")(twin.function(lambda: "ran"))
    assert [await twin.call(job), await twin.call(job)] == ["ran", None]
    wall.now += HOUR
    assert await twin.call(job) == "ran"


@pytest.mark.parametrize("trouble", ["refusal", pytest.param("outage", marks=pytest.mark.full)])
async def test_a_record_that_cannot_be_written_says_that_the_job_ran(twin, connect, server, monkeypatch, trouble):
    def body():
        if trouble == "refusal":
            server.admin.execute_command("ACL", "SETUSER", "app", "-set")
        else:
            monkeypatch.setattr("aiolock._features.transaction.LONG_REPLY_TIME", 0.1)
            server.kill()

    server.admin.execute_command("ACL", "SETUSER", "app", "on", ">secret", "~*", "&*", "+@all")
    locks = twin.kind(connect(server.url, username="app", password="secret"))
    with pytest.raises(LockOutcomeUnknownError, match="ran, but") as caught:
        await twin.call(locks.once_per(HOUR, "job")(twin.function(body)))
    assert caught.value.name == "job" and caught.value.owner and caught.value.__cause__


async def test_threads_and_tasks_share_the_record_on_a_patched_clock(client, sync_client, server, monkeypatch):
    locks = AsyncLocks(client)

    @locks.once_per(HOUR, "job")
    async def in_a_task():
        async with locks.current_hold().transaction() as own:
            own.incr("runs")

    in_a_thread = Locks(sync_client).once_per(HOUR, "job")(lambda: sync_client.incr("runs"))
    for period, calls in enumerate([(in_a_task, in_a_thread), (in_a_thread, in_a_task)], 1):
        monkeypatch.setattr("time.time", lambda now=period * HOUR: now)
        for call in calls:
            await (call() if call is in_a_task else asyncio.to_thread(call))
            assert int(server.admin.get("runs")) == period
