"""What a Redlock's claim asks of each server, and makes of the answers. The servers' claims are stand-ins here."""

import asyncio
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aiolock._store.quorum import REPEATS, STARVING, QuorumClaim

from aiolock import LockUnavailableError
from aiolock._base import clock
from aiolock._base.options import Options
from aiolock._core.claim import Busy, Granted
from aiolock._core.cleanup import GRACE

from ..verification.simulator import simulated
from ..verification.simulator.harness.world import replacing_clock

DOWN, GRANT = LockUnavailableError(), Granted(7, 0.0)


def answered(answer):
    (future := asyncio.Future()).set_result(answer)
    return future


def busy(owner, ticket=5, look_in=9):
    return Busy("job", look_in, ticket, held_by=f"by {owner}", holder=owner and SimpleNamespace(owner=owner))


class Bench:
    """A claim on three servers. It records what the first is asked."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr("aiolock._store.quorum.ServerClaim", self._member)
        self.sessions = tuple(Mock(server_id=f"server{number}") for number in range(3))
        self.sessions[0].runtime.loop = asyncio.get_running_loop()
        self.claim = QuorumClaim(self.sessions, "job", Options(), "who")
        self.adoption, self.asked = 1.0, {}

    async def attempt(self, *answers, last=False, within=1):
        self.answers, self.asked = answers, {}
        return await self.claim.attempt(30, last, clock.now() + within)

    def _member(self, session, *_):
        number = self.sessions.index(session)

        def method(name, answer):
            def record(*arguments, **keywords):
                if number == 0:
                    self.asked[name] = (*arguments, *keywords.values())
                return answered(answer)

            return record

        answers = {"attempt": self.answers[number], "adopt_fence": self.adoption, "withdraw": 1.0, "drop_dibs": 1.0}
        methods = {name: method(name, answer) for name, answer in answers.items()}
        return SimpleNamespace(session=session, behind_a_string=False, **methods)

    async def starve(self):
        await self.attempt(*[busy("a")] * 3)
        await asyncio.sleep(STARVING)
        await self.attempt(*[busy("a")] * 3)


def soon(seconds):
    return pytest.approx(clock.now() + seconds, abs=1e-4)


@simulated
async def test_it_has_a_key_and_an_owner_to_join_a_line_with_before_its_first_attempt(monkeypatch):
    bench = Bench(monkeypatch)
    assert bench.claim.key == (bench.sessions, "job")
    assert bench.claim.owner is bench.sessions[0].new_owner.return_value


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


@simulated
async def test_servers_that_name_no_holder_count_as_one(monkeypatch):
    answer = await Bench(monkeypatch).attempt(GRANT, busy(None, look_in=4), busy(None, look_in=3))
    assert (answer.holder, answer.look_in, answer.repeats) == (None, 3, 0)


@simulated
async def test_dibs_are_asked_for_from_the_moment_that_it_starves(monkeypatch):
    bench = Bench(monkeypatch)
    started = clock.now()
    for age, dibs in (0, (0, 0)), (STARVING - 0.001, (0, 5)), (STARVING, (5, 5)):
        with replacing_clock(now=lambda age=age: started + age):
            await bench.attempt(*[busy("a")] * 3)
        assert bench.asked["attempt"] == (30, True, started + age + 1, dibs)
        assert "drop_dibs" not in bench.asked


@simulated
async def test_a_claim_that_was_never_refused_has_no_dibs_to_drop(monkeypatch):
    bench = Bench(monkeypatch)
    await asyncio.sleep(1)
    assert await bench.attempt(GRANT, GRANT, GRANT) == Granted(7, soon(0))
    assert bench.asked == {"attempt": (30, True, soon(1), (0, 0)), "adopt_fence": (7, soon(1))}


@pytest.mark.parametrize(
    ("answer", "last"), [(GRANT, False), (busy("a"), True), (DOWN, False)], ids=["granted", "last try", "outage"]
)
@simulated
async def test_dibs_are_dropped_when_they_are_of_no_more_use(monkeypatch, answer, last):
    bench = Bench(monkeypatch)
    await bench.starve()
    await bench.attempt(answer, answer, answer, last=last)
    assert bench.asked["drop_dibs"] == (5, soon(GRACE))


@simulated
async def test_after_an_outage_it_must_starve_again(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.starve()
    await bench.attempt(DOWN, DOWN, DOWN)
    for pause, dibs in (STARVING - 0.01, 0), (0.02, 5):
        await asyncio.sleep(pause)
        await bench.attempt(*[busy("a")] * 3)
        assert bench.asked["attempt"][-1] == (dibs, 5)


@simulated
async def test_a_withdrawal_waits_for_its_dibs_to_be_dropped(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.starve()
    assert await bench.claim.withdraw(123) == 1.0
    assert bench.asked["drop_dibs"] == (5, 123)
    assert bench.claim.withdraw(123) is None


@simulated
async def test_the_fence_is_given_time_even_if_the_attempt_has_used_it_up(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.attempt(GRANT, GRANT, GRANT, within=0)
    assert bench.asked["adopt_fence"] == (7, soon(GRACE / 5))


@simulated
async def test_a_grant_that_is_gone_before_its_fence_is_an_error_that_names_the_lock(monkeypatch):
    bench = Bench(monkeypatch)
    bench.adoption = None
    error = await bench.attempt(GRANT, GRANT, GRANT)
    assert (type(error), error.name) == (LockUnavailableError, "job")


@simulated
async def test_undos_that_nobody_awaits_are_quiet_and_have_the_usual_grace(monkeypatch):
    bench = Bench(monkeypatch)
    await bench.attempt(GRANT, busy("a"), busy("a"))
    assert bench.asked["withdraw"] == (soon(GRACE), True)
    await bench.attempt(GRANT, GRANT, GRANT)
    await bench.attempt(GRANT, GRANT, GRANT)
    assert bench.asked["withdraw"] == (soon(GRACE), True)
