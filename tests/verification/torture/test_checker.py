"""Each check, on made-up records."""

import itertools
from math import inf

import pytest

from . import checker, faults, outages
from .plan import TOPOLOGIES, Plan
from .records import Fault, Held, History, Journal, Reader, Remains, Wipe
from .windows import Windows


def held(granted, left=inf, *, mode="exclusive", deadline=100, fence=None, asked=0, names="a", worker=0, **rest):
    fences = dict.fromkeys(names, fence or round(granted * 1e6))
    return Held(worker, "mutex", mode, "client:1", fences, asked, granted, deadline, left, **rest)


def history_of(holds, *wipes, stalls=(), cut_off=(), worker=0, port=1, deaf=False):
    history = History()
    history.holds, history.wipes, history.epoch, history.deaf = holds, wipes, 0, deaf
    history.stalls[worker], history.cut_off[worker, port] = stalls, cut_off
    return history


def wipe(at, cause="flush", names="a"):
    return Wipe(cause, frozenset(names), (1,), at, at + 0.001)


CALM = Windows(history_of([]))


@pytest.mark.parametrize(
    ("holds", "count"),
    [
        pytest.param([held(1, 2), held(2, 3)], 0, id="one after the other"),
        pytest.param([held(2, 4), held(1, 3)], 1, id="overlapping"),
        pytest.param([held(1, 9), held(2, 3), held(4, 5)], 1, id="two meet the same body"),
        pytest.param([held(1, 3), held(2, 4, names="b")], 0, id="other names"),
        pytest.param([held(1, 3, names="ab"), held(2, 4, names="bc")], 1, id="multilocks that share a name"),
        pytest.param([held(1, 9), held(2, 4), held(3, 5)], 2, id="two bodies are met"),
        pytest.param([held(1, 3, names="ab"), held(2, 4, names="ab")], 1, id="one body on two names"),
        pytest.param([held(1, 9, deadline=2), held(3, 4)], 1, id="paused past its deadline"),
        pytest.param([held(1, 3, lost=1.5), held(2, 4)], 1, id="told of its loss, but not yet out"),
        pytest.param([held(at, 9, mode="read") for at in (1, 2, 3)], 0, id="readers"),
        pytest.param([held(1, 3, mode="read"), held(2, 4)], 1, id="writer during a read"),
        pytest.param([held(1, 3), held(2, 4, mode="read")], 1, id="reader during a write"),
        pytest.param([held(at, at + 2, mode="permit") for at in (1, 2, 3)], 0, id="permits at the limit"),
        pytest.param([held(at, 9, mode="permit") for at in (1, 2, 3)], 1, id="permits over the limit"),
    ],
)
def test_overlaps(holds, count):
    assert len(checker.overlaps(history_of(holds), 2)) == count


@pytest.mark.parametrize(
    ("holds", "rising"),
    [
        pytest.param([held(1, 2, fence=5), held(3, 4, fence=6)], True, id="rising"),
        pytest.param([held(1, 2, fence=5), held(3, 4, fence=5)], False, id="repeated"),
        pytest.param([held(1, 2, fence=5), held(3, 4, fence=4)], False, id="falling"),
        pytest.param([held(1, 2, fence=5), held(3, 4, fence=4, names="b")], True, id="other names"),
        pytest.param([held(1, 2, fence=5), held(3, 4, fence=4, mode="read")], False, id="reader after a writer"),
        pytest.param([held(1, 2, fence=5, mode="read"), held(3, 4, fence=4)], False, id="writer after a reader"),
        pytest.param([held(1, fence=5, mode="read"), held(2, fence=4, mode="read")], True, id="readers at once"),
        pytest.param(
            [held(1, fence=5, mode="permit"), held(3, fence=4, mode="permit", asked=2)], False, id="permits in turn"
        ),
        pytest.param([held(1, 2, fence=5), held(3, fence=4, deadline=0)], True, id="seen after a pause"),
        pytest.param([held(1, 2, fence=5), held(3, fence=4, deadline=0, asked=2)], False, id="lost, but asked later"),
        pytest.param([held(1, fence=5, nested_fences=[{"a": 5}])], True, id="re-entry shares it"),
        pytest.param([held(1, fence=5, nested_fences=[{"a": 6}])], False, id="re-entry changes it"),
    ],
)
def test_fences(holds, rising):
    assert (not list(checker.fences_out_of_order(holds, CALM))) == rising


@pytest.mark.parametrize(("asked", "rising"), [(0.5, True), (2.5, False)])
def test_only_a_grant_that_was_wiped_on_its_way_may_arrive_with_a_lower_fence(asked, rising):
    holds = [held(2, 2.1), held(3, 4, asked=asked, fence=1_000_000)]
    windows = Windows(history_of(holds, wipe(1.5), wipe(2.7)))
    assert (not list(checker.fences_out_of_order(holds, windows))) == rising


@pytest.mark.parametrize(("lost", "violations"), [(inf, 0), (5, 0), (4, 1)])
def test_a_hold_is_not_lost_before_its_deadline(lost, violations):
    assert len(list(checker.early_losses([held(1, deadline=5, lost=lost)], CALM))) == violations


@pytest.mark.parametrize(
    ("struck", "violations"), [(wipe(2), 0), (wipe(0.5), 1), (wipe(4.5), 1), (wipe(2, names="b"), 1)]
)
def test_only_a_wipe_of_that_hold_explains_an_early_loss(struck, violations):
    holds = [held(1, 3.9, deadline=5, lost=4)]
    assert len(list(checker.early_losses(holds, Windows(history_of(holds, struck))))) == violations


@pytest.mark.parametrize(
    ("left", "stalls", "violations"), [(6, [], 0), (7, [], 1), (9, [(4, 8)], 0), (10, [(4, 8)], 1)]
)
def test_a_body_leaves_soon_after_its_deadline_or_after_waking(left, stalls, violations):
    holds = [held(1, left, deadline=5)]
    assert len(list(checker.late_leavers(holds, Windows(history_of(holds, stalls=stalls))))) == violations


@pytest.mark.parametrize(
    ("holds", "stalled"),
    [
        pytest.param([held(12, asked=11, names="ab")], [], id="resumed"),
        pytest.param([held(12, asked=11)], ["b"], id="one name stuck"),
        pytest.param([held(12, asked=11, names="ab", worker=1)], ["worker 0"], id="the victim stuck"),
        pytest.param([held(16, asked=11, names="ab")], ["a", "b", "worker 0"], id="too late"),
        pytest.param([held(12, asked=9, names="ab")], ["a", "b", "worker 0"], id="asked during the fault"),
        pytest.param([held(12, asked=11, names="ab", deadline=0)], ["a", "b", "worker 0"], id="not valid"),
        pytest.param([held(50, asked=11, names="ab"), held(13, asked=12, names="ab")], [], id="one slow waiter"),
    ],
)
def test_stalls(holds, stalled):
    found = checker.stalls(holds, [Fault("cut", 0, 8, 10)], ["a", "b"], within=5)
    assert [sentence.removeprefix("stall: ").partition(" had")[0] for sentence in found] == stalled


def test_every_worker_must_resume_after_a_fault_on_servers():
    holds = [held(12, asked=11, worker=number) for number in (0, 1, 3)]
    [found] = checker.stalls(holds, [Fault("migration", None, 8, 10)], ["a"], within=5)
    assert "worker 2" in found


@pytest.mark.parametrize(
    ("remains", "violations"),
    [
        pytest.param(Remains({"a:aiolock:fence": 9, "a:aiolock:queue": 9}, ["killed:7"], []), 0, id="will expire"),
        pytest.param(Remains({"a": 9}, [], []), 1, id="lock"),
        pytest.param(Remains({"a:aiolock:fence": -1}, [], []), 1, id="eternal fence"),
        pytest.param(Remains({"a:aiolock:queue": -1}, ["killed:7"], []), 1, id="eternal queue"),
        pytest.param(Remains({"a:aiolock:queue": 9}, ["living:7"], []), 1, id="living waiter"),
        pytest.param(Remains({}, [], ["a:aiolock:queue"]), 1, id="channel"),
    ],
)
def test_leftovers(remains, violations):
    assert len(list(checker.leftovers(remains, ["living:1"]))) == violations


def test_the_verdict_includes_every_check():
    history = History()
    history.troubles = ["trouble in a worker"]
    history.holds = [held(1, 3, fence=5), held(2, 4, fence=4, lost=4), held(5, 9, deadline=6)]
    history.faults = [Fault("cut", 0, 8, 10)]
    found = {sentence.split()[0] for sentence in checker.check(history, ["a"], 2)}
    assert found == {"trouble", "overlap", "fence", "early", "late:", "stall:"}


def test_a_reader_extends_a_hold_and_waits_for_whole_lines(tmp_path):
    path, history = tmp_path / "journal", History()
    path.touch()
    journal, reader = Journal(path), Reader(path, 0, history)
    journal.write("grant", 1, "mutex", "exclusive", "client:1", {"a": 7}, 1, 2, 3)
    journal.write("renewal", 1, 5)
    journal.close()
    with path.open("ab", buffering=0) as file:
        file.write(b'["left", 1,')
        reader.catch_up()
        assert [(hold.deadline, hold.left) for hold in history.holds] == [(5, inf)]
        file.write(b" 4]\n")
        reader.catch_up()
    assert [(hold.deadline, hold.left) for hold in history.holds] == [(5, 4)]


def test_the_seed_fixes_the_faults():
    def first(seed):
        return [(fault, rng.random()) for fault, rng in itertools.islice(faults.schedule(seed), 30)]

    assert first(1) == first(1) != first(2)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_seed_fixes_the_outages_and_a_long_run_has_each_several_times(topology):
    def scheduled(seed):
        return [fault for fault, _ in outages.schedule(Plan(seed, "all", topology, grants=0, faults=250))]

    assert scheduled(1) == scheduled(1) != scheduled(2)
    assert min(map(scheduled(1).count, (*outages.WIPES, *outages.OUTAGES[topology]))) >= 3
