"""Short runs, and runs on locks that are broken on purpose."""

import itertools
import random

import pytest

from . import faults, outages, wipes
from .__main__ import main
from .driver import run
from .plan import KINDS, TOPOLOGIES, Plan


def clean_run(plan):
    result = run(plan)
    assert not result.violations, "\n".join(result.violations)
    assert len(result.history.holds) >= plan.grants
    assert result.faults.total() == plan.faults
    assert {hold.kind for hold in result.history.holds} == set(plan.kinds)
    return result


def test_a_short_run_with_a_flush(monkeypatch):
    monkeypatch.setattr(outages, "schedule", lambda plan: [(wipes.flush, random.Random(1))])
    result = clean_run(Plan(seed_starting_with(faults.cancel), "all", "single", grants=1000, faults=2))
    assert result.history.counts["loss"]


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.full
@pytest.mark.timeout(400)
def test_every_kind_survives_every_fault(topology):
    on_servers = (*wipes.WIPES, *outages.OUTAGES[topology])
    result = clean_run(Plan(TOPOLOGIES.index(topology), "all", topology, grants=1000, faults=24))
    assert set(result.faults) == {fault.__name__ for fault in (*faults.WEIGHTS, *on_servers)}
    assert any(hold.renewed for hold in result.history.holds)
    assert any(hold.nested_fences for hold in result.history.holds)
    assert result.history.counts["cancellation"]


@pytest.mark.parametrize(("kind", "topology"), list(zip(KINDS, itertools.cycle(("single", "cluster")))))
@pytest.mark.full
def test_one_kind_alone(kind, topology):
    clean_run(Plan(seed_starting_with(faults.kill), kind, topology, grants=100, faults=2))


def seed_starting_with(fault):
    return next(seed for seed in itertools.count() if next(faults.schedule(seed))[0] is fault)


@pytest.mark.parametrize(
    ("defect", "kind", "violation"),
    [
        ("admits_one_too_many", "semaphore", "overlap on semaphore"),
        ("swallows_cancellation", "mutex", "a cancellation was swallowed"),
        ("raises_its_own_error", "mutex", "KeyError"),
        ("leaks_a_socket", "mutex", "ResourceWarning"),
    ],
)
@pytest.mark.full
def test_a_broken_lock_is_caught(defect, kind, violation):
    plan = Plan(seed_starting_with(faults.cancel), kind, "single", grants=300, faults=1, defect=defect)
    violations = run(plan, clean_within=0).violations
    assert any(violation in found for found in violations), violations


@pytest.mark.parametrize(
    ("defect", "fault"),
    [("trusts_its_hold_past_the_lease", lambda stage, rng: None), ("never_listens", wipes.flush)],
)
@pytest.mark.full
def test_a_lock_that_fails_its_long_holds_is_caught(defect, fault, monkeypatch):
    monkeypatch.setattr(outages, "schedule", lambda plan: [(fault, random.Random(seed)) for seed in range(8)])
    violations = run(Plan(1, "mutex", "single", grants=0, faults=8, defect=defect), clean_within=0).violations
    assert any("overlap on slow-mutex" in found for found in violations), violations


@pytest.mark.parametrize(
    ("topology", "fault"),
    [
        *(("single", fault) for fault in (*wipes.WIPES, outages.restart_empty, outages.restart_from_snapshot)),
        ("sentinel", outages.lagging_failover),
        ("cluster", outages.lagging_failover),
    ],
)
@pytest.mark.full
@pytest.mark.timeout(400)
def test_each_fault_makes_a_plain_lock_overlap(topology, fault, monkeypatch):
    """So the faults do take keys away, and the windows don't explain everything."""

    def overlaps_outside_the_windows(seed):
        result = run(Plan(seed, "mutex", topology, grants=0, faults=5, lock="redis-py", prompt_client=True))
        assert not result.violations
        return any(overlap.window is None for overlap in result.overlaps)

    seeds = itertools.count()
    monkeypatch.setattr(outages, "schedule", lambda plan: [(fault, random.Random(next(seeds))) for _ in range(5)])
    # A fault must meet an old hold, and on a busy machine stalls explain many overlaps. So go on until one is seen.
    assert any(map(overlaps_outside_the_windows, range(1, 11)))


@pytest.mark.full
def test_a_subscription_that_stays_is_caught():
    plan = Plan(1, "mutex", "single", grants=100, faults=0, defect="never_unsubscribes")
    violations = run(plan, clean_within=3).violations  # longer than a sound lock keeps one
    assert any("leftover channel" in found for found in violations), violations


@pytest.mark.full
def test_the_command_fails_on_a_violation_and_says_why(capsys):
    assert main(["--kind", "mutex", "--grants", "50", "--faults", "0", "--defect", "fences_fall"]) == 1
    assert "VIOLATION fence of mutex" in capsys.readouterr().out


@pytest.mark.full
def test_the_command_prints_what_it_counted(capsys):
    assert main(["--kind", "rwlock", "--grants", "100", "--faults", "1"]) == 0
    summary = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert int(summary["grants"].split()[0]) >= 100
    assert summary["faults"].startswith("1 (")
    assert summary["violations"] == "0"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--grants", "-1"],
        ["--faults", "many"],
        ["--kind", "spinlock"],
        ["--kind", "mutex", "--topology", "redlock"],
        ["--defect", "fences_fall", "--lock", "redis-py"],
    ],
)
def test_the_command_refuses_bad_arguments(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert arguments[0] in capsys.readouterr().err.splitlines()[-1]
