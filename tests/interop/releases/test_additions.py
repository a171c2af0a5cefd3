"""What 0.1 lacks. In each test `user` uses it, and `plain` is a process of another version that doesn't."""

import socket
import time

import pytest
import redis

from ...support.servers import wait_until
from .faces import FACES
from .history import falling_fences, overlaps
from .pairings import between, both_ways
from .release import NEW
from .test_sharing import ENOUGH, fill

WOKEN = 4  # a waiter that nobody wakes looks for itself after 5 s
MANY = 26  # more than 24 holders have an index

on_each_topology = pytest.mark.parametrize("topology", ["single", "cluster"])
beside_any = between(("0.1", NEW), *both_ways("0.2"))
beside_the_first = between(("0.1", NEW))


def line_up(side, *readers):
    for place, reader in enumerate(readers, 1):
        side.queue(reader)
        wait_until(lambda place=place: side.info()["waiting"] == place)


def holders(side, field="owner"):
    return sorted(holder[field] for holder in side.info()["holders"])


@beside_any
def test_a_resizable_semaphore_mixes_with_an_equal_limit(meet):
    plain, user, kind = meet("semaphore", "single")
    plain.contend(tasks=4)
    user.contend(tasks=4, resizable=True)
    wait_until(lambda: min(plain.passes(), user.passes()) >= ENOUGH, 60)
    history = plain.finish() + user.finish()
    assert not overlaps(history, kind.permits) and not falling_fences(history, kind.permits)


@on_each_topology
@beside_any
def test_a_higher_limit_lets_no_other_process_past_its_own(meet, topology):
    plain, user, _ = meet("semaphore", topology)
    first = plain.take()
    added = [user.take(limit=4, resizable=True) for _ in range(3)]
    assert all(added) and user.take(limit=4, resizable=True) is None
    assert plain.extend(first["owner"])
    plain.release(first["owner"])  # which would raise if it saw a loss
    user.release(added.pop()["owner"])
    assert plain.take() is None
    user.release(added.pop()["owner"])
    assert plain.take()


@beside_any
def test_a_lower_limit_binds_only_those_who_have_it(meet):
    plain, user, _ = meet("semaphore", "single")
    first = plain.take()
    assert user.take(limit=1, resizable=True) is None
    second = plain.take()
    for holder in first, second:
        plain.release(holder["owner"])
    assert user.take(limit=1, resizable=True)
    assert plain.conflicts()


@on_each_topology
@beside_the_first
def test_a_weighted_name_refuses_the_first_releases_acquires_and_nothing_else(meet, topology):
    plain, user, _ = meet("semaphore", topology)
    one, other = (user.take(limit=5, permits=2) for _ in range(2))
    assert plain.conflicts(limit=5)
    assert holders(plain) == sorted([one["owner"], other["owner"]])
    assert plain.force_release(one["owner"])
    assert not user.extend(one["owner"]) and user.extend(other["owner"])
    assert user.take(limit=5, permits=4) is None
    assert user.take(limit=5, permits=3)


@on_each_topology
@pytest.mark.parametrize("name", ["mutex", "read-write", "semaphore"])
@beside_any
def test_the_others_waiter_waits_out_a_hand_over(meet, name, topology):
    plain, user, kind = meet(name, topology)
    first, *rest = fill(user, kind)
    line_up(plain, False)
    token = user.detach(first["owner"])
    assert first["owner"] in holders(plain) and plain.take() is None
    second = user.adopt(token)
    assert holders(plain, "fence") == [each["fence"] for each in (*rest, second)]
    released = time.monotonic()
    user.release(second["owner"])
    [passed] = plain.finish()
    assert 0 < passed["entered"] - released < WOKEN and min(passed["fences"].values()) > second["fence"]


@beside_any
def test_the_others_waiter_hears_that_an_adopter_has_shortened_the_lease(meet):
    plain, user, _ = meet("mutex", "single")
    token = user.detach(user.take()["owner"], 100)
    line_up(plain, False)
    adopted = time.monotonic()
    user.adopt(token, lease=0.3, renew=False)
    [passed] = plain.finish()
    assert 0.29 < passed["entered"] - adopted < WOKEN


@on_each_topology
@beside_any
def test_a_downgrade_lets_in_the_others_readers_and_no_writer(meet, topology):
    plain, user, _ = meet("read-write", topology)
    writer = user.take()
    line_up(plain, True, True, False)
    user.downgrade(writer["owner"])
    wait_until(lambda: plain.passes() >= 2, WOKEN)
    released = time.monotonic()
    user.release(writer["owner"])
    assert [(each["reader"], each["entered"] > released) for each in plain.finish()] == [
        (True, False),
        (True, False),
        (False, True),
    ]


@beside_the_first
def test_indexed_holders_share_a_limit_with_the_first_releases(meet, urls):
    plain, user, _ = meet("semaphore", "single")
    limit = MANY + 2
    crowd = [user.take(limit=limit) for _ in range(MANY)]
    with redis.Redis.from_url(urls["single"][0]) as admin:
        assert admin.hexists(user.name(), "aiolock:indexed")
    brief, lasting = plain.take(limit=limit, lease=1), plain.take(limit=limit)
    assert len(holders(plain)) == len(holders(user)) == limit
    # An index would not show 0.1's renewals, and would let this in as the first lease ends.
    assert user.take(limit=limit, wait=1.2) is None and plain.take(limit=limit) is None
    for holder in brief, lasting:
        plain.release(holder["owner"])
    crowd += [user.take(limit=limit) for _ in range(2)]
    assert all(crowd) and plain.take(limit=limit) is None
    assert plain.force_release(crowd[0]["owner"])
    assert user.take(limit=limit) and user.take(limit=limit) is None


@beside_any
def test_indexed_readers_keep_the_others_writer_out_to_the_last(meet):
    plain, user, _ = meet("read-write", "cluster")
    crowd = [user.take(reader=True) for _ in range(MANY)]
    line_up(plain, False)
    for holder in crowd:
        released = time.monotonic()
        user.release(holder["owner"])
    [passed] = plain.finish()
    assert 0 < passed["entered"] - released < WOKEN


@pytest.mark.parametrize(("name", "topology"), [("mutex", "single"), ("read-write", "cluster")])
@beside_any
def test_wait_released_sees_the_others_holder_leave(meet, name, topology):
    plain, user, _ = meet(name, topology)
    holder = plain.take()
    user.watch()
    assert user.watched(0.2) is None and plain.info()["waiting"] == 0
    plain.release(holder["owner"])
    assert user.watched(WOKEN) is True


@on_each_topology
@pytest.mark.parametrize("face", FACES)
@beside_any
def test_a_holder_through_another_interface_excludes_and_wakes(meet, face, topology):
    plain, user, _ = meet("mutex", topology)
    user.enter(face)
    assert plain.take() is None
    [holder] = plain.info()["holders"]
    assert holder["host"] == socket.gethostname() and holder["count"] == 1
    line_up(plain, False)
    released = time.monotonic()
    user.leave()
    [passed] = plain.finish()
    assert 0 < passed["entered"] - released < WOKEN and min(passed["fences"].values()) > holder["fence"]
