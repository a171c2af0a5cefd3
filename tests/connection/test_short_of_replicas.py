"""Under Sentinel, a master that is short of a replica needs a Sentinel's word."""

import asyncio
import contextlib

import pytest

from aiolock import AsyncRedisLock, LockLostError, LockUnavailableError
from aiolock._net.sentinel import SentinelMaster
from aiolock._net.witness import Naming, _Report

from ..support.observing import holds
from ..support.topologies import SentinelGroup, cut_off, role
from ..support.waiting import until, use

NEVER_DOWN = 60_000  # a busy machine must not start a failover of its own


@pytest.fixture
def group(request):
    with SentinelGroup(replicas=getattr(request, "param", 1), down_after_ms=NEVER_DOWN) as group:
        yield group


@pytest.fixture
def deaf(monkeypatch):
    """The client stays with its master, like one that has yet to hear the announcement."""
    adopt = SentinelMaster._adopt
    monkeypatch.setattr(SentinelMaster, "_adopt", lambda self, *args, **kw: self._known or adopt(self, *args, **kw))


BEFORE, BEGUN = Naming(0, True, ("old", 1)), Naming(0, False, ("old", 1))
PROMOTED, FINISHED = Naming(1, False, ("old", 1)), Naming(1, True, ("new", 1))


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (BEFORE, BEFORE, "AGREES"),
        (BEFORE, BEGUN, "OBJECTS"),
        (BEFORE, PROMOTED, "OBJECTS"),
        (BEFORE, FINISHED, "OBJECTS"),
        (BEGUN, BEFORE, "AGREES"),  # the failover was called off
        (PROMOTED, BEFORE, "ABSTAINS"),
        (PROMOTED, PROMOTED, "OBJECTS"),
        (PROMOTED, FINISHED, "OBJECTS"),
        (FINISHED, BEFORE, "ABSTAINS"),
        (FINISHED, PROMOTED, "ABSTAINS"),
        (FINISHED, FINISHED, "AGREES"),
        (FINISHED, FINISHED._replace(epoch=0), "AGREES"),  # the Sentinels were set up anew
    ],
)
def test_what_a_sentinel_at_one_stage_of_a_failover_tells_a_client_at_another(ours, theirs, verdict):
    assert _Report(theirs, ["master"], 1, quorate=True).verdict(ours).name == verdict


@pytest.mark.full
async def test_a_replica_and_one_of_two_listed_sentinels_die_and_nobody_notices(group, closing, warnings_logged):
    client = closing(group.client(listed=group.sentinels[:2]))
    async with AsyncRedisLock(client, "held", lease=0.6):
        group.sentinels[0].kill()
        group.replicas[0].kill()
        for _ in range(20):
            await use(AsyncRedisLock(client, "lock", wait=0))
        await use(AsyncRedisLock(closing(group.client(listed=group.sentinels[:2], client_name="new")), "lock", wait=0))
    assert warnings_logged() == []


@pytest.mark.full
async def test_a_short_lease_outlives_a_frozen_replica_and_a_frozen_sentinel(group, closing):
    client = closing(group.client())
    await use(AsyncRedisLock(client, "lock"))
    async with AsyncRedisLock(client, "short", lease=0.3):
        with group.replicas[0].paused(), group.sentinels[0].paused():
            for _ in range(50):
                await use(AsyncRedisLock(client, "lock", wait=0))
            await asyncio.sleep(0.5)


async def test_with_neither_a_replica_nor_a_quorum_nothing_counts(group, closing):
    client = closing(group.client())
    hold = await AsyncRedisLock(client, "held", lease=1.5).acquire()
    for server in (*group.sentinels[1:], *group.replicas):
        server.kill()
    fresh = closing(group.client(client_name="fresh"))  # it never sees the replica
    attempts = [AsyncRedisLock(each, f"lock:{i}", wait=0).acquire() for i, each in enumerate((client, fresh))]
    for error in await asyncio.gather(*attempts, return_exceptions=True):
        assert isinstance(error, LockUnavailableError) and "no Sentinel that reaches a quorum" in str(error)
    with pytest.raises(LockLostError):
        await hold.release()
    await until(lambda: not group.master.admin.exists("lock:0", "lock:1"), 5)
    await use(AsyncRedisLock(client, "lock:0", wait=0, replicas=0))


@pytest.mark.full
async def test_healthy_replicas_need_no_sentinel(group, closing):
    lock = AsyncRedisLock(closing(group.client()), "lock", wait=0)
    await use(lock)
    for sentinel in group.sentinels:
        sentinel.kill()
    async with lock as hold:
        assert holds(group.replicas[0], hold)


@pytest.mark.full
async def test_an_acquire_waits_for_the_sentinels_to_come_back(group, closing):
    lock = AsyncRedisLock(closing(group.client()), "lock", wait=30)
    await use(lock)
    cut_off(group.replicas[0])
    with contextlib.ExitStack() as frozen:
        for sentinel in group.sentinels:
            frozen.enter_context(sentinel.paused())
        attempt = asyncio.create_task(use(lock))
        assert not (await asyncio.wait([attempt], timeout=2))[0]
    await attempt


@pytest.mark.full
@pytest.mark.parametrize("group", [1, 2], indirect=True)
async def test_the_old_master_grants_nothing_and_its_renewals_move_no_deadline(group, closing, deaf):
    client = closing(group.client())
    hold = await AsyncRedisLock(client, "held", lease=60).acquire()
    await asyncio.to_thread(group.fail_over)
    calls = AsyncRedisLock(client, "lock", wait=0).acquire(), hold.extend(600)
    for error in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(error, LockUnavailableError)
    assert role(group.master) == "master" and group.master.admin.pttl("held") > 60_000
    assert hold.remaining < 60


@pytest.mark.full
@pytest.mark.parametrize("group", [1, 2], indirect=True)
async def test_an_acquire_during_a_manual_failover_is_granted_by_the_new_master(group, closing):
    lock = AsyncRedisLock(closing(group.client()), "lock", wait=30)
    await use(lock)
    new = await asyncio.to_thread(group.fail_over)
    async with lock as hold:
        assert holds(new, hold)
