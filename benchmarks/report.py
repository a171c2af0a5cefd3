"""Markdown: tables of medians with their range, and targets with a verdict."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from statistics import median

from .contenders import AIOLOCK, Contender
from .plan import Figures

RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}

_titles: list[str] = []
_ratios: dict[str, dict[str, str]] = {}  # for the summary: by workload, then by column


def percentile(values: Iterable[float], share: float) -> float:
    ordered = sorted(values)
    return ordered[max(0, ceil(share * len(ordered)) - 1)]


def middle(runs: Sequence[Figures], column: str) -> float:
    return median(run[column] for run in runs)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:#.3g}"


def heading(title: str, method: str) -> None:
    _titles.append(title)
    print(f"\n## {title}\n\n{method}", flush=True)


def table(first_column: str, rows: Mapping[str, Sequence[Figures]]) -> None:
    columns = list(next(iter(rows.values()))[0])
    print(f"\n| {' | '.join([first_column, *columns])} |\n|---|{'--:|' * len(columns)}")
    for label, runs in rows.items():
        print(f"| {' | '.join([label, *(_cell([run[column] for run in runs]) for column in columns)])} |")
    print(flush=True)


def _cell(values: list[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return low if low == high else f"{number(median(values))} ({low} to {high})"


def target(what: str, value: float, goal: tuple[str, float] | None = None, unit: str = "") -> None:
    """A figure and, if it has a goal such as ("at most", 4), whether that was met."""
    verdict = ""
    if goal is not None:
        relation, bound = goal
        verdict = f"; target {relation} {bound:g}{unit}: **{'met' if RELATIONS[relation](value, bound) else 'missed'}**"
    print(f"- {what}: {number(value)}{unit}{verdict}", flush=True)


def cut_off(what: str, value: float, bound: float, unit: str) -> None:
    """A time that had reached `value` when we stopped waiting. That can show a miss, but never success."""
    verdict = "missed" if value >= bound else "not measured"
    print(f"- {what}: cut off at {number(value)}{unit}; target at most {bound:g}{unit}: **{verdict}**", flush=True)


def not_measured(what: str, why: object) -> None:
    print(f"- {what}: **not measured**, since {why}", flush=True)


def summary() -> None:
    """A row for each workload that has compared aiolock with a peer."""
    columns = list(dict.fromkeys(column for row in _ratios.values() for column in row))
    if columns:
        heading("Beside the peers", "aiolock's median over that of the peer that is best at that figure.")
        print(f"\n| Workload | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        for title, row in _ratios.items():
            print(f"| {' | '.join([title, *(row.get(column, '') for column in columns)])} |")


class Comparison:
    """The runs of several contenders on one workload."""

    def __init__(self, runs: dict[Contender, list[Figures]], ours: Contender = AIOLOCK) -> None:
        self.runs = runs
        self._ours = ours

    def median(self, column: str, contender: Contender | None = None) -> float:
        return middle(self.runs[contender or self._ours], column)

    def best_peer(self, column: str) -> Contender | None:
        """The best at this one figure: highest for a rate, else lowest."""
        best = max if column.endswith("/s") else min
        return best((each for each in self.runs if each.peer), key=lambda each: self.median(column, each), default=None)

    def show(self, ratio_of: str) -> None:
        rows = self.runs
        if best := self.best_peer(ratio_of):
            title, base = f"{ratio_of} over the best peer's", self.median(ratio_of, best)
            if ratio_of.endswith("/s"):
                self._note_ratio("Rate", ratio_of, best)
            rows = {each: [run | {title: self.median(ratio_of, each) / base} for run in rows[each]] for each in rows}
        table("Lock", {each.label: runs for each, runs in rows.items()})

    def ratio(self, what: str, column: str, goal: tuple[str, float] | None, to: Contender | None = None) -> None:
        """aiolock's median over that of `to`, by default the best peer. Nothing if that one did not run."""
        other = to or self.best_peer(column)
        if other is not None and other in self.runs:
            whose = other.label if to else f"the best peer ({other.label})"
            target(f"{what}, against {whose}", self.median(column) / self.median(column, other), goal, "x")
            if to is None:
                self._note_ratio(what, column, other)

    def _note_ratio(self, what: str, column: str, peer: Contender) -> None:
        _ratios.setdefault(_titles[-1], {})[what] = f"{number(self.median(column) / self.median(column, peer))}x"
