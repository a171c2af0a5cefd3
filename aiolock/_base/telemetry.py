"""OpenTelemetry metrics and spans. `telemetry` is false until the application has set a provider."""

import sys
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Protocol

from .hooks import here
from .modes import Access

if TYPE_CHECKING:
    from opentelemetry import trace

Labels = dict[str, str]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


@lru_cache
def labels_of(access: Access, group: str | None) -> Labels:
    """A measurement's attributes. Names and limits are unbounded, so they are left out."""
    return {"aiolock.mode": access.value} | ({} if group is None else {"aiolock.group": group})


class Span:
    """One wait. The tracer may get to it late, so it is given the times."""

    _span: "trace.Span | None" = None  # stays so if its start was dropped

    def start(self, tracer: "trace.Tracer", attributes: Labels, at: int) -> None:
        self._span = tracer.start_span("aiolock wait", attributes=attributes, start_time=at)

    def end(self, granted: bool, at: int) -> None:
        if self._span is not None:
            self._span.set_attribute("aiolock.granted", granted)
            self._span.end(at)


class _Level(Protocol):
    """An up-down counter."""

    def add(self, amount: int, attributes: Labels) -> None: ...


def _report(call: Callable[..., object], *arguments: object) -> None:
    if shelter := here.shelter:
        shelter.measurements.post(partial(call, *arguments))
    else:
        call(*arguments)


class Telemetry:
    """Records what happens to locks."""

    def __init__(self) -> None:
        from opentelemetry import metrics, trace

        # The API has no quick, public way to ask whether a provider has been set.
        self._metrics, self._trace = vars(sys.modules["opentelemetry.metrics._internal"]), vars(trace)
        self.meters: Callable[[], object] = partial(self._metrics.get, "_METER_PROVIDER", True)
        version = sys.modules[__name__.rsplit(".", 2)[0]].__version__
        # The environment may name a provider that can't be loaded. The API logs that, and one may yet be set in code.
        try:
            meter = metrics.get_meter("aiolock", version)
        except Exception:
            meter = metrics.get_meter("aiolock", version, self._metrics["_PROXY_METER_PROVIDER"])
        try:
            self._tracer = trace.get_tracer("aiolock", version)
        except Exception:
            self._tracer = trace.get_tracer("aiolock", version, trace.ProxyTracerProvider())
        self._owed: dict[tuple[object, ...], int] = {}
        self._waits = meter.create_histogram(
            "aiolock.wait.duration", "s", "Time from asking to a grant", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._holds = meter.create_histogram(
            "aiolock.hold.duration",
            "s",
            "Time from a grant to its release",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._waiting = meter.create_up_down_counter("aiolock.waiting", "{attempt}", "Acquires that are queued now")
        self._held = meter.create_up_down_counter("aiolock.held", "{hold}", "Grants that are held now")
        self._timeouts = meter.create_counter("aiolock.timeouts", "{attempt}", "Acquires that ended busy")
        self._refusals = meter.create_counter("aiolock.refusals", "{attempt}", "Acquires that max_waiters turned away")
        self._losses = meter.create_counter("aiolock.losses", "{hold}", "Grants lost before their release")
        self._failures = meter.create_counter("aiolock.renewal.failures", "{renewal}", "Renewals without an answer")

    def __bool__(self) -> bool:
        return bool(self.meters() or self._trace.get("_TRACER_PROVIDER", True))

    def queued(self, labels: Labels, name: str) -> Span:
        self._move(self._waiting, 1, labels)
        span = Span()
        _report(span.start, self._tracer, {"aiolock.name": name, **labels}, time.time_ns())
        return span

    def dequeued(self, labels: Labels, span: Span, granted: bool) -> None:
        self._move(self._waiting, -1, labels)
        _report(span.end, granted, time.time_ns())

    def entered(self, labels: Labels, waited: float) -> None:
        _report(self._waits.record, waited, labels)

    def holding(self, labels: Labels, change: int) -> None:
        self._move(self._held, change, labels)

    def released(self, labels: Labels, held: float) -> None:
        _report(self._holds.record, held, labels)

    def timed_out(self, labels: Labels, refused: bool) -> None:
        _report(self._timeouts.add, 1, labels)
        if refused:
            _report(self._refusals.add, 1, labels)

    def lost(self, labels: Labels) -> None:
        _report(self._losses.add, 1, labels)

    def renewal_failed(self, labels: Labels) -> None:
        _report(self._failures.add, 1, labels)

    def _move(self, level: _Level, change: int, labels: Labels) -> None:
        """A change that is dropped goes with the next, or the level would be wrong for good."""
        if shelter := here.shelter:
            key = shelter.measurements, level, *labels.values()
            change += self._owed.pop(key, 0)
            if not shelter.measurements.post(partial(level.add, change, labels)):
                self._owed[key] = change
        else:
            level.add(change, labels)


telemetry: Telemetry | None
try:
    telemetry = Telemetry()
except Exception:  # absent, broken, or too old for bucket advice
    telemetry = None

# Whether the application collects metrics. Each grant asks, and this runs no Python code.
meters = bool if telemetry is None else telemetry.meters
