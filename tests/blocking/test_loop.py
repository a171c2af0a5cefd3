"""What a call costs the engine's loop, and that its short cut holds nothing up."""

import asyncio
import contextlib
import socket
import statistics
import threading

import pytest
import redis

from aiolock.blocking import RedisLock
from aiolock.blocking._engine import running_engine
from aiolock.blocking._loop import FOLLOW_UPS, Loop

from ..support.servers import HOST


@pytest.fixture
def loop():
    with contextlib.closing(Loop()) as loop:
        yield loop


def note_polls(monkeypatch, loop, note):
    select = loop._selector.select

    def noting(timeout):
        note(timeout)
        return select(timeout)

    monkeypatch.setattr(loop._selector, "select", noting)


def test_an_uncontended_cycle_polls_four_times(server, monkeypatch):
    """For each of its two calls: once to hear of the call, and once for the reply."""
    with redis.Redis(HOST, server.port) as client:
        lock, polls, per_cycle = RedisLock(client, "job"), [], []
        lock.locked()
        note_polls(monkeypatch, running_engine().loop, polls.append)
        for _ in range(101):
            before = len(polls)
            with lock:
                pass
            per_cycle.append(len(polls) - before)
    assert 2 <= statistics.median(per_cycle) <= 4  # a timer adds to the odd one


def test_a_caller_is_woken_when_only_the_poll_is_left_to_do(loop, monkeypatch):
    gate, events = threading.Lock(), []

    def finish():
        loop.to_open.append(gate)
        loop.call_soon(lambda: events.append(("follow-up", gate.locked())))
        loop.call_later(0, loop.stop)

    gate.acquire()
    note_polls(monkeypatch, loop, lambda _: events.append(("poll", gate.locked())))
    loop.call_soon(finish)
    loop.run_forever()
    assert events == [("follow-up", True), ("poll", False)]


def test_endless_follow_ups_starve_no_socket_no_timer_and_no_caller(loop):
    gate, spins, served_after = threading.Lock(), [], {}

    def spin():
        spins.append(gate.locked())
        loop.call_soon(spin if len(spins) < 1000 else loop.stop)

    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.send(b"x")
        gate.acquire()
        loop.to_open.append(gate)
        loop.add_reader(ours, lambda: served_after.setdefault("socket", len(spins)))
        loop.call_later(0, lambda: served_after.setdefault("timer", len(spins)))
        loop.call_soon(spin)
        loop.run_forever()
    assert max(served_after["socket"], served_after["timer"], sum(spins)) <= FOLLOW_UPS + 1 < 100


def test_a_cancelled_follow_up_does_not_run(loop):
    events = []
    loop.set_exception_handler(lambda _, facts: events.append(facts))
    loop.call_soon(events.append, "cancelled").cancel()
    loop.call_soon(events.append, "wanted")
    loop.call_soon(loop.stop)
    loop.run_forever()
    assert events == ["wanted"]


def test_a_gate_that_fails_to_open_stops_neither_the_loop_nor_the_next(loop):
    broken, gate, reported = threading.Lock(), threading.Lock(), []
    loop.set_exception_handler(lambda _, facts: reported.append(type(facts["exception"])))
    gate.acquire()
    loop.to_open.extend([broken, gate])
    loop.call_soon(loop.stop)
    loop.run_forever()
    assert reported == [RuntimeError] and not gate.locked()


def test_a_task_that_yields_between_long_steps_lets_the_loop_poll(loop, monkeypatch):
    """As the watchdog does with thousands of holds, so that the replies to its renewals are read meanwhile."""
    steps_after_a_poll = [0]

    async def work():
        for _ in range(100):
            steps_after_a_poll[-1] += 1
            await asyncio.sleep(0)

    note_polls(monkeypatch, loop, lambda _: steps_after_a_poll.append(0))
    loop.run_until_complete(work())
    assert max(steps_after_a_poll) <= 3


def test_a_crowd_of_follow_ups_is_cut_short_by_a_poll(loop, monkeypatch):
    ran, ran_by_poll = [], []
    note_polls(monkeypatch, loop, lambda _: ran_by_poll.append(len(ran)))
    for each in range(100):
        loop.call_soon(ran.append, each)
    loop.call_soon(loop.stop)
    loop.run_forever()
    assert ran_by_poll == [FOLLOW_UPS] and ran == list(range(100))
