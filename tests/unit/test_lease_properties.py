"""What holds for a lease after any history of answers."""

from math import inf
from typing import NamedTuple

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aiolock._base.options import Options
from aiolock._core.lease import Lease, Loss

START = 1000.0
FAST = 1.01  # the server's clock

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=HealthCheck)

durations = st.floats(0.01, 1) | st.floats(1, 30 * 86400)
terms = st.builds(Options, lease=durations, renew=st.booleans(), max_hold=st.just(float("inf")) | durations)
# Times are in leases, so that most histories live through a few renewals.
events = st.tuples(
    st.sampled_from([*["confirmed"] * 6, "failed", "failed", "renewing", "abandon", "end"]),
    st.floats(0, 0.7),  # since the event before
    st.floats(0, 1),  # how much of the lease's life ago the request was sent, so answers come in any order
    st.just(1.0) | st.floats(0.01, 3),  # the TTL that was wanted
)
histories = st.lists(events, min_size=3, max_size=10)


class Moment(NamedTuple):
    """A lease just after an event."""

    now: float
    deadline: float
    due: float
    lost: bool
    lost_before: bool  # at the same time, but ahead of the event
    kept_until: float  # by a fast server that ran each request as it was sent, and rounds against us
    promise: float


def live(options, history):
    lease, now = Lease(options, START), START
    kept_until = START + (min(options.lease, options.max_hold) - 0.001) / FAST
    for event, gap, age, wanted in [("none", 0, 0, 0), *history]:
        now += gap * options.lease
        lost_before = lease.loss(now) is not None
        if event == "confirmed":
            sent = now - age**3 * (now - START)
            ttl = lease.allowed_ttl(wanted * options.lease, sent)
            lease.confirmed(sent, ttl, now)
            kept_until = max(kept_until, sent + (ttl - 0.001) / FAST)
        elif event == "failed":
            lease.failed(OSError(), now)
        elif event == "end":
            lease.end(Loss.GONE)
        elif event == "renewing":
            lease.renewing(now)
        elif event != "none":
            getattr(lease, event)()
        lost = lease.loss(now) is not None
        yield Moment(now, lease.deadline, lease.due, lost, lost_before, kept_until, lease.promised_ttl(now))


@seeded
@given(terms, histories)
def test_the_holder_never_counts_on_more_than_a_fast_server_keeps(options, history):
    for moment in live(options, history):
        assert moment.deadline < moment.kept_until
        assert moment.lost or moment.now + moment.promise / FAST >= moment.deadline - 1e-6


@seeded
@given(terms, histories)
def test_the_deadline_never_falls_nor_passes_max_hold_nor_is_slept_through(options, history):
    earlier = START
    for moment in live(options, history):
        assert earlier <= moment.deadline <= START + options.max_hold
        assert moment.due <= moment.deadline
        earlier = moment.deadline


@seeded
@given(terms, histories)
def test_a_loss_is_final(options, history):
    seen, deadline = False, inf
    for moment in live(options, history):
        seen |= moment.lost_before
        if seen:
            assert (moment.lost, moment.promise, moment.deadline) == (True, 0, deadline)
        seen, deadline = moment.lost, moment.deadline
