"""The lease's arithmetic, by tables. Every grant here was asked for at time 100."""

from math import inf, nextafter

import pytest
from pytest import approx

from aiolock._base.options import Options
from aiolock._core.lease import Lease, Loss

TROUBLE = OSError("no route")


def granted(lease=30, **options):
    return Lease(Options(lease=lease, **options), 100)


@pytest.mark.parametrize(
    ("options", "deadline", "due"),
    [
        ({"lease": 30}, 129.679, 110),  # less 1% and 21 ms
        ({"lease": 0.3}, 100.281, 100.1),  # a short lease gives up a twentieth, not 20 ms
        ({"lease": 0.01}, 100.0084, 100 + 0.01 / 3),
        ({"renew": False}, 129.679, 129.679),
        ({"max_hold": 20}, 119.779, 110),
        ({"max_hold": 5}, 104.929, 104.929),
    ],
)
def test_a_new_lease(options, deadline, due):
    lease = granted(**options)
    assert (lease.deadline, lease.due, lease.remaining(100)) == approx((deadline, due, deadline - 100), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "event", "why"),
    [
        ({}, None, Loss.NO_ANSWER),
        ({}, "failed", Loss.RENEWAL_FAILED),
        ({}, "abandoned", Loss.ABANDONED),
        ({"renew": False}, None, Loss.RAN_OUT),
        ({"renew": False}, "failed", Loss.RAN_OUT),
        ({"max_hold": 5}, None, Loss.MAX_HOLD),
        ({"max_hold": 5}, "abandoned", Loss.ABANDONED),
        ({"max_hold": 30, "renew": False}, "failed", Loss.MAX_HOLD),
        ({"max_hold": 30.0005}, None, Loss.MAX_HOLD),  # nothing but rounding was left to renew
        ({"max_hold": 30.0015}, None, Loss.NO_ANSWER),
    ],
)
def test_it_is_lost_at_its_deadline_and_says_why(options, event, why):
    lease = granted(**options)
    if event == "failed":
        lease.failed(TROUBLE, 101)
    elif event == "abandoned":
        lease.abandon()
    assert lease.loss(nextafter(lease.deadline, 0)) is None
    assert lease.loss(lease.deadline) is why
    assert lease.remaining(lease.deadline + 1) == 0


@pytest.mark.parametrize(
    ("options", "sent", "ttl", "deadline", "due"),
    [
        ({}, 110, 30, 139.679, 120),
        ({}, 110, 100, 208.979, 120),  # a long extension doesn't delay the news of a loss
        ({}, 101, 5, 129.679, 110),
        ({}, 120, 15, 134.829, 125),
        ({}, 99, 30, 129.679, 109),  # a whole lease sets the next renewal, even where it adds no time
        ({"max_hold": 35}, 110, 30, 134.979, 120),
        ({"renew": False}, 110, 30, 139.679, 139.679),
    ],
)
def test_a_confirmation_counts_from_its_request(options, sent, ttl, deadline, due):
    lease = granted(**options)
    lease.confirmed(sent, ttl, now=125)
    assert (lease.deadline, lease.due) == approx((deadline, due), abs=1e-9)


def test_a_short_extension_that_adds_nothing_moves_no_renewal():
    lease = granted(max_hold=20)
    lease.confirmed(100, 20, now=101)
    assert lease.due == 110


@pytest.mark.parametrize(("seconds", "pause"), [(30, 0.25), (2, 0.1)])
def test_a_failed_renewal_is_retried_and_the_deadline_stands(seconds, pause):
    lease = granted(seconds)
    deadline = lease.deadline
    lease.renewing(110)
    assert lease.due == deadline
    lease.failed(TROUBLE, 101)
    assert (lease.due, lease.deadline) == (101 + pause, deadline)
    lease.confirmed(101, seconds, now=101.5)
    assert lease.loss(inf) is Loss.NO_ANSWER  # that trouble is over


def test_answers_at_the_deadline_change_nothing():
    lease = granted()
    deadline = lease.deadline
    lease.failed(TROUBLE, deadline)
    lease.confirmed(120, 30, now=deadline)
    assert (lease.deadline, lease.loss(deadline)) == (deadline, Loss.NO_ANSWER)


def test_the_first_verdict_stands():
    lease = granted()
    lease.end(Loss.GONE)
    lease.end(Loss.USELESS)
    assert (lease.loss(100), lease.loss(200), lease.remaining(100)) == (Loss.GONE, Loss.GONE, 0)


def test_an_abandoned_lease_is_not_due_for_renewal():
    lease = granted()
    lease.abandon()
    assert lease.due == lease.deadline


def test_max_hold_limits_what_is_asked_for():
    lease = granted(max_hold=50)
    assert [lease.allowed_ttl(30, now) for now in (100, 120, 130, 149.5, 150, 160)] == [30, 30, 20, 0.5, 0, 0]


def test_a_new_master_is_asked_for_the_time_left_and_the_drift():
    lease = granted()
    assert [lease.promised_ttl(now) for now in (119.679, 130)] == approx([10.1, 0])


def test_new_terms_count_from_their_start():
    lease = granted()
    lease.start_terms(Options(renew=False, max_hold=40), 105)
    assert (lease.allowed_ttl(60, 105), lease.due) == (40, lease.deadline)


def test_explanations_give_the_particulars():
    lease = granted(max_hold=50)
    lease.failed(TROUBLE, 101)
    assert lease.explain(Loss.MAX_HOLD) == "it reached max_hold (50 s)"
    assert lease.explain(Loss.RENEWAL_FAILED) == "it could not be renewed in time (no route)"


@pytest.mark.parametrize(("now", "pause"), [(101.2, 0.25), (103, 1), (110, 2), (125.679, 1), (129, 0.25)])
def test_retries_slow_down_as_trouble_lasts_and_speed_up_near_the_deadline(now, pause):
    lease = granted()
    lease.failed(TROUBLE, 101)
    lease.failed(TROUBLE, now)
    assert lease.due == approx(now + pause, abs=1e-9)


def test_only_a_routine_renewal_may_come_early():
    routine, under_way, failing = granted(60), granted(), granted()
    under_way.renewing(110)
    failing.failed(TROUBLE, 101)
    leases = routine, under_way, failing, granted(renew=False), granted(max_hold=5)
    assert [lease.leeway for lease in leases] == [2, 0, 0, 0, 0]


def test_a_renewal_is_the_usual_one_unless_max_hold_or_trouble_is_in_the_way():
    lease = granted(max_hold=50)
    assert [lease.renewing(now) for now in (110, 120, 120.5)] == [30, 30, None]
    lease.failed(TROUBLE, 101)
    assert lease.renewing(110) is None


def test_an_abandoned_lease_is_due_again_once_it_is_resumed():
    lease = granted()
    lease.abandon()
    lease.resume()
    assert lease.due == 110


def test_a_lingering_name_outlasts_its_holder_on_a_fast_server_that_rounds_down():
    assert [Lease.ttl_covering(seconds) for seconds in (10, 0.5, 0, -5)] == approx([10.101, 0.506, 0.001, 0.001])


def test_every_loss_is_news_unless_it_follows_another_or_may_be_a_release():
    assert {loss for loss in Loss if not loss.is_news} == {Loss.USELESS, Loss.UNCLAIMED}


def test_it_is_safe_until_the_deadline_or_a_verdict():
    lease = granted()
    assert lease.safe_until == lease.deadline
    lease.confirmed(110, 30, 110)
    assert lease.safe_until == lease.deadline > 139
    lease.end(Loss.GONE)
    lease.confirmed(120, 30, 120)
    assert lease.safe_until < 0
