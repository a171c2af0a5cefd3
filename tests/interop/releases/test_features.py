"""What 0.2 and the working tree both have, used by both on one name."""

import pytest
import redis

from ...support.servers import wait_until
from .history import falling_fences, overlaps
from .pairings import between, both_ways
from .test_additions import MANY, WOKEN, holders, on_each_topology
from .test_sharing import ENOUGH, fill

pytestmark = between(*both_ways("0.2"))


@on_each_topology
def test_weights_add_up(meet, topology):
    one, other, _ = meet("semaphore", topology)
    heavy = one.take(limit=5, permits=3)
    assert other.take(limit=5, permits=3) is None
    assert other.take(limit=5, permits=2) and one.take(limit=5, permits=1) is None
    assert holders(one, "permits") == holders(other, "permits") == [2, 3]
    assert other.force_release(heavy["owner"]) and one.told(heavy["owner"], WOKEN)
    assert other.take(limit=5, permits=3, wait=WOKEN) and one.take(limit=5, permits=1) is None


def test_weighted_holders_take_turns(meet):
    one, other, _ = meet("semaphore", "single")
    for side in one, other:
        side.contend(tasks=3, limit=5, permits=2)
    wait_until(lambda: min(one.passes(), other.passes()) >= ENOUGH, 60)
    history = one.finish() + other.finish()
    assert not overlaps(history, permits=2) and not falling_fences(history, permits=2)


def test_each_resizable_side_keeps_to_its_own_limit(meet):
    one, other, _ = meet("semaphore", "single")
    assert one.take(limit=1, resizable=True)
    assert [bool(other.take(limit=3, resizable=True)) for _ in range(3)] == [True, True, False]
    assert one.take(limit=3, resizable=True) is None and one.take(limit=4, resizable=True)


def test_both_keep_one_index(meet, urls):
    one, other, _ = meet("semaphore", "single")
    crowd = [(side, side.take(limit=MANY)) for side in [one, other] * (MANY // 2)]
    with redis.Redis.from_url(urls["single"][0]) as admin:
        assert admin.hexists(one.name(), "aiolock:indexed")
    assert holders(one) == holders(other) == sorted(holder["owner"] for _, holder in crowd)
    for (side, holder), successor in zip(crowd, [other, one], strict=False):
        assert successor.take(limit=MANY) is None
        side.release(holder["owner"])
        assert successor.take(limit=MANY)
    assert one.take(limit=MANY) is None


@on_each_topology
@pytest.mark.parametrize("name", ["mutex", "read-write", "semaphore"])
def test_a_detached_hold_is_adopted_there_and_back(meet, name, topology):
    one, other, kind = meet(name, topology)
    first, *_ = fill(one, kind)
    second = other.adopt(one.detach(first["owner"]))
    assert one.take() is None and other.extend(second["owner"])
    third = one.adopt(other.detach(second["owner"]))
    assert other.take() is None and first["fence"] < second["fence"] < third["fence"]
    one.release(third["owner"])
    assert other.take()


@on_each_topology
def test_a_compat_token_works_in_the_other_version(meet, topology):
    one, other, _ = meet("mutex", topology)
    assert one.by_token("job-17", "acquire")
    assert other.by_token("job-17", "owned") and not other.by_token("job-18", "owned")
    assert not other.by_token("job-18", "acquire")
    assert other.by_token("job-17", "extend", 100) and 100 < holders(one, "remaining")[0] <= 130
    other.by_token("job-17", "release")
    assert not one.by_token("job-17", "owned") and other.take()
