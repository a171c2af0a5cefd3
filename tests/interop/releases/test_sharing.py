"""Processes of each release and of the working tree share locks."""

import socket
import time
from datetime import UTC, datetime, timedelta

import pytest

from ...support.servers import wait_until
from .history import falling_fences, overlaps
from .pairings import between
from .release import NEW
from .side import Side

ENOUGH = 30  # passes for each side
FAR_AHEAD = 20 * ENOUGH


def fill(side, kind, **options):
    """Take every permit. The wait lets a Redlock's slower servers catch up with an earlier release."""
    holders = [side.take(wait=10, **options) for _ in range(kind.permits)]
    assert all(holders)
    return holders


def check_contention(pair):
    one, other, kind = pair
    one.contend(tasks=4)
    wait_until(one.passes)
    other.contend(tasks=4)

    def decided():  # in passes, not seconds, so that a slow machine starves nobody
        counts = one.passes(), other.passes()
        return (min(counts) >= ENOUGH or max(counts) >= FAR_AHEAD) and counts

    assert min(wait_until(decided, 60)) >= ENOUGH, "a side starved"
    history = one.finish() + other.finish()
    assert not overlaps(history, kind.permits), "holds overlap"
    assert not falling_fences(history, kind.permits), "fences fall"


def check_exclusion(pair):
    one, other, kind = pair
    holders = fill(one, kind)
    assert other.take() is None, "both sides hold it"
    for holder in holders:
        one.release(holder["owner"])
    assert fill(other, kind)[0]["fence"] > holders[-1]["fence"]


def check_order(pair):
    one, other, kind = pair
    holder, *_ = fill(one, kind)
    for place, side in enumerate([other, one, one, other, other, one], 1):
        side.queue()
        if kind.fair:
            wait_until(lambda place=place: one.info()["waiting"] == other.info()["waiting"] == place)
    released = time.monotonic()
    one.release(holder["owner"])
    history = sorted(one.finish() + other.finish(), key=lambda each: each["entered"])
    assert len(history) == 6 and history[0]["entered"] > released, "a waiter did not wait"
    # A waiter that nobody wakes looks for itself after 5 s.
    assert history[-1]["entered"] - released < 4, "a waiter was not woken"
    if kind.fair:
        assert history == sorted(history, key=lambda each: each["asked"]), "a waiter was overtaken"


def check_info(pair, reader=False):
    one, other, kind = pair
    label = 'café "7": a|b\n'
    before = datetime.now(UTC) - timedelta(seconds=1)
    taken = fill(one, kind, label=label, lease=100, reader=reader)
    seen = sorted(other.info()["holders"], key=lambda holder: holder["fence"])
    assert len(seen) == len(taken)
    for holder, truth in zip(seen, taken, strict=True):
        expected = {**truth, "count": 1, "host": socket.gethostname(), "label": label}
        assert {field: holder[field] for field in expected} == expected, "a holder is misread"
        assert 70 < holder["remaining"] <= 100.001
        assert before <= datetime.fromisoformat(holder["acquired_at"]) <= datetime.now(UTC)


def check_force_release(pair, by_owner=True, reader=False):
    one, other, kind = pair
    first, *rest = fill(one, kind, reader=reader)
    assert not other.force_release("somebody else", reader)
    assert one.extend(first["owner"])
    assert other.force_release(first["owner"] if by_owner else None, reader)
    assert not one.extend(first["owner"]), "the holder is still there"
    assert [one.extend(holder["owner"]) for holder in rest] == [by_owner] * len(rest)
    assert other.take(wait=10)["fence"] > first["fence"]


@pytest.mark.parametrize("check", [check_contention, check_exclusion, check_order, check_info])
def test_the_versions_agree(pair, check):
    check(pair)


@pytest.mark.parametrize("by_owner", [True, False], ids=["by owner", "whoever holds it"])
def test_each_can_force_the_other_out(pair, by_owner):
    check_force_release(pair, by_owner)


def test_each_enters_when_the_others_lease_ends(pair):
    one, other, kind = pair
    for holder in fill(one, kind, lease=0.2, renew=False):
        assert other.take(wait=10)["fence"] > holder["fence"]


@pytest.mark.parametrize("topology", ["single", "cluster"])
class TestReaders:
    @pytest.fixture
    def pair(self, meet, topology):
        return meet("read-write", topology)

    def test_they_share_and_keep_writers_out(self, pair):
        first = pair.one.take(reader=True)
        assert pair.other.take() is None
        assert pair.other.take(reader=True)["fence"] > first["fence"]

    def test_a_writer_keeps_them_out(self, pair):
        assert pair.one.take()
        assert pair.other.take(reader=True) is None

    @pytest.mark.parametrize("check", [check_info, check_force_release])
    def test_the_versions_agree(self, pair, check):
        check(pair, reader=True)


@between(("0.2", NEW))
@pytest.mark.parametrize(
    ("defect", "check", "complaint"),
    [
        ("other keys", check_contention, "holds overlap"),
        ("other keys", check_exclusion, "both sides hold it"),
        ("no queue", check_contention, "a side starved"),
        ("other fences", check_contention, "fences fall"),
        ("no labels", check_info, "a holder is misread"),
        ("no eviction", check_force_release, "the holder is still there"),
    ],
)
def test_an_incompatible_version_is_caught(meet, defect, check, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(meet("mutex", "single", defect))


def test_a_side_that_imports_another_copy_is_caught(tmp_path):
    side = Side(tmp_path)
    try:
        with pytest.raises(AssertionError, match="imported from outside"):
            side.start()
    finally:
        side.stop()
