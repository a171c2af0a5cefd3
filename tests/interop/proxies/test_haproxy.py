"""HAProxy in TCP mode."""

import asyncio

from aiolock import AsyncRedisLock

from ...cli.test_doctor import not_ok
from ...support.servers import HOST
from ...support.topologies import Replicated
from ...support.waiting import now, until, until_waiting, use
from .programs import HAProxy


async def test_the_doctor_finds_nothing(haproxy, aiolock):
    result = await aiolock("doctor", url=haproxy.url)
    assert (result.status, not_ok(result.out)) == (0, {})


async def test_a_holder_and_a_waiter_outlast_the_idle_timeout(server, closing):
    with HAProxy(server, idle_timeout="500ms") as haproxy:
        holder, waiter = (AsyncRedisLock(closing(haproxy.client()), "job", wait=20) for _ in range(2))
        async with holder as hold:
            waiting = asyncio.create_task(use(waiter))
            await asyncio.sleep(2)
            async with hold.transaction() as transaction:
                transaction.set("data", 1)
        released = now()
        await waiting
        assert now() - released < 2.5 and server.admin.get("data") == "1"


def listening(server):
    """The names of the clients that have subscribed. A holder is among them once it is old enough."""
    return {each["name"] for each in server.admin.client_list("pubsub")}


async def test_holders_and_waiters_follow_a_switch_to_the_promoted_replica(closing):
    with Replicated() as group, HAProxy(group.master) as haproxy:
        old, [new] = group.master, group.replicas
        clients = (closing(haproxy.client(client_name=name)) for name in "abcd")  # equal ones would share connections
        holder, *waiters = (AsyncRedisLock(client, "job", wait=30) for client in clients)
        async with holder as hold:
            waiting = asyncio.gather(*map(use, waiters))
            await until_waiting(holder, 3)
            await until(lambda: listening(old) >= set("bcd") and new.admin.exists("job"))
            new.admin.replicaof("no", "one")
            haproxy.switch_to(new)
            # The old master keeps its connections, and never catches up, so it relays no message.
            old.admin.config_set("masterauth", "wrong")
            old.admin.replicaof(HOST, new.port)
            await hold.extend()
            # A waiter learns of the switch at its next look, at most 5 s away.
            await until(lambda: listening(new) >= set("bcd"), 8)
        released = now()
        fences = [each.fence for each in await waiting]
        assert now() - released < 2.5 and min(fences) > hold.fence
