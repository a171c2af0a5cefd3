"""lead."""

import asyncio
import contextlib

import anyio
import pytest

from aiolock import AsyncLocks, AsyncRedisLock, LockConflictError, LockUnavailableError
from aiolock._jobs.campaign import Campaign
from aiolock.blocking import Locks

from ..support.waiting import cancel, until, until_waiting


async def test_it_queues_whatever_the_options_say_and_ends_as_the_function_does(twin, connect, server, rival):
    locks = twin.kind(connect(server.url), wait=0, max_waiters=0)
    async with (lock := AsyncRedisLock(rival, "boss")):
        leading = asyncio.create_task(twin.call(locks.lead, "boss", twin.function(lambda hold: hold.name), wait=0))
        await until_waiting(lock, 1)
    assert await leading == "boss"

    def fail(hold):
        raise LockUnavailableError("of some other lock")

    with pytest.raises(LockUnavailableError, match="some other"):
        await twin.call(locks.lead, "boss", twin.function(fail))
    assert await lock.info() is None


async def test_a_conflict_or_the_other_twins_function_ends_it(twin, locks, server):
    server.admin.rpush("lock:list", 1)
    with pytest.raises(LockConflictError):
        await twin.call(locks.lead, "list", twin.function(lambda hold: None))
    with pytest.raises(TypeError, match="await"):
        await twin.call(locks.lead, "boss", lambda hold: None if twin.kind is AsyncLocks else asyncio.sleep(0))


@pytest.mark.parametrize("error", [None, KeyError("mine")])
async def test_it_stands_again_after_a_loss_however_the_function_ended(
    twin, locks, server, caplog, no_holder_listener, error
):
    terms = []

    def work(hold):
        terms.append(hold)
        if len(terms) == 1:
            server.admin.delete(hold.name)
            if error:
                raise error
        return len(terms)

    assert await twin.call(locks.lead, "boss", twin.function(work)) == 2
    [record] = [each for each in caplog.records if "deposed" in each.getMessage()]
    assert error is None or record.exc_info[1] is error


@pytest.mark.full
async def test_it_outlasts_an_outage_and_warns_once(twin, locks, server, warnings_logged, monkeypatch):
    monkeypatch.setattr("aiolock._jobs.campaign.WARN_AFTER", 0.01)
    monkeypatch.setattr("aiolock._core.wait.LONG_REPLY_TIME", 0.1)
    server.kill()
    leading = asyncio.create_task(twin.call(locks.lead, "boss", twin.function(lambda hold: "led")))
    try:
        await until(warnings_logged)
    finally:
        server.start()
    assert await leading == "led"
    assert sum("can't stand" in each for each in warnings_logged()) == 1


def start_leading(client, work, terms):
    """A term is added to `terms` once `work` is idle."""

    async def idle(hold):
        terms.append(hold)
        await asyncio.Event().wait()

    return asyncio.create_task(AsyncLocks(client).lead("boss", lambda hold: work(lambda: idle(hold))))


async def swallow(idle):
    with contextlib.suppress(asyncio.CancelledError):
        await idle()


async def fail_in_cleanup(idle):
    try:
        await idle()
    finally:
        raise KeyError("cleanup")


async def in_a_group(idle):
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(fail_in_cleanup(idle))


async def after_a_failed_group(idle):
    """Before Python 3.13, this leaves the task's count of cancellations raised."""

    async def fail():
        raise KeyError("child")

    with contextlib.suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fail())
    await idle()


@pytest.mark.parametrize(
    "work",
    [
        swallow,
        *(pytest.param(each, marks=pytest.mark.full) for each in (fail_in_cleanup, in_a_group, after_a_failed_group)),
    ],
)
async def test_a_loss_never_ends_it_and_a_cancellation_always_does(client, rival, work):
    terms, lock = [], AsyncRedisLock(rival, "boss")
    leading = start_leading(client, work, terms)
    await until(lambda: terms)
    await lock.force_release()
    await until(lambda: len(terms) == 2 or leading.done())
    assert [hold.lost for hold in terms] == [True, False]
    await cancel(leading)
    assert await lock.info() is None


async def test_a_swallowed_cancellation_ends_it_although_the_hold_is_lost(client, server, no_holder_listener):
    terms = []
    leading = start_leading(client, swallow, terms)
    await until(lambda: terms)
    server.admin.delete("boss")
    await cancel(leading)
    assert [hold.lost for hold in terms] == [True]


async def test_an_anyio_scope_cancels_the_leader_once_and_waits_for_it(client, server):
    tidied = []

    async def work(hold):
        scope.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            tidied.append(await client.exists("boss"))

    with anyio.CancelScope() as scope:
        await AsyncLocks(client).lead("boss", work)
    assert scope.cancelled_caught and tidied == [1] and not server.admin.exists("boss")


@pytest.mark.full
async def test_a_function_that_misses_its_interruption_gets_another(client, rival, monkeypatch):
    async def work(idle):
        await swallow(idle)
        await asyncio.Event().wait()

    monkeypatch.setattr("aiolock._jobs.terms.GRACE", 0.01)
    terms = []
    leading = start_leading(client, work, terms)
    await until(lambda: terms)
    await AsyncRedisLock(rival, "boss").force_release()
    await until(lambda: len(terms) == 2)
    await cancel(leading)


@pytest.mark.full
async def test_without_cancel_on_loss_a_deposed_function_runs_on(client, rival, monkeypatch):
    async def work(hold):
        if not ends:
            await AsyncRedisLock(rival, "boss").force_release()
            await hold.wait_lost()
            await asyncio.sleep(0.05)
        ends.append(hold.lost)

    monkeypatch.setattr("aiolock._jobs.terms.GRACE", 0.001)
    ends = []
    async with asyncio.timeout(10):
        await AsyncLocks(client, cancel_on_loss=False).lead("boss", work)
    assert ends == [True, False]


@pytest.mark.parametrize("queued", [False, True], ids=["leading", "queued"])
async def test_one_terms_loss_does_not_cancel_the_next(client, server, monkeypatch, no_holder_listener, queued):
    async def work(hold):
        terms.append(hold)
        if len(terms) == 1:
            server.admin.delete("boss")
            if queued:
                server.admin.set("boss", "a rival's", px=100)
        else:
            await asyncio.sleep(0.05)
        return len(terms)

    monkeypatch.setattr("aiolock._jobs.terms.GRACE", 0.02)
    terms = []
    [outcome] = await asyncio.gather(AsyncLocks(client).lead("boss", work), return_exceptions=True)
    assert outcome == 2


async def test_terms_that_are_lost_at_once_are_ever_further_apart(twin, locks, server, monkeypatch, no_holder_listener):
    def work(hold):
        if len(pauses) < 4:
            server.admin.delete(hold.name)

    def pause_after(*arguments):
        pauses.append(pause := decide(*arguments))
        return pause and 0

    pauses, decide = [], Campaign.pause_after
    monkeypatch.setattr(Campaign, "pause_after", pause_after)
    monkeypatch.setattr("aiolock._jobs.campaign._jitter", max)
    monkeypatch.setattr("aiolock._jobs.campaign.BRIEF_TERM", 60)
    await twin.call(locks.lead, "boss", twin.function(work))
    assert pauses == [0, 0.1, 0.2, 0.4, None]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("tidy", [lambda hold: None, lambda hold: hold.extend()], ids=["alone", "displaced"])
def test_a_deposed_thread_is_ended_by_a_signals_exception(sync_client, server, no_holder_listener, stop, tidy):
    def work(hold):
        terms.append(hold)
        if len(terms) == 1:
            server.admin.delete("boss")
            try:
                raise stop
            finally:
                tidy(hold)

    terms = []
    with pytest.raises(stop):
        Locks(sync_client).lead("boss", work)


def test_a_thread_may_lead_while_it_handles_such_an_exception(sync_client, server, no_holder_listener):
    terms = iter([lambda: server.admin.delete("boss"), lambda: "second"])
    try:
        raise SystemExit
    except SystemExit:
        assert Locks(sync_client).lead("boss", lambda hold: (next(terms)(), hold.extend())[0]) == "second"
