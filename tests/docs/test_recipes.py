"""The transfer, cron, leader and cache examples, run as a user runs them."""

import asyncio
import re
import signal

import pytest

from aiolock import AsyncRedisLock, LockLostError
from examples.cache_rebuild import READERS, cached
from examples.transfer import OPENING_BALANCE, TRANSFERS, transfer

from ..support.processes import python
from ..support.servers import wait_until
from ..support.waiting import cancel, until, until_waiting
from .test_examples import example, next_line, numbers, output_of_success


def next_term(process):
    """The fence with which the process next begins to lead."""
    return numbers(r"fence (\d+)", next_line(process, "leading"))[0]


def steps_go_on_without_gap_or_repeat(server):
    beyond = server.admin.llen("relay:steps")
    wait_until(lambda: server.admin.llen("relay:steps") > beyond + 1)
    steps = server.admin.lrange("relay:steps", 0, -1)
    return steps == [str(step) for step in range(len(steps))]


def subscribers(server):
    """The number on each channel."""
    return [server.admin.pubsub_numsub(channel)[0][1] for channel in server.admin.pubsub_channels()]


async def test_the_balances_match_the_transfers_of_two_processes(server, client):
    gate = AsyncRedisLock(client, "account:checking:lock")
    await gate.acquire()
    with example("transfer", server) as first, example("transfer", server) as second:
        await until_waiting(gate, 2 * len(TRANSFERS))
        await gate.release()
        output = output_of_success(first) + output_of_success(second)
    moves = re.findall(r"moved (\d+) from (\w+)", output)
    assert {source for _, source in moves} == {"checking", "savings"}
    assert len(moves) + output.count("refused") == 2 * len(TRANSFERS)
    saved = sum(int(amount) if source == "checking" else -int(amount) for amount, source in moves)
    assert abs(saved) <= OPENING_BALANCE
    balances = server.admin.mget("account:checking:balance", "account:savings:balance")
    assert list(map(int, balances)) == [OPENING_BALANCE - saved, OPENING_BALANCE + saved]
    assert not server.admin.exists("account:checking:lock", "account:savings:lock")


@pytest.mark.parametrize(("target", "amount"), [("checking", 10), ("savings", -10)])
async def test_a_transfer_that_makes_no_sense_is_refused(client, target, amount):
    with pytest.raises(ValueError, match="two accounts and a positive amount"):
        await transfer(client, "checking", target, amount)


@pytest.mark.full
def test_two_schedulers_send_one_digest_in_each_period(server):
    with example("cron_once", server) as first, example("cron_once", server) as second:
        output = output_of_success(first) + output_of_success(second)
    sent = sorted(map(float, re.findall(r"digest at (\S+)", output)))
    assert 2 <= len(sent) <= sent[-1] - sent[0] + 3  # of 60 calls; the periods at both ends are partial


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
async def test_a_follower_carries_on_where_the_leader_ended(server, client, ending):
    with example("leader_election", server) as leader:
        first_fence = next_term(leader)
        with example("leader_election", server) as follower:
            await until_waiting(AsyncRedisLock(client, "relay:leader"), 1)
            assert steps_go_on_without_gap_or_repeat(server)
            leader.send_signal(ending)
            fence = next_term(follower)
            assert fence > first_fence
            assert steps_go_on_without_gap_or_repeat(server)
        assert leader.wait() == (0 if ending == signal.SIGINT else -ending)


async def test_a_deposed_leader_restarts_its_work_when_it_leads_again(server, client):
    lock = AsyncRedisLock(client, "relay:leader")
    with example("leader_election", server) as process:
        next_term(process)
        successor = asyncio.create_task(lock.acquire())
        await until_waiting(lock, 1)
        assert await lock.force_release()
        hold = await successor
        server.admin.rpush("relay:steps", server.admin.llen("relay:steps"))
        await hold.release()
        assert next_term(process) > hold.fence
        assert steps_go_on_without_gap_or_repeat(server)


@pytest.mark.full
def test_a_leader_leads_again_after_an_outage(server):
    with example("leader_election", server) as process:
        first_fence = next_term(process)
        server.kill()
        assert any("stands again" in line for line in process.stderr)
        server.start()
        fence = next_term(process)
        assert fence > first_fence
        assert steps_go_on_without_gap_or_repeat(server)


async def test_the_readers_of_two_processes_share_one_rebuild(server, client):
    gate = AsyncRedisLock(client, "{cache:prices}:lock")
    await gate.acquire()
    with example("cache_rebuild", server) as first, example("cache_rebuild", server) as second:
        await until(lambda: 2 in subscribers(server))  # a process listens for the release once its readers wait
        assert (await gate.info()).waiting == 0
        await gate.release()
        output = output_of_success(first) + output_of_success(second)
    assert output.count("rebuilding") == 1
    assert re.findall(r"(\d+) readers got b'(.*)'", output) == [(str(READERS), server.admin.get("cache:prices"))] * 2
    assert server.admin.ttl("cache:prices") > 0


async def test_a_reader_takes_over_a_rebuild_that_was_given_up(server, client, rival):
    async def build():
        return b"built"

    builder = asyncio.create_task(cached(rival, "entry", asyncio.Event().wait))
    await until(lambda: server.admin.exists("{entry}:lock"))
    reader = asyncio.create_task(cached(client, "entry", build))
    await until(lambda: subscribers(server))
    await cancel(builder)
    assert await reader == b"built"


async def test_a_reader_gives_up_on_a_rebuild_that_takes_too_long(client, rival, monkeypatch):
    monkeypatch.setattr("examples.cache_rebuild.WAIT_SECONDS", 0.01)
    async with AsyncRedisLock(rival, "{entry}:lock"):
        with pytest.raises(TimeoutError, match="still being built"):
            await cached(client, "entry", pytest.fail)


async def test_a_rebuild_that_lost_its_lock_leaves_the_newer_entry(client, rival, no_holder_listener):
    async def build_new():
        return b"new"

    async def build_while_overtaken():
        assert await AsyncRedisLock(rival, "{entry}:lock").force_release()
        await cached(rival, "entry", build_new)
        return b"stale"

    with pytest.raises(LockLostError):
        await cached(client, "entry", build_while_overtaken)
    assert await client.get("entry") == b"new"


@pytest.mark.parametrize("name", ["cache_rebuild", "cron_once", "leader_election", "transfer"])
@pytest.mark.full
def test_no_recipe_guesses_a_server(name):
    with python("-m", f"examples.{name}") as process:
        _, errors = process.communicate()
    assert process.returncode == 1
    assert "KeyError: 'REDIS_URL'" in errors
