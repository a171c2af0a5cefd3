"""What a Redlock's claim asks of each server, and makes of the answers. The servers' claims are stand-ins here."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from aiolock import LockUnavailableError
from aiolock._base import clock
from aiolock._base.options import Options
from aiolock._core.claim import GONE, Busy, Confirmed, Granted
from aiolock._core.cleanup import REPLY_TIME
from aiolock._core.wait import LEAST_REPLY_TIME
from aiolock._features.redlock.claim import REPEATS, STARVING, VOTES, RedlockClaim

from ..verification.simulator import simulated
from ..verification.simulator.harness.world import replacing_clock

DOWN, GRANT, HELD = LockUnavailableError(), Granted(7, 0.0), Confirmed(1.0)


def answered(answer):
    (future := asyncio.Future()).set_result(answer)
    return future


def busy(owner, ticket=5, look_in=9):
    return Busy("job", look_in, ticket, held_by=f"by {owner}", holder=owner and SimpleNamespace(owner=owner))


class Bench:
    """A claim on three servers. It records what the first is asked."""

    def __init__(self, monkeypatch):
        def method(name, answer):
            def record(member, *arguments):
                if member.number == 0:
                    self.asked[name] = arguments
                return answered(answer(member.number))

            return record

        class Member:
            behind_a_string, keys = False, Mock()
            ask = method("ask", lambda number: self.answers[number])
            write_fence = method("write_fence", lambda _: self.fence_written)
            renew = method("renew", lambda number: self.renewals[number])
            withdraw = method("withdraw", lambda _: HELD)
            undo_vote = method("undo_vote", lambda _: HELD)
            drop_priority = method("drop_priority", lambda _: HELD)

            def __init__(member, session, *_):
                member.session, member.number = session, self.sessions.index(session)

        monkeypatch.setattr("aiolock._features.redlock.claim.Member", Member)
        self.sessions = Mock(), Mock(), Mock()
        self.sessions[0].runtime.loop = asyncio.get_running_loop()
        self.claim = RedlockClaim(self.sessions, "job", Options(), b"who")
        self.fence_written, self.renewals, self.asked = HELD, [HELD] * 3, {}

    async def attempt(self, *answers, last=False, within=1):
        self.answers, self.asked = answers, {}
        return await self.claim.attempt(30, last, clock.now() + within)

    async def starve(self):
        await self.attempt(*[busy("a")] * 3)
        await asyncio.sleep(STARVING)
        await self.attempt(*[busy("a")] * 3)


def soon(seconds):
    return pytest.approx(clock.now() + seconds, abs=1e-4)


@simulated
async def test_it_has_a_key_and_an_owner_to_wait_with_before_its_first_attempt(monkeypatch):
    bench = Bench(monkeypatch)
    assert bench.claim.key == (bench.sessions, "job")
    assert bench.claim.owner_id is bench.sessions[0].new_owner_id.return_value


@simulated
async def test_a_refusal_tells_of_the_holder_of_most_servers_and_keeps_the_first_ticket(monkeypatch):
    bench = Bench(monkeypatch)
    answer = await bench.attempt(busy("b", 6, 1), busy("a", 8, 4), GRANT)
    assert (answer.name, answer.ticket, answer.repeats) == ("job", 8, REPEATS)
    answer = await bench.attempt(GRANT, busy("a", 20, 4), busy("a", 21, 3))
    assert (answer.held_by, answer.holder.owner, answer.look_in, answer.ticket) == ("by a", "a", 3, 8)
    assert answer.repeats == 0


@simulated
async def test_a_refusal_ignores_the_holder_of_a_minority(monkeypatch):
    bench = Bench(monkeypatch)
    first, *rest = busy("b", look_in=1), busy("a", look_in=4), busy("a", look_in=3)
    answer = bench.claim._busy([first, *rest], 2, 0)  # a vote on five servers may gather these
    assert (answer.held_by, answer.holder.owner, answer.look_in) == ("by a", "a", 3)


@pytest.mark.parametrize("order", [1, -1])
@simulated
async def test_a_split_vote_is_repeated_for_as_long_as_any_server_is_undecided(monkeypatch, order):
    """As after a force release that one server has yet to run, or ran before the holder's vote reached it."""
    refusals = [busy("a"), replace(busy(None), repeats=100)][::order]
    assert (await Bench(monkeypatch).attempt(*refusals, GRANT)).repeats == 100


@simulated
async def test_a_holder_with_a_majority_starts_the_back_off_anew(monkeypatch):
    bench, split = Bench(monkeypatch), [busy("a"), busy("b")]
    with replacing_clock(jitter=lambda _, longest: longest):
        first, second = (bench.claim._busy(split, 2, 0).look_in for _ in range(2))
        bench.claim._busy([busy("a"), busy("a")], 2, 0)
        assert bench.claim._busy(split, 2, 0).look_in == first < second


@simulated
async def test_servers_that_name_no_holder_count_as_one(monkeypatch):
    answer = await Bench(monkeypatch).attempt(GRANT, busy(None, look_in=4), busy(None, look_in=3))
    assert (answer.holder, answer.look_in, answer.repeats) == (None, 3, 0)


@simulated
async def test_priority_is_asked_for_from_the_moment_that_it_starves(monkeypatch):
    bench = Bench(monkeypatch)
    started = clock.now()
    for age, ticket, standing in (0, 0, b"new"), (STARVING - 0.001, 5, b"new"), (STARVING, 5, b"starving"):
        with replacing_clock(now=lambda age=age: started + age):
            await bench.attempt(*[busy("a")] * 3)
        assert bench.asked["ask"] == (30, started + age + 1, ticket, standing)
        assert "drop_priority" not in bench.asked


@simulated
async def test_a_claim_that_was_never_refused_has_no_priority_to_drop(monkeypatch):
    bench = Bench(monkeypatch)
    await asyncio.sleep(1)
    assert await bench.attempt(GRANT, GRANT, GRANT) == Granted(7, soon(0))
    assert bench.asked == {"ask": (30, soon(1), 0, b"new"), "write_fence": (7, soon(1))}


@pytest.mark.parametrize(
    ("answer", "last"), [(GRANT, False), (busy("a"), True), (DOWN, False)], ids=["granted", "last try", "outage"]
)
@simulated
async def test_priority_is_dropped_when_it_is_of_no_more_use(monkeypatch, answer, last):
    bench = Bench(monkeypatch)
    await bench.starve()
    await bench.attempt(answer, answer, answer, last=last)
    assert bench.asked["drop_priority"] == (5, soon(REPLY_TIME))


@simulated
async def test_after_an_outage_it_must_starve_again(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.starve()
    await bench.attempt(DOWN, DOWN, DOWN)
    for pause, standing in (STARVING - 0.01, b"new"), (0.02, b"starving"):
        await asyncio.sleep(pause)
        await bench.attempt(*[busy("a")] * 3)
        assert bench.asked["ask"][-2:] == (5, standing)


@simulated
async def test_a_withdrawal_waits_for_its_priority_to_be_dropped(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.starve()
    assert await bench.claim.withdraw(123) == HELD
    assert bench.asked["drop_priority"] == (5, 123)
    assert bench.claim.withdraw(123) is None


@simulated
async def test_the_fence_is_given_time_even_if_the_attempt_has_used_it_up(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.attempt(GRANT, GRANT, GRANT, within=0)
    assert bench.asked["write_fence"] == (7, soon(LEAST_REPLY_TIME))


@simulated
async def test_a_grant_that_is_gone_before_its_fence_is_an_error_that_names_the_lock(monkeypatch):
    bench = Bench(monkeypatch)
    bench.fence_written = GONE
    error = await bench.attempt(GRANT, GRANT, GRANT)
    assert (type(error), error.name) == (LockUnavailableError, "job")


@pytest.mark.parametrize(("within", "votes"), [(REPLY_TIME / 2 - 0.01, 1), (REPLY_TIME / 2 + 0.01, VOTES)])
@simulated
async def test_a_vote_won_in_vain_is_repeated_only_if_there_is_time_for_the_answers(monkeypatch, within, votes):
    bench = Bench(monkeypatch)
    bench.fence_written = GONE
    (new_owner := bench.sessions[0].new_owner_id).reset_mock()
    await bench.attempt(GRANT, GRANT, GRANT, within=within)
    assert new_owner.call_count == votes  # each vote has its own


@simulated
async def test_a_server_is_retaken_by_a_holder_and_not_as_a_waiter_with_a_ticket(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.starve()
    await bench.attempt(GRANT, GRANT, GRANT)
    bench.renewals, bench.asked = [GONE, HELD, HELD], {}
    assert await bench.claim.renew(20, 1, 123) == HELD
    await asyncio.sleep(0)
    assert bench.asked["ask"] == (20, soon(REPLY_TIME), 0, b"holder")
    assert bench.asked["write_fence"] == (7, soon(REPLY_TIME))


@simulated
async def test_a_renewal_can_be_cancelled_but_a_release_cannot(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.attempt(GRANT, GRANT, GRANT)
    assert bench.claim.renew(30, 1, 123).cancel()
    release = bench.claim.release(123)
    assert not release.cancel() and await release == HELD


@simulated
async def test_undos_that_nobody_awaits_are_quiet_and_have_the_usual_reply_time(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.attempt(GRANT, busy("a"), busy("a"))
    assert bench.asked["undo_vote"] == (soon(REPLY_TIME),) and "withdraw" not in bench.asked
    await bench.attempt(GRANT, GRANT, GRANT)
    await bench.attempt(GRANT, GRANT, GRANT)
    assert bench.asked["undo_vote"] == (soon(REPLY_TIME),) and "withdraw" not in bench.asked
