"""Users that may do only so much."""

import asyncio

import pytest

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support.acl import COMMANDS, KEYS, OUR_CHANNELS, REDISSON_CHANNELS, denied
from ..support.internals import keys_of
from ..support.queues import no_polling, pushed_hand_off, until_listening, within
from ..support.redisson import RedissonLock, channel_of
from ..support.servers import Server
from ..support.waiting import LONG, cancel, until, until_waiting, use

NAME = "lock:job"


@pytest.fixture
def user(server, closing):
    """user(*rules) returns a client of a user that has those rules alone."""

    def make(*rules):
        server.admin.execute_command("ACL", "SETUSER", "shop", "reset", "resetchannels", "on", ">secret", *rules)
        return closing(server.client(username="shop", password="secret"))

    return make


def pings(server):
    return server.admin.info("commandstats")["cmdstat_ping"]["calls"]


async def test_everything_works_under_the_smallest_acl(server, user, no_timer, quick_sweeps, warnings_logged):
    one, two = (user(*KEYS, *OUR_CHANNELS, *REDISSON_CHANNELS, *COMMANDS) for _ in range(2))
    lock, other = (AsyncRedisLock(each, NAME, lease=LONG) for each in (one, two))
    await pushed_hand_off(server.admin, one, two, NAME)

    async with lock as hold, lock:
        await hold.extend(2 * LONG)
        assert await lock.owned() and (await other.info()).holders[0].count == 2
        assert await other.try_acquire() is None
        quitter = asyncio.create_task(use(other))
        await until_listening(server.admin, NAME)
        before = pings(server)
        await until(lambda: pings(server) > before or denied(server))
        await cancel(quitter)
        # A waiter that never answers its turn.
        server.admin.zadd(keys_of(NAME.encode())[1], {"gone:1 mutex P": 1})
        waiter = asyncio.create_task(use(other))
        await until_listening(server.admin, NAME)
    server.admin.delete(NAME)  # as when that turn runs out
    await asyncio.wait_for(asyncio.gather(use(lock), waiter), 30)

    java = RedissonLock(server.admin, NAME, LONG)
    assert java.try_lock()
    with no_polling():
        waiter = asyncio.create_task(use(lock))
        await until(lambda: channel_of(NAME) in server.admin.pubsub_channels())
        java.unlock()
        await asyncio.wait_for(waiter, 30)
    assert java.try_lock() and await lock.force_release()

    assert denied(server) == set()
    assert [message for message in warnings_logged() if "deadlock" not in message] == []


@pytest.mark.parametrize("name", [NAME, "lock:{tag}:job"])
async def test_a_user_limited_to_a_prefix_is_pushed_its_turn(server, user, no_timer, warnings_logged, name):
    """Redisson's channel is outside the prefix, and the refused publish fails no release."""
    await pushed_hand_off(server.admin, *(user(*KEYS, *OUR_CHANNELS, "+@all") for _ in range(2)), name)
    assert warnings_logged() == []


async def test_a_name_outside_the_prefix_is_unavailable(server, user):
    lock = AsyncRedisLock(user(*KEYS, *OUR_CHANNELS, "+@all"), "job")
    with within(2), pytest.raises(LockUnavailableError, match=r"(?i)permissions"):
        await lock.acquire()
    assert server.admin.keys() == []


async def test_a_user_without_scripts_is_unavailable(user):
    with within(2), pytest.raises(LockUnavailableError, match="eval"):
        await AsyncRedisLock(user("~*", "&*", "+@all", "-@scripting"), NAME).try_acquire()


async def take_turns_twice(holder, waiter):
    lock = AsyncRedisLock(waiter, NAME, lease=LONG)
    for _ in range(2):
        order, waiters = [], []
        async with AsyncRedisLock(holder, NAME, lease=LONG):
            for number in range(3):
                waiters.append(asyncio.create_task(use(lock, lambda n=number, order=order: order.append(n))))
                await until_waiting(lock, number + 1)
        await asyncio.wait_for(asyncio.gather(*waiters), 30)
        assert order == [0, 1, 2]
    assert await lock.info() is None


@pytest.mark.parametrize("rules", [["+@all"], ["&*", "+@all", "-@pubsub"]], ids=["no channels", "no commands"])
async def test_a_user_without_pub_sub_polls_in_order_and_is_warned_once(user, no_timer, warnings_logged, rules):
    await take_turns_twice(user(*KEYS, *rules), user(*KEYS, *rules))
    assert ["poll" in message for message in warnings_logged()] == [True]


async def test_a_server_without_subscriptions_is_polled_with_one_warning(closing, no_timer, warnings_logged):
    """Redisson 2541: behind a proxy that refuses SUBSCRIBE, waiters never acquired."""
    with Server('rename-command SUBSCRIBE ""', 'rename-command UNSUBSCRIBE ""') as server:
        await take_turns_twice(closing(server.client()), closing(server.client()))
    assert ["poll" in message for message in warnings_logged()] == [True]


async def test_a_waiter_that_loses_its_channels_still_enters(server, client, user, no_timer):
    async with AsyncRedisLock(client, NAME, lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(user(*KEYS, *OUR_CHANNELS, "+@all"), NAME)))
        await until_listening(server.admin, NAME)
        server.admin.execute_command("ACL", "SETUSER", "shop", "resetchannels")
    await asyncio.wait_for(waiter, 30)


async def test_a_holder_that_may_not_publish_delays_a_listener_by_one_look(server, client, user, monkeypatch):
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 0.5)
    async with AsyncRedisLock(user(*KEYS, "+@all"), NAME, lease=LONG):
        waiter = asyncio.create_task(use(AsyncRedisLock(client, NAME)))
        await until_listening(server.admin, NAME)
    await asyncio.wait_for(waiter, 30)
