"""What a keeper asks of its claim, its watchdog and its entries, all of which are stand-ins here."""

import asyncio
from unittest.mock import Mock, call

import pytest
from aiolock._core.keeper import WATCH_AFTER, Keeper
from pytest import approx

from aiolock import LockUnavailableError
from aiolock._base import clock
from aiolock._base.modes import MUTEX
from aiolock._base.options import Options
from aiolock._core.claim import Granted
from aiolock._core.lease import Lease, Loss, Upkeep

from ..verification.simulator import simulated


def tenant():
    return Mock(first_lost=None, errands=(), **{"deserted.return_value": False, "owner.failure.return_value": None})


def kept(entries=1, **options):
    """A keeper of a grant that was asked for just now, its claim and its watchdog."""
    claim, watchdog, sent = Mock(mode=MUTEX), Mock(), clock.now()
    claim.name = "job"
    claim.renew.side_effect = lambda *_: asyncio.Future()
    keeper = Keeper(watchdog, claim, Lease(Options(**options), sent), Granted(7, sent))
    keeper.entries += [tenant() for _ in range(entries)]
    for entry in keeper.entries:
        entry.keepers = [keeper]
    return keeper, claim, watchdog


@pytest.mark.parametrize("end", ["released", "lost"])
@simulated
async def test_the_gauge_rises_with_the_grant_and_falls_once(monkeypatch, end):
    monkeypatch.setattr("aiolock._core.grant.telemetry", telemetry := Mock())
    keeper, claim, _ = kept(group="jobs")
    if end == "lost":
        keeper.lose(Loss.GONE)
    keeper.leave(keeper.entries[0])
    labels = {"aiolock.mode": "mutex", "aiolock.group": "jobs"}
    assert telemetry.holding.mock_calls == [call(labels, 1), call(labels, -1)]
    claim.unwatch.assert_called_once_with()
    claim.release.assert_called_once()


@simulated
async def test_a_name_that_is_handed_over_is_not_released():
    keeper, claim, watchdog = kept()
    assert keeper.leave(keeper.entries[0], keep_name=True) is None
    claim.release.assert_not_called()
    watchdog.forget.assert_called_once_with(keeper)


@simulated
async def test_a_loss_names_its_lock():
    keeper, _, _ = kept()
    keeper.lose(Loss.GONE)
    assert keeper.lost_error().name == "job"


@simulated
async def test_it_listens_from_its_coming_of_age():
    keeper, claim, watchdog = kept(lease=30)
    started = clock.now()
    assert watchdog.mock_calls == [call.watch(keeper, started + WATCH_AFTER)]
    keeper.tend(started + WATCH_AFTER)
    assert watchdog.mock_calls[1:] == [call.watch(keeper, started + 10, 1)]
    assert [each[0] for each in claim.mock_calls] == ["watch"]
    keeper.tend(started + 9)  # within the leeway
    assert claim.mock_calls[1:] == [call.renew_with_others(30, 1, keeper)]
    assert watchdog.mock_calls[2:] == [call.watch(keeper, keeper.lease.deadline)]


@simulated
async def test_a_young_hold_is_renewed_without_listening():
    keeper, claim, watchdog = kept(lease=0.3)
    started = clock.now()
    keeper.tend(keeper.lease.due - 0.01)
    assert claim.mock_calls == [call.renew_with_others(0.3, 1, keeper)]
    assert watchdog.mock_calls[-1] == call.watch(keeper, started + WATCH_AFTER)  # however long Redis takes


@simulated
async def test_one_visit_serves_a_renewal_that_is_due_as_it_comes_of_age():
    keeper, claim, watchdog = kept(lease=3 * WATCH_AFTER)
    due = keeper.lease.due
    assert watchdog.mock_calls == [call.watch(keeper, due, keeper.lease.leeway)]
    keeper.tend(due)
    assert [each[0] for each in claim.mock_calls] == ["watch", "renew_with_others"]


@simulated
async def test_a_message_makes_it_ask_without_extending_for_as_long_as_it_holds():
    for end in (lambda keeper: keeper.lose(Loss.GONE), lambda keeper: keeper.leave(keeper.entries[0])):
        keeper, claim, _ = kept(renew=False)
        keeper.tend(clock.now() + 1)
        [ask] = claim.watch.call_args.args
        ask()
        end(keeper)
        ask()
        keeper.renew_alone()
        assert claim.renew.mock_calls == [call(0, 1, keeper.lease.deadline)]


@pytest.mark.parametrize("why", ["no batch", "trouble"])
@simulated
async def test_a_renewal_that_is_not_routine_goes_alone(why):
    keeper, claim, _ = kept(2, lease=30)
    claim.renew_with_others.return_value = why != "no batch"
    if why == "trouble":
        keeper.lease.failed(OSError(), clock.now())
    keeper.tend(clock.now() + 10)
    assert claim.renew.mock_calls == [call(30, 2, keeper.lease.deadline)]


@simulated
async def test_a_batched_renewal_moves_the_deadline_and_plans_the_next():
    keeper, _, watchdog = kept(lease=30)
    started = clock.now()
    keeper.tend(started + 10)
    keeper.renewed(started + 10, 30, started + 11)
    assert keeper.lease.deadline - started == approx(39.679)
    assert watchdog.mock_calls[-1] == call.watch(keeper, approx(started + 20, abs=1e-6), 1)


@simulated
async def test_a_batched_renewal_that_is_answered_after_the_deadline_is_a_loss():
    keeper, _, watchdog = kept(lease=30)
    await asyncio.sleep(30)
    keeper.renewed(clock.now() - 20, 30, clock.now())
    assert (keeper.lease.verdict, watchdog.mock_calls[-1]) == (Loss.NO_ANSWER, call.forget(keeper))
    keeper.entries[0].hear_of_loss.assert_called_once_with(keeper, True)


@simulated
async def test_every_entry_is_asked_even_if_asking_releases_one():
    keeper, claim, _ = kept(2, lease=30)
    first, second = keeper.entries
    first.deserted.side_effect = lambda: bool(keeper.entries.remove(first))
    keeper.tend(clock.now() + 10)
    second.deserted.assert_called_once_with()
    claim.renew_with_others.assert_called_once_with(30, 1, keeper)


@pytest.mark.parametrize(
    ("deserted", "upkeep"),
    [((True, False), Upkeep.RENEWED), ((False, True), Upkeep.RENEWED), ((True, True), Upkeep.ABANDONED)],
)
@simulated
async def test_it_is_abandoned_only_when_every_owner_has_failed(deserted, upkeep):
    keeper, _, _ = kept(2, lease=30)
    for entry, answer in zip(keeper.entries, deserted, strict=True):
        entry.deserted.return_value = answer
    keeper.tend(clock.now() + 10)
    assert keeper.lease.upkeep is upkeep


@pytest.mark.parametrize("use", [None, "an errand", "another entry"])
@simulated
async def test_a_name_is_given_up_only_if_no_entry_has_a_use_for_it(use):
    keeper, _, _ = kept(2, lease=30)
    first, second = keeper.entries
    first.first_lost, second.first_lost = Mock(), None if use == "another entry" else Mock()
    second.errands = (Mock(),) if use == "an errand" else ()
    keeper.tend(clock.now() + 10)
    assert keeper.lease.verdict is (None if use else Loss.USELESS)


@pytest.mark.parametrize(("abandoned", "age", "resumed"), [(True, 1, True), (True, 30, False), (False, 1, False)])
@simulated
async def test_a_new_owner_resumes_only_an_abandoned_lease_that_has_time_left(abandoned, age, resumed):
    keeper, _, watchdog = kept(lease=30)
    if abandoned:
        keeper.lease.abandon()
    await asyncio.sleep(age)
    watchdog.reset_mock()
    keeper.resume()
    assert watchdog.watch.called == resumed
    assert keeper.lease.upkeep is (Upkeep.ABANDONED if abandoned and not resumed else Upkeep.RENEWED)


@pytest.mark.parametrize("answer", ["held", "gone", "silence"])
@simulated
async def test_an_answer_that_is_only_followed_can_end_the_lease_but_not_change_it(answer):
    keeper, _, _ = kept(lease=30)
    before = keeper.lease.deadline, keeper.lease.due, None
    await asyncio.sleep(29)
    reply = asyncio.Future()
    assert keeper.follow(reply) is reply
    reply.set_result({"held": clock.now(), "gone": None, "silence": LockUnavailableError()}[answer])
    await asyncio.sleep(0)
    assert (keeper.lease.deadline, keeper.lease.due, keeper.lease.trouble) == before
    assert keeper.lease.verdict is (Loss.GONE if answer == "gone" else None)
