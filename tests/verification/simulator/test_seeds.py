"""Twenty seeds of the simulation, and that a seed's history never varies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from aiolock import Hold

from .__main__ import main
from .seeded.simulation import simulate


@pytest.mark.parametrize("seed", range(20))
def test_every_promise_is_kept(seed):
    outcome = simulate(seed)
    assert outcome.violation is None, outcome.report()


def test_a_seed_has_one_history_in_any_process():
    seeds = range(2)
    # In the other order here, to show that a seed leaves nothing to the next.
    traces = [simulate(seed).trace + "\n" for seed in reversed(seeds)][::-1]
    assert len(set(traces)) == len(seeds)
    for hash_seed in ("1", "2"):
        elsewhere = subprocess.run(
            [
                sys.executable,
                "-m",
                "tests.verification.simulator",
                f"--first={seeds[0]}",
                f"--seeds={len(seeds)}",
                "--trace",
            ],
            cwd=Path(__file__).parents[3],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert elsewhere.stdout.splitlines() == "".join(traces).splitlines()


def test_a_seed_has_one_history_on_any_host(monkeypatch):
    """A holder's host and pid are in replies, whose lengths must not change what chance is asked."""
    traces = set()
    for host in ("h", "h" * 3000):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        traces.add(simulate(940).trace)
    assert len(traces) == 1


def test_a_failure_shows_its_seed_and_what_led_to_it(monkeypatch, capsys):
    honest = Hold.remaining.fget
    monkeypatch.setattr(Hold, "remaining", property(lambda hold: 2 * honest(hold)))
    monkeypatch.setattr(sys, "argv", ["simulator", "--first=7", "--seeds=5"])
    assert main() == 1
    output = capsys.readouterr().out
    assert output.index(" wants ") < output.index(" holds as ") < output.index("VIOLATION oracle")
    assert "--seed 7 --trace" in output
    assert "seed 8" not in output
