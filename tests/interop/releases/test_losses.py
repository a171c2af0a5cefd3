"""A hold is forced out, or its key vanishes, while two versions share the name."""

import time

import pytest
import redis

from ...support.servers import wait_until
from .pairings import between, both_ways, released_first
from .test_additions import WOKEN, line_up
from .test_sharing import fill

RESERVED = 0.7  # a little under the 0.75 s for which a forced-out holder's place is kept

on_each_queue = pytest.mark.parametrize(
    ("name", "topology"),
    [("mutex", "single"), ("mutex", "cluster"), ("read-write", "single"), ("semaphore", "cluster")],
)


@between(*both_ways("0.2"))
def test_a_forced_release_tells_the_others_holder(pair):
    one, other, kind = pair
    holder, *_ = fill(one, kind, lease=600)  # so that no renewal finds out
    assert not one.told(holder["owner"], 0.01)
    assert other.force_release(holder["owner"])
    assert one.told(holder["owner"], WOKEN)


@released_first
@on_each_queue
@pytest.mark.parametrize("holding", ["released", "new"])
def test_a_released_waiter_waits_out_the_reservation_of_a_forced_release(meet, name, topology, holding):
    old, new, kind = meet(name, topology)
    holder, *_ = fill(new if holding == "new" else old, kind)
    line_up(old, False)
    forced = time.monotonic()
    assert new.force_release(holder["owner"])
    [passed] = old.finish()
    assert RESERVED < passed["entered"] - forced < WOKEN and min(passed["fences"].values()) > holder["fence"]


@released_first
@on_each_queue
def test_a_forced_out_holders_release_ends_its_reservation_for_a_released_process(meet, name, topology):
    old, new, kind = meet(name, topology)
    holder, *_ = fill(new, kind)
    forced = time.monotonic()
    assert new.force_release(holder["owner"])
    assert old.take() is None or time.monotonic() - forced > RESERVED
    new.give_up(holder["owner"])
    wait_until(lambda: holder["owner"] not in owners(old), RESERVED / 2)
    assert old.take()


def owners(side):
    info = side.info()
    return [holder["owner"] for holder in info["holders"]] if info else []


@pytest.fixture
def admin(urls):
    with redis.Redis.from_url(urls["single"][0]) as admin:
        yield admin


def delete_once_it_listens(admin, name, channel):
    wait_until(lambda: admin.pubsub_channels(f"*{name}*{channel}*"))
    assert admin.delete(name)


@released_first
@pytest.mark.parametrize("name", ["mutex", "read-write"])
def test_a_released_waiter_stays_behind_one_that_waits_for_a_vanished_holder(meet, admin, name):
    old, new, _ = meet(name, "single")
    holder = new.take()
    delete_once_it_listens(admin, new.name(), ":held:")
    new.queue()
    wait_until(lambda: owners(new) == [holder["owner"]] and new.info()["waiting"] == 1)
    old.queue()
    wait_until(lambda: old.passes() or (old.info() or {}).get("waiting") == 2 or new.passes())
    left = time.monotonic()
    new.give_up(holder["owner"])
    [ahead], [behind] = new.finish(), old.finish()
    assert ahead["left"] < behind["entered"] < left + WOKEN


@between(*both_ways("0.2"))
def test_a_vanished_holder_of_the_other_version_is_not_waited_for(meet, admin):
    """That protection takes two new processes. Without them the name must still be usable."""
    one, other, _ = meet("mutex", "single")
    holder = one.take()
    delete_once_it_listens(admin, one.name(), ":evicted")
    successor = other.take(wait=WOKEN)
    assert successor["fence"] > holder["fence"] and not one.extend(holder["owner"])
    one.give_up(holder["owner"])
    assert other.extend(successor["owner"])
