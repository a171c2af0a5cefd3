"""Metrics, spans and logging. OpenTelemetry's providers are global and set once, so the SDK runs in a subprocess."""

import asyncio
import contextlib
import logging
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider, UpDownCounter
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from redis.asyncio import Redis

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    AsyncRedlock,
    LockLostError,
    LockTimeoutError,
)

from ..support.grid import sample
from ..support.processes import python
from ..support.proxy import Proxy
from ..support.servers import HOST
from ..support.waiting import cancel, until, until_waiting, use

NAME = "order:4711"
WAITS, HOLDS = "aiolock.wait.duration", "aiolock.hold.duration"
TIMEOUTS, LOSSES, FAILED_RENEWALS = "aiolock.timeouts", "aiolock.losses", "aiolock.renewal.failures"
WAITING, HELD, REFUSALS = "aiolock.waiting", "aiolock.held", "aiolock.refusals"
PAUSE = 0.2

sdk = SimpleNamespace()  # filled in the subprocess


def start_sdk():
    """Runs after aiolock is imported, as an application's set-up does."""
    warnings.simplefilter("error")
    logging.getLogger("aiolock").addHandler(logging.NullHandler())
    sdk.reader = InMemoryMetricReader(dict.fromkeys((Counter, Histogram, UpDownCounter), AggregationTemporality.DELTA))
    metrics.set_meter_provider(MeterProvider([sdk.reader]))
    sdk.exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(sdk.exporter))
    trace.set_tracer_provider(provider)


def observe(scenario, port, *arguments):
    async def play():
        async with asyncio.timeout(60), Redis(host=HOST, port=port) as client:
            await scenario(client, *arguments)

    try:
        asyncio.run(play())
    finally:
        data, spans = sdk.reader.get_metrics_data(), sdk.exporter.get_finished_spans()
        sdk.exporter.clear()
        data = vars(sdk).pop("snapshot", data)
    seen = SimpleNamespace(counts={}, seconds={}, attributes={}, now={WAITING: {}, HELD: {}})
    for scope in data.resource_metrics[0].scope_metrics if data else ():
        for metric in scope.metrics:
            points = metric.data.data_points
            if metric.name in (WAITING, HELD):
                seen.now[metric.name] = {tuple(each.attributes.values()): each.value for each in points if each.value}
                continue
            seen.attributes[metric.name] = [dict(point.attributes) for point in points]
            if metric.unit == "s":
                seen.counts[metric.name] = sum(point.count for point in points)
                seen.seconds[metric.name] = sum(point.sum for point in points)
            else:
                seen.counts[metric.name] = sum(point.value for point in points)
    names = {span.context.span_id: span.name for span in spans}
    seen.spans = [
        (span.name, span.parent and names[span.parent.span_id], dict(span.attributes))
        for span in spans
        if span.instrumentation_scope.name == "aiolock"
    ]
    return seen


@pytest.fixture(scope="module")
def subprocess_with_sdk():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_sdk) as pool:
        yield pool


@pytest.fixture
def observed(subprocess_with_sdk, server):
    """observed(scenario) plays it in the subprocess, and returns what the SDK got meanwhile."""
    return lambda scenario, *arguments: subprocess_with_sdk.submit(observe, scenario, server.port, *arguments).result()


def in_span(name):
    return trace.get_tracer("application").start_as_current_span(name)


def wait_span(granted):
    return "aiolock wait", "request", {"aiolock.name": NAME, "aiolock.mode": "mutex", "aiolock.granted": granted}


async def uncontended(client):
    with in_span("request"):
        async with AsyncRedisLock(client, NAME) as hold:
            await hold.extend()
            await asyncio.sleep(PAUSE)


def test_an_uncontended_hold_is_timed_and_has_no_span(observed):
    seen = observed(uncontended)
    assert seen.counts == {WAITS: 1, HOLDS: 1}
    assert PAUSE <= seen.seconds[HOLDS] < 60
    assert seen.spans == []


async def contended(client, ending):
    lock = AsyncRedisLock(client, NAME)
    async with lock:
        with in_span("request"):
            waiter = asyncio.create_task(use(lock))
        await until_waiting(lock, 1)
        await asyncio.sleep(PAUSE)
        if ending == "cancelled":
            await cancel(waiter)
    await asyncio.wait([waiter])


def test_a_contended_wait_is_timed_and_is_a_child_of_the_callers_span(observed):
    seen = observed(contended, "granted")
    assert seen.counts == {WAITS: 2, HOLDS: 2}
    assert PAUSE <= seen.seconds[WAITS] < 60
    assert seen.spans == [wait_span(granted=True)]


def test_a_cancelled_wait_ends_its_span_and_is_no_timeout(observed):
    seen = observed(contended, "cancelled")
    assert seen.counts == {WAITS: 1, HOLDS: 1}
    assert seen.spans == [wait_span(granted=False)]


async def busy(client):
    lock = AsyncRedisLock(client, NAME)
    await lock.acquire()
    with in_span("request"):
        assert await lock.try_acquire() is None
        with pytest.raises(LockTimeoutError):
            await lock.acquire(wait=PAUSE)
    await lock.release()


def test_each_busy_answer_is_a_timeout_and_only_one_that_queued_has_a_span(observed):
    seen = observed(busy)
    assert seen.counts == {WAITS: 1, HOLDS: 1, TIMEOUTS: 2}
    assert seen.spans == [wait_span(granted=False)]


async def nested(client):
    async with AsyncRedisLock(client, NAME), AsyncRedisLock(client, NAME):
        pass


async def two_names(client):
    await use(AsyncRedisMultiLock(client, [NAME, "other"]))


def test_waits_count_acquires_and_holds_count_names(observed):
    assert observed(nested).counts == {WAITS: 2, HOLDS: 1}
    assert observed(two_names).counts == {WAITS: 1, HOLDS: 2}


async def lost(client, noticed_by):
    options = {"renewal": {"lease": 1}, "release": {}, "deadline": {"lease": 0.5, "renew": False}}[noticed_by]
    with pytest.raises(LockLostError):
        async with AsyncRedisLock(client, NAME, **options):
            if noticed_by != "deadline":
                await client.delete(NAME)
            if noticed_by != "release":
                await asyncio.Event().wait()


@pytest.mark.parametrize("noticed_by", ["renewal", "release", "deadline"])
def test_a_loss_counts_once_and_is_no_failed_renewal(observed, noticed_by):
    assert observed(lost, noticed_by).counts == {WAITS: 1, HOLDS: 1, LOSSES: 1}


async def cut_off(client, fault, lease):
    with Proxy(client.connection_pool.connection_kwargs["port"]) as proxy, pytest.raises(LockLostError):
        async with proxy.client() as flaky, AsyncRedisLock(flaky, NAME, lease=lease):
            if fault == "silent":
                proxy.silent = True
            elif fault == "refusing connections":
                proxy.refusing = True
                proxy.cut()
            else:
                await client.execute_command("ACL", "SETUSER", "default", "-@scripting")
            await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("fault", "lease"),
    sample(
        [("refusing connections", 1), ("refusing scripts", 1), ("silent", 1), ("silent", 3)],
        ("refusing connections", 1),
    ),
)
def test_failed_renewals_are_counted(observed, fault, lease):
    counts = observed(cut_off, fault, lease).counts
    assert counts.pop(FAILED_RENEWALS, 0) >= 1
    assert counts == {WAITS: 1, HOLDS: 1, LOSSES: 1}


async def every_kind(client):
    both = AsyncRedisReadWriteLock(client, NAME)
    semaphore = AsyncRedisSemaphore(client, NAME, 1)
    for lock in (both.read, both.write, semaphore, AsyncRedisMultiLock(client, [NAME]), AsyncRedlock([client], NAME)):
        await use(lock)
    with contextlib.suppress(LockLostError):
        async with semaphore:
            await semaphore.try_acquire()
            await semaphore.force_release()


def test_the_mode_is_a_metrics_only_attribute(observed):
    attributes = observed(every_kind).attributes
    modes = [{"aiolock.mode": mode} for mode in ("mutex", "read", "semaphore", "write")]
    assert sorted(attributes[WAITS], key=str) == sorted(attributes[HOLDS], key=str) == modes
    assert attributes[TIMEOUTS] == attributes[LOSSES] == [{"aiolock.mode": "semaphore"}]
    assert observed(cut_off, "refusing scripts", 1).attributes[FAILED_RENEWALS] == [{"aiolock.mode": "mutex"}]


EVERY_PATH = """
import asyncio, os
from redis.asyncio import Redis
from aiolock import AsyncRedisLock, LockLostError

async def main():
    async with Redis.from_url(os.environ["REDIS_URL"]) as client:
        lock = AsyncRedisLock(client, "name", lease=1)
        async with lock:
            pass
        hold = await lock.acquire()
        print(await lock.try_acquire(wait=0.05))
        await client.execute_command("ACL", "SETUSER", "default", "-@scripting")
        await hold.wait_lost()
        try:
            await hold.release()
        except LockLostError as error:
            print(error)

asyncio.run(main())
"""
UNIMPORTABLE = "import sys; sys.modules['opentelemetry'] = None"
# Before 1.30 the API takes no advice on buckets. Another package may have installed such a version.
OLD_API = """
from opentelemetry.metrics import _internal
create = _internal._ProxyMeter.create_histogram
_internal._ProxyMeter.create_histogram = lambda self, name, unit="", description="": create(self, name)
"""


@pytest.mark.parametrize("prelude", [UNIMPORTABLE, "", OLD_API], ids=["no api", "no sdk", "old api"])
def test_the_lock_works_whatever_is_installed(server, prelude):
    with python("-c", prelude + EVERY_PATH, REDIS_URL=server.url) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert output.startswith("None\nlock 'name' was lost: it could not be renewed")
    assert "Traceback" not in errors


async def test_nothing_is_logged_while_all_is_well(client, rival, caplog):
    caplog.set_level(logging.DEBUG, "aiolock")
    lock, other = AsyncRedisLock(client, NAME, lease=1), AsyncRedisLock(rival, NAME)
    async with lock, lock as hold:
        assert await other.try_acquire(wait=0.05) is None
        quitter, waiter = (asyncio.create_task(use(other)) for _ in range(2))
        await until_waiting(lock, 2)
        await cancel(quitter)
        await asyncio.sleep(1.1)  # it takes renewals to get past this
        async with hold.transaction() as tx:
            tx.incr("count")
    await waiter
    assert [record for record in caplog.records if record.name.startswith("aiolock")] == []


async def test_a_run_of_failed_renewals_is_one_info_and_the_loss_a_warning(server, client, caplog):
    caplog.set_level(logging.DEBUG, "aiolock")
    hold = await AsyncRedisLock(client, NAME, lease=2).acquire()
    server.admin.execute_command("ACL", "SETUSER", "default", "-@scripting")
    await until(lambda: any("was lost" in message for message in caplog.messages))
    logged = [(level, message.split(": ")[0]) for name, level, message in caplog.record_tuples if name == "aiolock"]
    assert logged == [
        (logging.INFO, "renewal failed and will be retried"),
        (logging.WARNING, f"lock {NAME!r} was lost"),
    ]
    assert hold.lost


async def under_load(client, collect):
    lock = AsyncRedisLock(client, NAME, max_waiters=2, group="checkout")
    await use(lock)
    await (await lock.adopt(await (await lock.acquire()).detach())).release()
    hold = await lock.acquire()
    await lock.force_release()
    with pytest.raises(LockLostError):
        await hold.release()
    await lock.acquire()
    waiters = [asyncio.create_task(use(lock)) for _ in range(2)]
    await until_waiting(lock, 2)
    with pytest.raises(LockTimeoutError):
        await lock.acquire()
    if collect == "during":
        sdk.snapshot = sdk.reader.get_metrics_data()
    await cancel(*waiters)


@pytest.mark.parametrize(("collect", "waiting"), [("during", {("mutex", "checkout"): 2}), ("after", {})])
def test_those_now_waiting_and_held_and_those_refused_are_counted_by_group(observed, collect, waiting):
    seen = observed(under_load, collect)
    assert seen.now == {WAITING: waiting, HELD: {("mutex", "checkout"): 1}}
    assert seen.counts[REFUSALS] == seen.counts[TIMEOUTS] == 1
    assert seen.attributes[WAITS] == [{"aiolock.mode": "mutex", "aiolock.group": "checkout"}]
