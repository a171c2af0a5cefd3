"""The check that a lock did lock. It needs no command, so it adds nothing to what is measured."""

from collections.abc import Iterable
from itertools import pairwise

Stay = tuple[float, float]  # when a body began and ended


class ExclusionError(Exception):
    pass


def check_exclusion(label: str, stays: Iterable[Stay]) -> None:
    ordered = sorted(stays)
    if overlaps := sum(entered < left for (_, left), (entered, _) in pairwise(ordered)):
        raise ExclusionError(f"{label}: {overlaps} of {len(ordered)} holders entered before the last had left")
