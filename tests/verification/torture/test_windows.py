"""Each open window explains an overlap within its bounds, and none beyond them."""

import pytest

from . import checker, windows
from .test_checker import held, history_of, wipe


def case(label, rival_at, window, *wipes, **evidence):
    """The first body runs from 10 to 20, and its deadline is 15."""
    holds = [held(10, 20, deadline=15), held(rival_at, rival_at + 0.001, worker=1)]
    return pytest.param(history_of(holds, *wipes, **evidence), window, id=label)


@pytest.mark.parametrize(
    ("history", "window"),
    [
        case("at the deadline", 15, windows.DEADLINE),
        case("before the deadline", 14.9, None),
        case("an old hold is flushed", 12, None, wipe(11)),
        case("young", 10.2, windows.YOUNG, wipe(10.1)),
        case("flushed young, met old", 10.4, None, wipe(10.1)),
        case("young, with no wipe", 10.2, None),
        case("a wipe before the hold", 10.2, None, wipe(9.9)),
        case("a wipe after the rival", 10.1, None, wipe(10.2)),
        case("a wipe of another name", 10.2, None, wipe(10.1, names="b")),
        case("stalled while young", 10.5, windows.YOUNG_AND_STALLED, wipe(10.1), stalls=[(10.2, 10.6)]),
        case("met well after that stall", 10.8, None, wipe(10.1), stalls=[(10.2, 10.6)]),
        case("paused", 11.8, windows.PAUSED, wipe(11), stalls=[(10.9, 12)]),
        case("the proxies stood still", 11.8, windows.PAUSED, wipe(11), stalls=[(10.9, 12)], worker=None),
        case("paused, but not waited for", 11.5, None, wipe(11), stalls=[(10.9, 12)]),
        case("paused briefly", 11.8, None, wipe(11), stalls=[(11, 11.5)]),
        case("one pause, recorded twice", 11.8, None, wipe(11), stalls=[(11, 11.5), (11, 11.5)]),
        case("paused, with no wipe", 11.8, None, stalls=[(10.9, 12)]),
        case("the rival was paused", 11.8, None, wipe(11), stalls=[(10.9, 12)], worker=1),
        case("late after a restart", 11.4, windows.LATE_BACK, wipe(11, "restart"), stalls=[(11, 11.3)]),
        case("a restart", 11.4, None, wipe(11, "restart")),
        case("as late after a flush", 11.4, None, wipe(11), stalls=[(11, 11.3)]),
        case("cut off", 12, windows.CUT_OFF, wipe(11), cut_off=[(10.5, 11.5)]),
        case("cut off from another server", 12, None, wipe(11), cut_off=[(10.5, 11.5)], port=2),
        case("cut off earlier", 12, None, wipe(11), cut_off=[(10, 10.5)]),
        case("cut off later", 12, None, wipe(11), cut_off=[(12.1, 13)]),
        case("cut off, with no wipe", 12, None, cut_off=[(10.5, 12.5)]),
        case("outlasts a force release", 11.8, windows.FORCED, wipe(11, "force release")),
        case("just after a force release", 11.7, None, wipe(11, "force release")),
        case("forced while young", 10.2, None, wipe(10.1, "force release")),
        case("forced once it had vanished", 11.6, windows.FORCED, wipe(11), wipe(11.5, "force release")),
        case("its replica was left out", 12, windows.LEFT_OUT, wipe(11, "replica left out")),
        case("a snapshot without a mutex", 12, None, wipe(11, "snapshot")),
        case("a Redis 6 Cluster", 12, windows.DEAF, wipe(11), deaf=True),
    ],
)
def test_bounds(history, window):
    assert [overlap.window for overlap in checker.overlaps(history, 2)] == [window]
    assert any(found.startswith("overlap") for found in checker.check(history, [], 2)) == (window is None)


def classed(holds, *wipes):
    return [overlap.window for overlap in checker.overlaps(history_of(holds, *wipes), 2)]


def test_a_grant_that_arrives_after_its_successors_is_the_one_exposed():
    late = held(10.5, 10.6, fence=10_000_000)
    assert classed([held(10.2, 12), late], wipe(10.1)) == [windows.YOUNG]
    assert classed([held(10.2, 12), late]) == [None]


def test_one_exposed_body_does_not_cover_for_another():
    assert classed([held(1, 9, deadline=2), held(3, 5), held(4, 6)]) == [windows.DEADLINE, None]
    readers = [held(1, 9, mode="read", deadline=2), held(1.5, 9, mode="read")]
    assert classed([*readers, held(3, 4)]) == [windows.DEADLINE, None]


@pytest.mark.parametrize(("cause", "window"), [("snapshot", windows.PERMIT), ("flush", None)])
def test_only_a_snapshot_loses_one_permit_of_several(cause, window):
    assert classed([held(at, 9, mode="permit") for at in (1, 3, 4)], wipe(2, cause)) == [window]
