"""On one server: a cancellation at any await goes on, and leaves nothing behind."""

import asyncio
import contextlib
import gc
import itertools
import random
import signal
import subprocess
import sys

import anyio
import pytest

from aiolock import AsyncRedisLock, LockLostError
from aiolock._core.lease import Loss

from ..support.clocks import on_both_clocks, slack
from ..support.grid import sample
from ..support.servers import wait_until
from ..support.waiting import now, our_tasks, until, use
from ..verification.simulator import simulated

NAME = "job"
QUEUE = "job{job}:aiolock:queue"
LEASE = 600  # an orphan outlasts the test


def keys(server):
    return [key for key in server.admin.keys("*") if not key.endswith(":aiolock:fence")]


def owners(server):
    """Everybody who holds the name, has been offered it or waits for it."""
    fields, entries = server.admin.pipeline().hgetall(NAME).zrange(QUEUE, 0, -1).execute()
    offered = [fields["aiolock:turn"]] if "aiolock:turn" in fields else []
    return [field for field in fields if not field.startswith("aiolock:")] + offered + entries


async def tick(server):
    """One turn of the loop. The round trip keeps Redis in step, so that a tick's number names an await."""
    server.admin.ping()
    await asyncio.sleep(0)


async def forever():
    await asyncio.Event().wait()


# Ways to cancel. Each runs `work()` until `trigger` is done, and checks that the cancellation came out.


async def by_cancel(work, trigger):
    task = asyncio.create_task(work())
    await trigger
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and task.cancelling() == 1


async def by_repeated_cancel(work, trigger):
    task = asyncio.create_task(work())
    await trigger
    while task.cancel():
        await asyncio.sleep(0)
    assert task.cancelled()


async def by_timeout(work, trigger):
    with pytest.raises(TimeoutError) as caught:
        async with asyncio.timeout(None) as timeout:
            trigger.add_done_callback(lambda _: timeout.reschedule(0))
            await work()
    assert caught.type is TimeoutError and asyncio.current_task().cancelling() == 0


async def by_task_group(work, trigger):
    with pytest.raises(ExceptionGroup) as caught:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(work())
            await trigger
            raise ValueError
    assert task.cancelled() and [type(error) for error in caught.value.exceptions] == [ValueError]


async def by_anyio_scope(work, trigger):
    with anyio.CancelScope() as scope:
        trigger.add_done_callback(lambda _: scope.cancel())
        await work()
    assert scope.cancelled_caught and asyncio.current_task().cancelling() == 0


async def by_anyio_task_group(work, trigger):
    async with anyio.create_task_group() as group:
        group.start_soon(work)
        await trigger
        group.cancel_scope.cancel()


WAYS = [by_cancel, by_repeated_cancel, by_timeout, by_task_group, by_anyio_scope, by_anyio_task_group]
CONDITIONS = ["warm", "cold", "flushed", "cut"]


class Victim:
    """Runs `work`, which must never return, until `cancel()`."""

    def __init__(self, way, work):
        async def work_and_stay():
            await work()
            await forever()  # where a swallowed cancellation ends up

        self._trigger = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(way(work_and_stay, self._trigger))

    async def cancel(self):
        self._trigger.set_result(None)
        done, _ = await asyncio.wait([self._task], timeout=10)
        assert done, "the cancellation was swallowed"
        self._task.result()


class Contention:
    """A rival holds the name, another queues behind the victim, and the first releases once both listen."""

    def __init__(self, server, lock, hold):
        self._server, self._lock, self._hold = server, lock, hold
        self._successor = self._release = None
        self.client_id = hold.owner.partition(":")[0]

    def step(self):
        """Make the next move if it is due, and return the victim's stage."""
        entries = self._server.admin.zrange(QUEUE, 0, -1)
        if entries and not self._successor:
            self._successor = asyncio.create_task(use(self._lock))
        elif not self._release and [entry[-1] for entry in entries] == ["L", "L"]:
            self._release = asyncio.create_task(self._hold.release())
        return "hand-off" if self._release else "waiting" if self._successor else "acquire"

    async def finish(self):
        await (self._release or self._hold.release())
        if self._successor:
            await asyncio.wait_for(self._successor, 10)


def disturb(server, condition):
    if condition == "flushed":
        server.admin.script_flush()
    elif condition == "cut":
        server.admin.client_kill_filter(_type="normal", skipme=True)


async def cancel_in(stage, ticks, way, server, lock, condition, contention):
    """Cancel one passage through `lock`, so many ticks into `stage`. False if that stage was over by then."""
    entered = None

    async def work():
        nonlocal entered
        async with lock:
            entered = "body"
            await asyncio.sleep(0)
            disturb(server, condition)
            entered = "exit"
        entered = "done"

    async def step():
        await tick(server)
        return entered or (contention.step() if contention else "acquire")

    victim = Victim(way, work)
    await tick(server)  # the scope opens
    reached = "acquire"
    async with asyncio.timeout(10):
        while reached != stage:
            reached = await step()
    for _ in range(ticks):
        reached = await step()
    await victim.cancel()
    return reached == stage


@pytest.mark.parametrize("contended", [False, True], ids=["free", "contended"])
@pytest.mark.parametrize(
    ("way", "condition"), sample(itertools.product(WAYS, CONDITIONS), *zip(WAYS, itertools.cycle(CONDITIONS)))
)
async def test_cancelling_at_every_tick(server, client, rival, closing, no_timer, caplog, way, condition, contended):
    """redis-py 3847. "flushed" and "cut" strike before the acquire and again before the exit."""
    rival_lock = AsyncRedisLock(rival, NAME, lease=LEASE)

    async def contend():  # in a task of its own, since waiting for one's parent draws a warning
        return Contention(server, rival_lock, await rival_lock.acquire(wait=0))

    await use(AsyncRedisLock(client, NAME))
    for stage in ["acquire", *(["waiting", "hand-off"] if contended else []), "body", "exit"]:
        for ticks in itertools.count():
            lock = AsyncRedisLock(closing(server.client()) if condition == "cold" else client, NAME, lease=LEASE)
            contention = await asyncio.create_task(contend()) if contended else None
            disturb(server, condition)
            in_time = await cancel_in(stage, ticks, way, server, lock, condition, contention)
            if contention:
                orphans = [owner for owner in owners(server) if not owner.startswith(contention.client_id)]
                assert orphans == [], f"tick {ticks} of {stage}"
                await contention.finish()
            assert keys(server) == [], f"tick {ticks} of {stage}"
            if not in_time:
                break
    assert [record.getMessage() for record in caplog.records if record.name == "aiolock"] == []


@pytest.mark.parametrize("way", WAYS)
async def test_cancelling_a_reentry_at_every_tick(server, client, way):
    lock = AsyncRedisLock(client, NAME, lease=LEASE)
    await use(lock)
    passed = []

    async def work():
        async with lock, lock as inner:
            await inner.extend()
        passed.append(True)

    for ticks in itertools.count(1):
        victim = Victim(way, work)
        for _ in range(ticks):
            await tick(server)
        await victim.cancel()
        assert keys(server) == [], f"tick {ticks}"
        if passed:
            break


@pytest.mark.parametrize("way", WAYS)
async def test_cancelling_a_body_that_is_inside_a_redis_command(server, client, way):
    """redis-py 3847"""

    async def work():
        async with AsyncRedisLock(client, NAME, lease=LEASE):
            await client.blpop(["nothing comes"])

    for condition in ("warm", "flushed", "cut"):
        await until(lambda: server.admin.info("clients")["blocked_clients"] == 0)
        victim = Victim(way, work)
        await until(lambda: server.admin.info("clients")["blocked_clients"] == 1)
        if condition == "cut":
            for connection in server.admin.client_list():
                if connection["cmd"].startswith("eval"):
                    server.admin.client_kill_filter(_id=connection["id"])
        else:
            disturb(server, condition)
        await victim.cancel()
        assert keys(server) == [], condition


@pytest.mark.parametrize("way", WAYS)
@simulated
async def test_a_grant_whose_reply_is_late_is_undone(server, proxy, flaky, way):
    """Redisson 2714"""
    entered = []
    lock = AsyncRedisLock(flaky, NAME, lease=LEASE)
    await use(lock)
    proxy.reply_delay = 0.1
    victim = Victim(way, lambda: use(lock, lambda: entered.append(True)))
    while not keys(server):
        await asyncio.sleep(0)
    await victim.cancel()
    assert keys(server) == entered == []


@on_both_clocks
async def test_a_waiter_cancelled_after_a_long_wait_has_left_the_queue_when_it_ends(server, proxy, flaky, rival):
    async with AsyncRedisLock(rival, NAME, lease=LEASE):
        victim = Victim(by_cancel, lambda: use(AsyncRedisLock(flaky, NAME)))
        await until(lambda: [entry[-1] for entry in server.admin.zrange(QUEUE, 0, -1)] == ["L"])
        await asyncio.sleep(4.7)  # past the time that Redis had to answer the attempt, and before the next
        proxy.request_delay = 0.2
        await victim.cancel()
        assert keys(server) == [NAME]


async def test_the_bodys_exception_survives_a_cancelled_anyio_scope(server, client):
    """The scope would swallow a cancellation that took the exception's place."""
    with pytest.raises(ValueError), anyio.CancelScope() as scope:
        async with AsyncRedisLock(client, NAME, lease=LEASE):
            scope.cancel()
            raise ValueError
    assert keys(server) == []


async def test_clean_up_is_bounded_while_redis_is_stalled(server, client, rival, quick_sweeps):
    async def stay(name):
        async with AsyncRedisLock(client, name, lease=LEASE):
            await forever()

    async with AsyncRedisLock(rival, NAME):
        victims = [Victim(way, lambda way=way: stay(way.__name__)) for way in WAYS]
        victims += [Victim(way, lambda: stay(NAME)) for way in WAYS]
        await until(lambda: server.admin.zcard(QUEUE) == len(WAYS) and len(keys(server)) == len(WAYS) + 2)
        with server.paused():
            started = now()
            await asyncio.gather(*(victim.cancel() for victim in victims))
            assert now() - started < 2 + slack()
    await until(lambda: not keys(server) and not server.admin.pubsub_channels(), 10)


@pytest.mark.full
async def test_a_thousand_random_cancellations_leave_nothing(server, client, rival, no_timer, quick_sweeps):
    """Redisson 7272"""
    entries = []

    async def cancel_at_random(seed):
        chance = random.Random(seed)
        for _ in range(100):
            lock = AsyncRedisLock(chance.choice([client, rival]), chance.choice("ab"), lease=LEASE)
            victim = Victim(chance.choice(WAYS), lambda lock=lock: use(lock, lambda: entries.append(lock)))
            for _ in range(chance.randrange(1, 60)):
                await tick(server)
            if chance.random() < 0.02:
                server.admin.script_flush()
            await victim.cancel()

    await asyncio.gather(*map(cancel_at_random, range(10)))
    assert 0 < len(entries) < 1000
    assert keys(server) == []
    scripts = server.scripts_run()
    await until(lambda: not our_tasks(), 10)  # with the watchdog gone, nothing can be renewed
    await until(lambda: not server.admin.pubsub_channels(), 10)
    assert server.scripts_run() == scripts


# The end of the event loop


@pytest.mark.parametrize("run", [lambda main: asyncio.run(main()), anyio.run], ids=["asyncio", "anyio"])
def test_a_loop_that_ends_at_any_tick_leaves_nothing(server, caplog, run):
    finished = []

    async def main():
        lock = AsyncRedisLock(server.client(), NAME, lease=LEASE)

        async def work():
            async with lock:
                for _ in range(30):  # long enough for the others to subscribe
                    await asyncio.sleep(0)

        tasks = [asyncio.create_task(work()) for _ in range(2)]
        for _ in range(ticks):
            await tick(server)
        finished.extend(filter(asyncio.Task.done, tasks[-1:]))

    ticks = 0
    while not finished:
        ticks += 1
        run(main)
        assert keys(server) == [], f"tick {ticks}"
    gc.collect()  # an unclosed socket warns now
    wait_until(lambda: len(server.admin.client_list()) == 1, 10)
    complaints = [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")]
    # Under -X dev, asyncio also reports slow callbacks on a busy machine.
    assert [message for message in complaints if not message.startswith("Executing <")] == []


PROGRAM = """
import asyncio, sys, anyio, redis.asyncio
from aiolock import AsyncRedisLock, LockLostError
from aiolock._core.lease import Loss

url, runner, ending = sys.argv[1:]

async def stay(lock):
    async with lock:
        await asyncio.Event().wait()

async def main():
    client = redis.asyncio.from_url(url)
    locks = [AsyncRedisLock(client, name, lease=600) for name in ("theirs", "ours")]
    async with AsyncRedisLock(client, "main", lease=600):
        tasks = [asyncio.create_task(stay(lock)) for lock in locks * 3]
        while [info and info.waiting for info in [await lock.info() for lock in locks]] != [3, 2]:
            await asyncio.sleep(0.01)
        print("ready", flush=True)
        if ending == "raise":
            raise LookupError
        if ending == "exit":
            sys.exit()
        if ending == "ctrl-c":
            await asyncio.gather(*tasks)

try:
    asyncio.run(main()) if runner == "asyncio" else anyio.run(main)
    print("return")
except BaseException as error:
    print({LookupError: "raise", SystemExit: "exit", KeyboardInterrupt: "ctrl-c"}[type(error)])
"""


@pytest.mark.parametrize(
    ("runner", "ending"),
    sample(
        itertools.product(["asyncio", "anyio"], ["return", "raise", "exit", "ctrl-c"]),
        ("asyncio", "ctrl-c"),
        ("anyio", "raise"),
    ),
)
async def test_a_program_that_ends_while_tasks_hold_and_wait(server, rival, runner, ending):
    # Not -X dev, which reports slow callbacks on a busy machine.
    command = [sys.executable, "-W", "error", "-c", PROGRAM, server.url, runner, ending]
    async with AsyncRedisLock(rival, "theirs"):
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            async with asyncio.timeout(60):
                first_line = await process.stdout.readline()
                if ending == "ctrl-c":
                    process.send_signal(signal.SIGINT)
                output, errors = await process.communicate()
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()
        assert errors.decode() == ""
        assert (first_line + output).decode().split() == ["ready", ending]
        assert keys(server) == ["theirs"]


@pytest.mark.parametrize("lead", range(-2, 4))
async def test_an_interruption_outlives_a_wait_for_whose_work_ends_with_it(client, lead):
    """Python 3.11's drops such a cancellation, and redis-py sends its commands through it."""
    work, tidied = asyncio.get_running_loop().create_future(), []

    async def after_turns(turns, action, argument):
        for _ in range(turns):
            await asyncio.sleep(0)
        action(argument)

    async with asyncio.timeout(30), asyncio.TaskGroup() as others:
        with pytest.raises(LockLostError):
            async with AsyncRedisLock(client, "job") as hold:
                others.create_task(after_turns(2, hold._state.grants[0].lose, Loss.GONE))
                others.create_task(after_turns(2 + lead, work.set_result, None))
                try:
                    await asyncio.wait_for(asyncio.shield(work), 60)
                    await asyncio.sleep(60)
                finally:
                    await asyncio.sleep(0.01)  # it is interrupted only once
                    tidied.append(True)
    assert tidied and not asyncio.current_task().cancelling()
