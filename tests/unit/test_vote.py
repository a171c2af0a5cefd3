"""Majorities of one to seven servers, by tables."""

import asyncio
from itertools import product

import pytest

from aiolock import LockConflictError, LockUnavailableError
from aiolock._base.errors import unavailable
from aiolock._features.redlock.vote import Tally, Vote, poll

from ..verification.simulator import simulated

DOWN = LockUnavailableError()

# Servers, the fewest that are a majority, and the fewest that deny the others one.
SIZES = [(1, 1, 1), (2, 2, 1), (3, 2, 2), (4, 3, 2), (5, 3, 3), (6, 4, 3), (7, 4, 4)]

# Answers in order of arrival: y(es), n(o), e(rror), c(ancelled); "." never comes, and "-" was not asked.
# Then when the result comes: without a grace, and with one.
CLOSINGS = """
    y        now    now
    n        now    now
    e        now    now
    c        now    now
    y.       never  never
    n.       now    grace
    e.       now    now
    yn       now    now
    yy.      now    now
    nn.      now    now
    ee.      now    now
    yn.      never  grace
    ye.      never  never
    yc.      never  never
    cc.      never  never
    yn-      now    now
    yne      now    now
    yy..     never  never
    nn..     now    grace
    yyn.     never  grace
    ynn.     now    grace
    yyy.     now    now
    yyee.    never  never
    yynn.    never  grace
    yyy..    now    now
    yyy...   never  never
    nnn...   now    grace
    eee...   now    now
    yyyeee.  never  never
    yyynnn.  never  grace
    nnnn...  now    now
    yyyy...  now    now
"""


@pytest.mark.parametrize(("size", "majority", "veto"), SIZES)
def test_every_tally(size, majority, veto):
    for ayes, noes, errors in product(range(size + 1), repeat=3):
        if ayes + noes + errors > size:
            continue
        tally = Tally(size)
        tally.ayes += [True] * ayes
        tally.noes += [False] * noes
        tally.errors += [LockUnavailableError()] * errors
        case = f"{ayes} ayes, {noes} noes, {errors} errors"
        assert tally.carried == (ayes >= majority), case
        assert tally.defeated == (noes >= veto), case
        assert tally.quorate == (ayes + noes >= majority), case
        assert tally.telling == (ayes + noes >= majority or noes >= veto), case
        assert tally.final == (ayes >= majority or noes >= majority or errors >= veto), case


def test_the_error_is_a_conflict_if_there_was_one_and_else_names_the_first_cause():
    tally, cause, conflict = Tally(5), OSError("refused"), LockConflictError()
    assert str(tally.error("job")) == "Redis is unavailable for lock 'job': no majority of the 5 servers (no answer)"
    tally.errors += [unavailable("job", cause), unavailable("job", OSError("reset"))]
    error = tally.error("job")
    assert str(error).endswith("no majority of the 5 servers (refused)")
    assert error.__cause__.__cause__ is cause
    tally.errors.append(conflict)
    assert tally.error("job") is conflict


def cast(answers):
    ballots = [asyncio.Future() for _ in answers.rstrip("-")]
    for ballot, answer in zip(ballots, answers, strict=False):
        if answer == "c":
            ballot.cancel()
        elif answer != ".":
            ballot.set_result({"y": True, "n": False, "e": DOWN}[answer])
    return ballots


@simulated
async def test_when_a_vote_closes():
    for answers, *closings in map(str.split, CLOSINGS.strip().splitlines()):
        for grace, expected in zip((None, 1), closings, strict=True):
            result = asyncio.Future()
            Vote(len(answers), cast(answers), bool, lambda t: [t.ayes, t.noes, t.errors], result, grace)
            await asyncio.sleep(0.99)
            at_once = result.done()
            await asyncio.sleep(0.02)
            assert ("now" if at_once else "grace" if result.done() else "never") == expected, (answers, grace)
            if result.done():
                assert result.result() == [
                    [True] * answers.count("y"),
                    [False] * answers.count("n"),
                    [DOWN] * answers.count("e"),
                ]


@simulated
async def test_a_straggler_counts_within_the_grace_and_leaves_no_timer(process):
    ballots = cast("ynyn.")
    result = poll(5, ballots, bool, 1)
    await asyncio.sleep(0.5)
    ballots[-1].set_result(True)
    assert (await result).carried
    assert process.loop.next_due() == float("inf")


@simulated
async def test_an_answer_after_the_grace_is_not_counted():
    ballots = cast("yn.")
    tally = await asyncio.wait_for(poll(3, ballots, bool), 0.021)
    ballots[-1].set_result(True)
    await asyncio.sleep(1)
    assert not tally.carried


@simulated
async def test_a_vote_that_is_cancelled_in_its_grace_ends_quietly(world):
    result = poll(3, cast("yn."), bool)
    await asyncio.sleep(0.01)
    assert result.cancel()
    await asyncio.sleep(1)
    assert not world.stray_errors
