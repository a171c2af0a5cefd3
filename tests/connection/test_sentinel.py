import asyncio
import sys
import traceback

import pytest
import redis.asyncio

from aiolock import AsyncRedisLock, LockLostError, LockUnavailableError

from ..support.grid import sample
from ..support.observing import channels, holds, until_extended, until_listening, until_renewed, waiting_on
from ..support.proxy import Proxy
from ..support.servers import HOST, free_port
from ..support.topologies import SentinelGroup, cut_off, role, wait_for_replicas
from ..support.waiting import our_tasks, until, use

# The promise is 3 s from the promotion. A client that misses the announcement takes 11 s.
FOLLOWS_WITHIN = 6
NEVER_DOWN = 60_000  # a busy machine must not start a failover of its own
PASSWORD, SENTINEL_PASSWORD = "open-sesame", "swordfish"


@pytest.fixture(scope="module")
def shared():
    with SentinelGroup(down_after_ms=NEVER_DOWN) as group:
        yield group


@pytest.fixture
def group(request):
    with SentinelGroup(**request.param) as group:
        yield group


def on_group(*settings):
    return pytest.mark.parametrize("group", settings, indirect=True, ids=lambda each: f"{each['replicas']} replicas")


def manual(replicas, **settings):
    return {"replicas": replicas, "down_after_ms": NEVER_DOWN, **settings}


@on_group({"replicas": 1}, pytest.param({"replicas": 2}, marks=pytest.mark.full))
async def test_holders_and_waiters_follow_when_the_master_is_killed(group, closing, no_timer):
    client, rival = closing(group.client()), closing(group.client())
    hold = await AsyncRedisLock(client, "renewed", lease=60).acquire()
    fixed = await AsyncRedisLock(client, "fixed", lease=60, renew=False).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, "renewed")))
    await until_listening(group.master, "renewed")
    await asyncio.to_thread(wait_for_replicas, group.master, len(group.replicas))

    new = await asyncio.to_thread(group.kill_master)
    async with asyncio.timeout(FOLLOWS_WITHIN):
        await until_listening(new, "renewed")
        await until_extended(new, hold)
        assert await AsyncRedisLock(rival, "fixed").try_acquire() is None
        assert not waiter.done()
        await hold.release()
        assert (await waiter).fence > hold.fence
    await fixed.release()
    assert not new.admin.exists("renewed", "fixed")


@on_group(manual(1), pytest.param(manual(2), marks=pytest.mark.full))
async def test_holders_and_waiters_leave_a_master_that_still_accepts_writes(group, closing, no_timer):
    client, rival, old = closing(group.client()), closing(group.client()), group.master
    renewed = await AsyncRedisLock(client, "renewed", lease=6).acquire()
    fixed = await AsyncRedisLock(client, "fixed", lease=60, renew=False).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, "fixed")))
    await until_listening(old, "fixed")

    new = await asyncio.to_thread(group.fail_over)
    async with asyncio.timeout(FOLLOWS_WITHIN):
        await until_listening(new, "fixed")
        await until(lambda: not channels(old, "fixed"))
        await until_renewed(new, "renewed")
        async with AsyncRedisLock(closing(group.client()), "newcomer") as hold:
            assert holds(new, hold)
            assert not holds(old, hold)
        assert new.admin.pttl("fixed") < 60_000  # checked, but not renewed
        assert not waiter.done()
        await fixed.release()
        assert (await waiter).fence > fixed.fence
    assert role(old) == "master"
    await renewed.release()
    assert not new.admin.exists("renewed", "fixed")


@on_group(manual(1))
async def test_what_the_new_master_never_saw_is_put_right_at_once(group, closing, no_timer):
    client, rival = closing(group.client()), closing(group.client())
    kept = await AsyncRedisLock(client, "kept", lease=600).acquire()
    await asyncio.to_thread(wait_for_replicas, group.master, 1)
    cut_off(group.replicas[0])
    renewed = await AsyncRedisLock(client, "renewed", lease=600).acquire()
    fixed = await AsyncRedisLock(client, "fixed", lease=600, renew=False).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(rival, "kept")))
    await until_listening(group.master, "kept")

    new = await asyncio.to_thread(group.fail_over)
    async with asyncio.timeout(FOLLOWS_WITHIN):
        await renewed.wait_lost()
        await fixed.wait_lost()
        await until(lambda: waiting_on(new, "kept") == 1)
        await kept.release()
        await waiter
    for hold in (renewed, fixed):
        with pytest.raises(LockLostError, match="failover"):
            await hold.release()


@on_group(manual(1))
@pytest.mark.full
async def test_a_hold_does_not_rely_on_an_extension_that_the_new_master_never_saw(group, closing):
    hold = await AsyncRedisLock(closing(group.client()), "extended", lease=60, renew=False).acquire()
    await asyncio.to_thread(wait_for_replicas, group.master, 1)
    cut_off(group.replicas[0])
    await hold.extend(600)

    new = await asyncio.to_thread(group.fail_over)
    await until(lambda: hold.lost or new.admin.pttl("extended") / 1000 >= hold.remaining, FOLLOWS_WITHIN)


@on_group(manual(1))
@pytest.mark.full
async def test_a_release_that_only_the_old_master_saw_still_frees_the_name(group, closing):
    """It falls in the second between the promotion and its announcement."""
    hold = await AsyncRedisLock(closing(group.client()), "lock", lease=600).acquire()
    await asyncio.to_thread(wait_for_replicas, group.master, 1)
    new = await asyncio.to_thread(group.fail_over)
    await hold.release()
    await until(lambda: not holds(new, hold), FOLLOWS_WITHIN)


@on_group(manual(1))
@pytest.mark.full
async def test_one_working_sentinel_is_enough_to_follow(group, closing, no_timer):
    """A manual failover needs no election. The two that fail come first in the client's list."""
    working, dead, stalled = group.sentinels
    client = closing(group.client())
    client.connection_pool.sentinel_manager.sentinels.reverse()
    dead.kill()
    with stalled.paused():
        hold = await AsyncRedisLock(client, "lock", lease=60, wait=0).acquire()
        waiter = asyncio.create_task(use(AsyncRedisLock(closing(group.client()), "lock")))
        await until_listening(group.master, "lock")
        new = await asyncio.to_thread(group.fail_over)
        async with asyncio.timeout(FOLLOWS_WITHIN):
            await until_listening(new, "lock")
            await until_extended(new, hold)
            await hold.release()
            await waiter

        # With no Sentinel at all, a client that knows the master carries on, even over a new connection. But that
        # master has no replica yet, so it takes replicas=0.
        working.kill()
        new.admin.client_kill_filter(_type="normal")
        async with AsyncRedisLock(client, "lock", wait=5, replicas=0) as hold:
            assert holds(new, hold)
        with pytest.raises(LockUnavailableError):  # one with the same settings would share what the first knows
            await AsyncRedisLock(closing(group.client(client_name="new")), "lock", wait=0).acquire()


@on_group(manual(1, password=PASSWORD, sentinel_password=SENTINEL_PASSWORD))
@pytest.mark.full
async def test_passwords_of_master_and_sentinels(group, closing, no_timer, caplog):
    def client(password=PASSWORD, sentinel_password=SENTINEL_PASSWORD, **settings):
        return closing(group.client(password=password, sentinel_kwargs={"password": sentinel_password}, **settings))

    caplog.set_level("DEBUG", "aiolock")
    for refused in (client(password="wrong-one"), client(sentinel_password="wrong-one"), client(service="unknown")):
        with pytest.raises(LockUnavailableError) as caught:
            await AsyncRedisLock(refused, "lock").acquire()
        told = "".join(traceback.format_exception(caught.value)) + caplog.text
        assert not [secret for secret in (PASSWORD, SENTINEL_PASSWORD, "wrong-one") if secret in told]

    hold = await AsyncRedisLock(client(), "lock", lease=60).acquire()
    waiter = asyncio.create_task(use(AsyncRedisLock(client(), "lock")))
    await until_listening(group.master, "lock")
    new = await asyncio.to_thread(group.fail_over)
    async with asyncio.timeout(FOLLOWS_WITHIN):
        await until_listening(new, "lock")
        await until_extended(new, hold)
        await hold.release()
        await waiter


async def test_a_replica_client_is_refused(shared, closing):
    with pytest.raises(ValueError, match="slave_for"):
        AsyncRedisLock(closing(shared.manager().slave_for(shared.SERVICE)), "lock")


async def test_an_unknown_service_is_unavailable_and_named(shared, closing):
    with pytest.raises(LockUnavailableError, match="no-such-service"):
        await AsyncRedisLock(closing(shared.client("no-such-service")), "lock").acquire()


def listeners(group):
    """Sentinels don't subscribe to each other, so these are all ours."""
    return [len(sentinel.admin.client_list(_type="pubsub")) for sentinel in group.sentinels]


async def test_every_sentinel_is_heard_once_and_only_while_needed(shared, closing, monkeypatch):
    client = closing(shared.client())
    await until(lambda: listeners(shared) == [0, 0, 0])
    monkeypatch.setattr("aiolock._core.runtime.SWEEP_EVERY", 0.1)
    taken = [await AsyncRedisLock(client, f"idle:{i}").acquire() for i in range(20)]
    await until(lambda: listeners(shared) == [1, 1, 1])

    assert shared.sentinels[1].admin.client_kill_filter(_type="pubsub") == 1
    await until(lambda: listeners(shared) == [1, 1, 1])

    for hold in taken:
        await hold.release()
    await until(lambda: listeners(shared) == [0, 0, 0] and not our_tasks())


PROGRAM = """
import asyncio, gc, sys, redis.asyncio
from aiolock import AsyncRedisLock

host, service, ending, *ports = sys.argv[1:]

async def main(turns):
    client = redis.asyncio.Sentinel([(host, int(port)) for port in ports]).master_for(service)
    lock, inside = AsyncRedisLock(client, "shutdown"), asyncio.Event()

    async def hold():
        async with lock:
            inside.set()
            await asyncio.Future()

    if ending == "released":
        await (await lock.acquire()).release()
        return
    tasks = [asyncio.create_task(hold()) for _ in range(3)]
    if ending == "holding":
        await inside.wait()
    for _ in range(turns):
        await asyncio.sleep(0)

for turns in range(40 if ending == "connecting" else 1):
    asyncio.run(main(turns))
    gc.collect()
"""


@pytest.mark.parametrize("ending", sample(["released", "holding", "connecting"], "holding"))
async def test_a_program_ends_without_a_warning_or_a_hold(shared, ending):
    arguments = [HOST, shared.SERVICE, ending, *(str(sentinel.port) for sentinel in shared.sentinels)]
    command = [sys.executable, "-W", "error", "-c", PROGRAM, *arguments]
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    _, errors = await process.communicate()
    assert not errors, errors.decode()
    assert process.returncode == 0
    assert not shared.master.admin.exists("shutdown")
    assert not waiting_on(shared.master, "shutdown")


@pytest.mark.full
async def test_distant_sentinels_are_heard_beside_one_that_refuses_at_once(closing):
    with (
        SentinelGroup(down_after_ms=NEVER_DOWN) as group,
        Proxy(group.sentinels[0].port) as one,
        Proxy(group.sentinels[1].port) as two,
    ):
        one.reply_delay = two.reply_delay = 0.15
        manager = redis.asyncio.Sentinel([(HOST, port) for port in (free_port(), one.port, two.port)])
        hold = await AsyncRedisLock(closing(manager.master_for(group.SERVICE)), "far", lease=600).acquire()
        promoted = await asyncio.to_thread(group.fail_over)
        promoted.admin.delete("far")
        await asyncio.wait_for(hold.wait_lost(), 9)  # the old master closes its connections after 11 s
