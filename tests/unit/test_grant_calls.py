"""What a grant asks of its claim, its watchdog and its users, all of which are stand-ins here."""

import asyncio
from math import inf
from unittest.mock import ANY, Mock, call

import pytest
from pytest import approx

from aiolock import LockOutcomeUnknownError, LockUnavailableError
from aiolock._base import clock
from aiolock._base.modes import MUTEX
from aiolock._base.options import Options
from aiolock._core.claim import GONE, Confirmed
from aiolock._core.cleanup import REPLY_TIME
from aiolock._core.grant import LISTEN_AFTER, Grant, Use
from aiolock._core.lease import Lease, Loss, Upkeep

from ..verification.simulator import simulated
from ..verification.simulator.harness.world import replacing_clock

USEFUL = Use(failed=False, spoilt=False, at_work=False)
AT_WORK = USEFUL._replace(at_work=True)


def granted(users=1, **options):
    """A grant that was asked for just now, its claim and its watchdog."""
    claim, watchdog, sent = Mock(mode=MUTEX), Mock(newcomers={}, admits_at=inf), clock.now()
    claim.name = "job"
    claim.renew.side_effect = lambda *_: asyncio.Future()
    watchdog.expect.side_effect = lambda grant, when, early=0: setattr(grant, "appointment", when)
    grant = Grant(watchdog, claim, Lease(Options(**options), sent), 7, sent)
    grant.users += [Mock(return_value=USEFUL) for _ in range(users)]
    return grant, claim, watchdog


def answer_batch(claim, sent):
    ttl, _, renewer = claim.renew_with_others.call_args.args
    renewer.renewed_with_others(ttl, sent)


@pytest.mark.parametrize("end", ["released", "lost"])
@simulated
async def test_the_gauge_rises_with_the_grant_and_falls_once(monkeypatch, end):
    monkeypatch.setattr("aiolock._core.grant.telemetry", telemetry := Mock())
    monkeypatch.setattr("aiolock._core.grant.meters", lambda: True)
    grant, claim, _ = granted(group="jobs")
    grant.plan()
    if end == "lost":
        grant.lose(Loss.GONE)
    grant.leave(grant.users[0], clock.now())
    labels = {"aiolock.mode": "mutex", "aiolock.group": "jobs"}
    assert telemetry.holding.mock_calls == [call(labels, 1), call(labels, -1)]
    assert claim.mock_calls[-2:] == [call.unwatch(), call.release(ANY)]


@pytest.mark.parametrize("end", ["released", "lost"])
@simulated
async def test_nothing_is_counted_without_a_provider(monkeypatch, end):
    monkeypatch.setattr("aiolock._core.grant.telemetry", telemetry := Mock())
    monkeypatch.setattr("aiolock._core.grant.meters", lambda: None)
    grant, _, _ = granted()
    grant.plan()
    if end == "lost":
        grant.lose(Loss.GONE)
    grant.leave(grant.users[0], clock.now())
    assert telemetry.mock_calls == []


@simulated
async def test_a_grant_that_is_stopped_is_forgotten_but_not_released():
    grant, claim, watchdog = granted()
    grant.plan()
    grant.stop()
    assert grant.users == []
    claim.release.assert_not_called()
    watchdog.forget.assert_called_once_with(grant)


@simulated
async def test_a_grant_that_leaves_before_its_first_visit_is_only_released():
    grant, claim, watchdog = granted()
    grant.leave(grant.users[0], now := clock.now())
    assert (grant.users, watchdog.newcomers) == ([], {})
    assert claim.mock_calls == [call.release(now + REPLY_TIME)]


@simulated
async def test_it_can_leave_a_watchdog_that_has_stopped():
    grant, claim, watchdog = granted()
    watchdog.newcomers.clear()
    assert grant.leave(grant.users[0], clock.now()) is claim.release.return_value


@simulated
async def test_leaving_at_the_deadline_is_a_loss():
    grant, claim, _ = granted()
    with replacing_clock(now=lambda: grant.lease.deadline):
        assert grant.leave(grant.users[0], clock.now()) is None
    assert grant.lease.verdict is Loss.NO_ANSWER
    claim.release.assert_called_once()


@pytest.mark.parametrize("options", [{"lease": 0.3}, {"max_hold": 0.3}])
@simulated
async def test_a_short_lease_is_planned_for_before_the_grant_comes_of_age(options):
    _, _, watchdog = granted(**options)
    watchdog.admit_by.assert_called_once_with(approx(clock.now() + 0.1, abs=1e-9))


@simulated
async def test_a_loss_names_its_lock_and_owner():
    grant, claim, _ = granted()
    grant.lose(Loss.GONE)
    error = grant.lost_error()
    assert (error.name, error.owner) == ("job", claim.owner_id)


@simulated
async def test_whoever_knows_more_about_a_loss_can_replace_its_error():
    grant, _, _ = granted()
    grant.explain = lambda error: LockOutcomeUnknownError(f"{error.name} may have been written")
    assert grant.lost_error() is None
    grant.lose(Loss.GONE)
    error = grant.lost_error()
    assert (type(error), str(error)) == (LockOutcomeUnknownError, "job may have been written")


@simulated
async def test_it_listens_from_its_coming_of_age():
    grant, claim, watchdog = granted(lease=30)
    started = clock.now()
    assert (watchdog.mock_calls, list(watchdog.newcomers)) == ([call.admit_by(started + LISTEN_AFTER)], [grant])
    grant.visit(started + LISTEN_AFTER)
    assert watchdog.mock_calls[1:] == [call.expect(grant, started + 10, 1)]
    assert [each[0] for each in claim.mock_calls] == ["watch"]
    grant.visit(started + 9)  # within the leeway
    assert claim.mock_calls[1:] == [call.renew_with_others(30, 1, ANY)]
    assert watchdog.mock_calls[2:] == [call.expect(grant, grant.lease.deadline)]


@simulated
async def test_a_young_hold_is_renewed_without_listening():
    grant, claim, watchdog = granted(lease=0.3)
    started = clock.now()
    grant.visit(grant.lease.due - 0.01)
    assert claim.mock_calls == [call.renew_with_others(0.3, 1, ANY)]
    assert watchdog.mock_calls[-1] == call.expect(grant, started + LISTEN_AFTER)  # however long Redis takes


@simulated
async def test_one_visit_serves_a_renewal_that_is_due_as_it_comes_of_age():
    grant, claim, watchdog = granted(lease=3 * LISTEN_AFTER)
    due = grant.lease.due
    grant.plan()
    assert watchdog.mock_calls == [call.admit_by(due), call.expect(grant, due, grant.lease.leeway)]
    grant.visit(due)
    assert [each[0] for each in claim.mock_calls] == ["watch", "renew_with_others"]


@simulated
async def test_a_message_makes_it_ask_without_extending_for_as_long_as_it_holds():
    for end in (lambda grant: grant.lose(Loss.GONE), lambda grant: grant.leave(grant.users[0], clock.now())):
        grant, claim, _ = granted(renew=False)
        grant.visit(clock.now() + 1)
        [ask] = claim.watch.call_args.args
        ask()
        end(grant)
        ask()
        assert claim.renew.mock_calls == [call(0, 1, grant.lease.deadline)]


@pytest.mark.parametrize("end", [None, "lost", "released"])
@simulated
async def test_a_batched_renewal_that_fails_is_repeated_alone_while_it_holds(end):
    grant, claim, _ = granted(lease=30)
    grant.visit(clock.now() + 10)
    if end == "lost":
        grant.lose(Loss.GONE)
    elif end == "released":
        grant.leave(grant.users[0], clock.now())
    answer_batch(claim, None)
    assert claim.renew.mock_calls == ([] if end else [call(30, 1, grant.lease.deadline)])


@pytest.mark.parametrize("why", ["no batch", "trouble"])
@simulated
async def test_a_renewal_that_is_not_routine_goes_alone(why):
    grant, claim, _ = granted(2, lease=30)
    claim.renew_with_others.return_value = why != "no batch"
    if why == "trouble":
        grant.lease.failed(OSError(), clock.now())
    grant.visit(clock.now() + 10)
    assert claim.renew.mock_calls == [call(30, 2, grant.lease.deadline)]


@simulated
async def test_a_batched_renewal_moves_the_deadline_and_plans_the_next():
    grant, claim, watchdog = granted(lease=30)
    started = clock.now()
    grant.visit(started + 10)
    await asyncio.sleep(11)
    answer_batch(claim, started + 10)
    assert grant.lease.deadline - started == approx(39.679)
    assert watchdog.mock_calls[-1] == call.expect(grant, approx(started + 20, abs=1e-6), 1)


@simulated
async def test_a_batched_renewal_that_is_answered_after_the_deadline_is_a_loss():
    grant, claim, watchdog = granted(lease=30)
    grant.visit(sent := clock.now() + 10)
    await asyncio.sleep(30)
    grant.users[0].reset_mock()
    answer_batch(claim, sent)
    assert (grant.lease.verdict, watchdog.mock_calls[-1]) == (Loss.NO_ANSWER, call.forget(grant))
    grant.users[0].assert_called_once_with(grant)


@simulated
async def test_every_user_is_asked_even_if_asking_releases_one():
    grant, claim, _ = granted(2, lease=30)
    first, second = grant.users
    first.side_effect = lambda _: grant.users.remove(first) or USEFUL
    grant.visit(clock.now() + 10)
    second.assert_called_once_with(grant)
    claim.renew_with_others.assert_called_once_with(30, 1, ANY)


@pytest.mark.parametrize(
    ("failed", "upkeep"),
    [((True, False), Upkeep.RENEWED), ((False, True), Upkeep.RENEWED), ((True, True), Upkeep.ABANDONED)],
)
@simulated
async def test_it_is_abandoned_only_when_every_owner_has_failed(failed, upkeep):
    grant, _, _ = granted(2, lease=30)
    for user, answer in zip(grant.users, failed, strict=True):
        user.return_value = USEFUL._replace(failed=answer)
    grant.visit(clock.now() + 10)
    assert grant.lease.upkeep is upkeep


@pytest.mark.parametrize("use", [False, True])
@simulated
async def test_a_name_is_given_up_only_if_no_user_has_a_use_for_it(use):
    grant, _, _ = granted(2, lease=30)
    first, second = grant.users
    first.return_value, second.return_value = USEFUL._replace(spoilt=True), USEFUL._replace(spoilt=not use)
    grant.visit(clock.now() + 10)
    assert grant.lease.verdict is (None if use else Loss.USELESS)


@pytest.mark.parametrize(("abandoned", "age", "resumed"), [(True, 1, True), (True, 30, False), (False, 1, False)])
@simulated
async def test_a_new_owner_resumes_only_an_abandoned_lease_that_has_time_left(abandoned, age, resumed):
    grant, _, watchdog = granted(lease=30)
    if abandoned:
        grant.lease.abandon()
    await asyncio.sleep(age)
    watchdog.reset_mock()
    grant.resume()
    assert watchdog.expect.called == resumed
    assert grant.lease.upkeep is (Upkeep.ABANDONED if abandoned and not resumed else Upkeep.RENEWED)


@pytest.mark.parametrize("answer", ["held", "gone", "silence"])
@simulated
async def test_an_answer_that_is_only_followed_can_end_the_lease_but_not_change_it(answer):
    grant, _, _ = granted(lease=30)
    before = grant.lease.deadline, grant.lease.due, None
    await asyncio.sleep(29)
    reply = asyncio.Future()
    assert grant.follow(reply) is reply
    reply.set_result({"held": Confirmed(clock.now()), "gone": GONE, "silence": LockUnavailableError()}[answer])
    await asyncio.sleep(0)
    assert (grant.lease.deadline, grant.lease.due, grant.lease.trouble) == before
    assert grant.lease.verdict is (Loss.GONE if answer == "gone" else None)


def lingering(users=1):
    """A grant that was lost early, while its users were at work."""
    grant, claim, watchdog = granted(users, lease=30)
    for user in grant.users:
        user.return_value = AT_WORK
    grant.lose(Loss.GONE)
    return grant, claim, watchdog


def released_now():
    return call.release(approx(clock.now() + REPLY_TIME, abs=1e-4))


@simulated
async def test_an_early_loss_keeps_others_out_until_the_deadline_and_no_longer():
    grant, claim, watchdog = lingering()
    assert claim.mock_calls == [call.watch(grant.ask), call.linger(grant.lease.deadline, 7)]
    assert watchdog.mock_calls[-1] == call.expect(grant, grant.lease.deadline)
    grant.users[0].assert_called_once_with(grant)
    grant.visit(grant.lease.deadline)
    assert not grant.lingers and claim.mock_calls[2:] == [call.unwatch()]
    assert grant.users[0].call_count == 2


@simulated
async def test_a_loss_at_the_deadline_keeps_nobody_out():
    grant, claim, _ = granted(lease=30)
    grant.users[0].return_value = AT_WORK
    with replacing_clock(now=lambda: grant.lease.deadline):
        grant.lose(Loss.GONE)
    assert claim.mock_calls == [call.unwatch()]


@simulated
async def test_an_early_loss_with_nobody_at_work_frees_the_name_at_once():
    grant, claim, _ = granted(lease=30)
    grant.lose(Loss.GONE)
    assert claim.mock_calls == [call.unwatch(), released_now()]


@pytest.mark.parametrize("how", ["leaves", "stops work"])
@simulated
async def test_others_are_let_in_once_the_last_user_at_work_is_done(how):
    grant, claim, _ = lingering(2)
    first, second = grant.users
    claim.reset_mock()
    first.return_value = USEFUL
    grant.ask()
    assert claim.mock_calls == []
    if how == "leaves":
        assert grant.leave(second, clock.now()) is None
    else:
        second.return_value = USEFUL
        grant.ask()
    grant.ask()
    assert claim.mock_calls == [call.unwatch(), released_now()]


@simulated
async def test_a_user_that_leaves_on_hearing_of_the_loss_releases_only_once():
    grant, claim, _ = granted(lease=30)
    [user] = grant.users
    user.side_effect = lambda _: grant.leave(user, clock.now()) or AT_WORK
    grant.lose(Loss.GONE)
    assert claim.mock_calls == [call.unwatch(), released_now()]
