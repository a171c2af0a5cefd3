"""Each kind against the others, on a full server, with lost replies and under the smallest ACL."""

import asyncio
import itertools

import pytest

from aiolock import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    LockConflictError,
    LockLostError,
    LockUnavailableError,
)

from ..support.acl import COMMANDS, KEYS, OUR_CHANNELS, REDISSON_CHANNELS, denied
from ..support.sites import fill, keys, owners, queue_up, soon, take
from ..support.waiting import LONG, cancel, use

NAME = "lock:job"

KINDS = {
    "mutex": AsyncRedisLock,
    "multilock": lambda client, name, **options: AsyncRedisMultiLock(client, [name, f"{name}:2"], **options),
    "read": lambda *args, **options: AsyncRedisReadWriteLock(*args, **options).read,
    "write": lambda *args, **options: AsyncRedisReadWriteLock(*args, **options).write,
    "semaphore 1": lambda *args, **options: AsyncRedisSemaphore(*args, 1, **options),
    "semaphore 2": lambda *args, **options: AsyncRedisSemaphore(*args, 2, **options),
}
FAMILIES = [{"mutex", "multilock"}, {"read", "write"}]
STRANGERS = [pair for pair in itertools.permutations(KINDS, 2) if set(pair) not in FAMILIES]

# Beyond the mutex's smallest ACL.
FOR_SHARED_KINDS = ["+hdel"]
FOR_TRANSACTIONS = ["+multi", "+exec", "+watch"]


def make(kind, client, name=NAME, lease=LONG, **options):
    return KINDS[kind](client, name, lease=lease, **options)


async def test_one_kind_on_anothers_name_is_a_conflict_and_changes_nothing(site):
    for held, wanted in STRANGERS:
        async with make(held, site.client) as hold:
            before = site.admin(NAME).hgetall(NAME), sorted(site.keys())
            for client in site.client, site.rival:
                lock = make(wanted, client, wait=5)
                for attempt in lock.acquire, lock.try_acquire, lock.force_release:
                    with pytest.raises(LockConflictError):
                        await attempt()
                assert await owners(lock) == [hold.owner] and not await lock.owned()
            assert (site.admin(NAME).hgetall(NAME), sorted(site.keys())) == before, (held, wanted)
        assert site.keys() == []


async def test_a_name_that_is_only_waited_for_is_in_use_too(site, spawn, no_timer):
    for queued, wanted in STRANGERS:
        site.admin(NAME).set(NAME, "another library's", ex=LONG)
        waiter = await queue_up(spawn, make(queued, site.client))
        site.admin(NAME).delete(NAME)
        with pytest.raises(LockConflictError):
            await make(wanted, site.rival).try_acquire()
        await (await soon(waiter)).release()
        assert site.keys() == [], (queued, wanted)


@pytest.mark.parametrize("kind", ["read", "write", "semaphore 2"])
async def test_a_name_kept_by_min_hold_is_still_a_mutexs(client, kind):
    await use(make("mutex", client, min_hold=LONG))
    with pytest.raises(LockConflictError, match="mutex"):
        await make(kind, client).try_acquire()


@pytest.mark.parametrize("kind", KINDS)
async def test_application_data_is_a_conflict_and_is_left_alone(server, client, kind):
    server.admin.hset(NAME, "stock", 5)
    server.admin.expire(NAME, LONG)
    for attempt in make(kind, client).try_acquire, make(kind, client).force_release:
        with pytest.raises(LockConflictError):
            await attempt()
    assert server.admin.hgetall(NAME) == {"stock": "5"} and keys(server) == [NAME]


async def test_a_full_server_refuses_new_holds_but_renews_and_releases(server, client, warnings_logged):
    holds = {kind: await take(make(kind, client, kind, lease=1.5)) for kind in KINDS}
    fill(server)
    server.admin.script_flush()
    for kind in KINDS:
        with pytest.raises(LockUnavailableError, match="maxmemory"):
            await make(kind, client, "new").try_acquire()
    await asyncio.sleep(2)
    for kind, hold in holds.items():
        assert await owners(make(kind, client, kind)) == [hold.owner]
        await hold.release()
    assert keys(server) == []
    assert warnings_logged() == []


@pytest.mark.parametrize("kind", ["read", "write", "semaphore 1"])
async def test_a_full_server_still_serves_the_queue(server, client, rival, spawn, no_timer, kind):
    async with make("write" if kind == "read" else kind, client):
        quitter, waiter = [await queue_up(spawn, make(kind, rival)) for _ in range(2)]
        fill(server)
        await cancel(quitter)
    await (await soon(waiter)).release()
    assert keys(server) == []


@pytest.mark.parametrize("kind", ["read", "write", "semaphore 1", "semaphore 2"])
async def test_lost_replies_take_and_free_one_place(server, proxy, flaky, warnings_logged, kind):
    lock = make(kind, flaky, wait=0)
    proxy.lose_reply_to = NAME.encode()
    async with lock as hold:
        proxy.lose_reply_to = NAME.encode()
        await hold.extend()
        assert [(each.owner, each.count, each.fence) for each in (await lock.info()).holders] == [
            (hold.owner, 1, hold.fence)
        ]
        proxy.lose_reply_to = NAME.encode()
    assert proxy.replies_lost == 3
    assert keys(server) == [] and warnings_logged() == []


@pytest.mark.parametrize("kind", ["read", "semaphore 2"])
async def test_a_repeated_release_spares_the_other_holder(client, proxy, flaky, kind):
    async with make(kind, client) as staying:
        async with make(kind, flaky):
            proxy.lose_reply_to = NAME.encode()
        assert proxy.replies_lost == 1
        assert await owners(make(kind, client)) == [staying.owner]


@pytest.fixture
def user(server, closing):
    """user(*rules) returns a client that may do what the mutex needs, and what `rules` add."""

    def connect(*rules):
        mutex = *KEYS, *OUR_CHANNELS, *REDISSON_CHANNELS, *COMMANDS
        server.admin.execute_command("ACL", "SETUSER", "shop", "reset", "resetchannels", "on", ">pw", *mutex, *rules)
        return closing(server.client(username="shop", password="pw"))

    return connect


async def exercise(kind, client, spawn):
    lock = make(kind, client)
    async with make("write" if kind == "read" else kind, client) as first:
        await first.extend(2 * LONG)
        assert await lock.owned()
        quitter, waiter = [await queue_up(spawn, lock) for _ in range(2)]
        await cancel(quitter)
    await (await soon(waiter)).release()
    evicted = await take(lock)
    assert await lock.force_release()
    await evicted.wait_lost()
    with pytest.raises(LockLostError):
        await evicted.release()
    assert not await lock.force_release()


async def transact(client):
    async with make("mutex", client) as hold, hold.transaction() as tx:
        tx.set("lock:data", 1)  # the mutex's scripts need SET too
    return tx.results


@pytest.mark.parametrize("kind", ["multilock", "read", "write", "semaphore 1"])
async def test_each_kind_works_under_its_smallest_acl(server, user, spawn, no_timer, kind):
    await exercise(kind, user(*[] if kind == "multilock" else FOR_SHARED_KINDS), spawn)
    assert denied(server) == set() and keys(server) == []


@pytest.mark.parametrize("missing", FOR_SHARED_KINDS)
async def test_the_shared_kinds_need_each_addition(server, user, missing):
    lock = make("semaphore 1", user(*set(FOR_SHARED_KINDS) - {missing}))
    await asyncio.gather(use(lock), return_exceptions=True)
    assert denied(server) == {missing[1:]}


async def test_a_transaction_works_under_its_smallest_acl(server, user):
    assert await transact(user(*FOR_TRANSACTIONS)) == [True]
    assert denied(server) == set()


@pytest.mark.parametrize("missing", FOR_TRANSACTIONS)
async def test_a_transaction_that_is_refused_a_step_writes_nothing(server, user, warnings_logged, missing):
    with pytest.raises(LockUnavailableError, match=missing[1:]) as caught:
        await transact(user(*set(FOR_TRANSACTIONS) - {missing}))
    assert type(caught.value) is LockUnavailableError
    assert keys(server) == [] and warnings_logged() == []
