"""The application's log handlers and exporters never run where blocking holds are renewed."""

import pytest

import aiolock

from ..support.grid import sample
from ..support.topologies import ClusterGroup, Replicated, SentinelGroup
from .programs import play

GEVENT = "import gevent.monkey; gevent.monkey.patch_all()"
with_gevent_too = pytest.mark.parametrize("first", ["", GEVENT], ids=["threads", "gevent"])
full_with_gevent = pytest.mark.parametrize("first", sample(["", GEVENT], ""), ids=["threads", "gevent"])

SDK = """
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

reader, processor, tracers = InMemoryMetricReader(), SpanProcessor(), TracerProvider()
tracers.add_span_processor(processor)
metrics.set_meter_provider(MeterProvider([reader]))
trace.set_tracer_provider(tracers)

def scope():
    return reader.get_metrics_data().resource_metrics[0].scope_metrics[0]

def point(name):
    return next(each for each in scope().metrics if each.name == name).data.data_points[0]

def queue_in_vain():
    lock = RedisLock(client, "taken")
    client.set("taken", "somebody", px=60_000)
    assert lock.locked()  # connects, which could use up the wait
    lock.try_acquire(wait=0.3)
"""


@full_with_gevent
def test_a_hold_is_renewed_while_every_hook_is_stuck(server, first):
    source = """
free, stuck = threading.Event(), []
def stick(*_, **__):
    stuck.append(1)
    free.wait()
    return True

on_log(stick)
processor.on_start = stick
with RedisLock(client, "bystander", lease=1) as hold:
    lose("a")
    queue_in_vain()
    until(lambda: len(stuck) == 2)
    assert not hold.wait_lost(1.2)
free.set()
"""
    play(server, SDK + source, first)


@with_gevent_too
def test_a_calls_warning_is_logged_whole_and_in_its_context_but_not_on_the_engine(server, first):
    source = """
        import aiolock._base.hooks
        aiolock._base.hooks.PATIENCE = 30  # for a busy machine
        request, loops, make = contextvars.ContextVar("request"), set(), logging.getLogRecordFactory()
        def note(*_):
            loops.add(asyncio._get_running_loop())
            return True
        def factory(name, *rest):
            name == "aiolock" and note()
            return make(name, *rest)

        logging.setLogRecordFactory(factory)
        logging.getLogger("asyncio").setLevel(logging.DEBUG)
        logging.getLogger("asyncio").addFilter(note)
        logging.getLogger("aiolock").addFilter(note)
        on_log(lambda r: print(time.sleep(0.01) or request.get(), r.levelname, r.args[0], r.name, r.module != "log"))
        for name in "ab":
            request.set(name.upper())
            lose(name)
            print("returned")
        assert loops == {None}
    """
    assert play(server, source, first) == [
        "A WARNING a aiolock True",
        "returned",
        "B WARNING b aiolock True",
        "returned",
    ]


def test_a_handler_may_take_a_lock_or_raise_and_asyncios_errors_reach_it_too(server):
    source = """
        from aiolock.blocking._engine import running_engine
        seen = []
        def emit(record):
            with RedisLock(client, "log"):
                seen.append(record.name)
            raise [SystemExit, ValueError][len(seen) % 2]

        on_log(emit, "")
        lose("a"), lose("b")
        running_engine().loop.call_soon_threadsafe(lambda: 1 / 0)
        until(lambda: seen == ["aiolock", "aiolock", "asyncio"])
    """
    play(server, source)


@with_gevent_too
def test_a_backlog_is_bounded_and_is_flushed_in_order_at_exit_by_the_parent_alone(server, first):
    source = """
        import aiolock._base.hooks
        aiolock._base.hooks.BACKLOG = 3
        free, parent = threading.Event(), os.getpid()
        def emit(record):
            if os.getpid() == parent:
                free.wait()
                time.sleep(0.1)
            if os.getpid() == parent or record.args[0] != "a":  # under gevent, the child finishes that one too
                print("parent" if os.getpid() == parent else "child", record.args[0], record.created < freed)

        freed = float("inf")
        on_log(emit)
        for name in "abcde":
            lose(name)
        if not os.fork():
            free.set()
            lose("z")
            sys.exit()
        assert os.wait()[1] == 0
        freed = time.time()
        free.set()
    """
    expected = ["child z True", "parent a True", "parent b True", "parent c True", "parent 2 False"]
    assert play(server, source, first) == expected


def test_under_gevent_a_handler_runs_among_the_applications_greenlets(server):
    source = """
        threads = []
        on_log(lambda record: (time.sleep(0.001), threads.append(threading.get_native_id())))
        def work(number):
            for _ in range(10):
                with RedisLock(client, f"job:{number}", warn_after=0.001):
                    time.sleep(0.005)
                logging.getLogger("aiolock").warning("the application's")
        gevent.get_hub().threadpool.apply(RedisLock(client, "job").locked)  # the first call, from another thread
        gevent.joinall([gevent.spawn(work, number) for number in range(10)], raise_error=True)
        until(lambda: len(threads) == 200)
        assert set(threads) == {threading.get_native_id()}
    """
    play(server, source, GEVENT)


def test_late_telemetry_keeps_its_parent_its_times_and_its_levels(server):
    source = """
import aiolock._base.hooks
aiolock._base.hooks.BACKLOG = 8
free, spans, missed = threading.Event(), [], []
on_log(missed.append)
with trace.get_tracer("application").start_as_current_span("request") as request:
    processor.on_start, processor.on_end = lambda *_, **__: free.wait(), spans.append
    queue_in_vain()
    holds = [RedisLock(client, f"job:{number}").acquire() for number in range(5)]
    freed = time.time_ns()
    free.set()
    until(lambda: missed)
[span] = [each for each in spans if each.name == "aiolock wait"]
assert span.parent == request.get_span_context()
assert span.start_time < span.end_time < freed
holds[0].release()
until(lambda: point("aiolock.held").value == 4)
print(scope().scope.version, span.instrumentation_scope.version)
"""
    assert play(server, SDK + source) == [f"{aiolock.__version__} {aiolock.__version__}"]


def test_without_an_sdk_nothing_is_measured_and_no_thread_starts_for_it(server):
    source = """
        from aiolock._base.telemetry import telemetry
        with RedisLock(client, "a"):
            pass
        assert telemetry is not None and not telemetry
        assert not {"aiolock log", "aiolock telemetry"} & {thread.name for thread in threading.enumerate()}
    """
    play(server, source)


def test_a_provider_that_is_not_installed_stops_neither_the_import_nor_a_later_provider(server):
    source = """
with RedisLock(client, "a"):
    pass
until(lambda: reader.get_metrics_data() and point("aiolock.wait.duration").count == 1)
"""
    play(server, SDK + source, OTEL_PYTHON_METER_PROVIDER="absent", OTEL_PYTHON_TRACER_PROVIDER="absent")


@pytest.mark.parametrize("group", sample([SentinelGroup, ClusterGroup, Replicated], Replicated))
def test_a_tracer_of_the_asyncio_client_is_not_called_on_the_engine(group):
    source = """
        import functools, aiolock.blocking
        def trace(kind, usual):
            kind.execute_command = functools.wraps(usual)(lambda *a, **k: print(a[1]) or usual(*a, **k))
        for kind in redis.asyncio.Redis, redis.asyncio.RedisCluster:
            trace(kind, kind.execute_command)

        address = client.get_connection_kwargs()["host"], client.get_connection_kwargs()["port"]
        if (mode := os.environ["MODE"]) == "SentinelGroup":
            client = redis.Sentinel([address]).master_for(os.environ["SERVICE"])
        elif mode == "ClusterGroup":
            client = redis.RedisCluster(*address)
        with RedisLock(client, "job"):
            print(*(each.name for each in aiolock.blocking.scan(client)))
    """
    with group() as servers:
        first = (getattr(servers, "sentinels", None) or getattr(servers, "masters", None) or [servers.master])[0]
        assert play(first, source, MODE=group.__name__, SERVICE=SentinelGroup.SERVICE) == ["job"]
