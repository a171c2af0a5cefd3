"""Forks, with Python's hooks and without, loops that are dropped, and threads that can't start."""

import subprocess
import sys

import pytest

# A child sets an alarm, so that it ends even if it hangs.
PRELUDE = """
import asyncio, ctypes, gc, os, signal, sys, threading, time, redis, redis.asyncio
from aiolock import AsyncRedisLock, LockLostError
from aiolock.blocking import RedisLock
client = redis.from_url(sys.argv[1])
lock = RedisLock(client, "job", lease=600)

def fork_in_c():
    time.sleep(0.02)  # CPython's GIL survives this only if no other thread is asking for it
    return ctypes.PyDLL(None).fork()

def until(condition):
    while not condition():
        time.sleep(0.005)

def say(*words):
    print(*words, flush=True)
"""
FULL = pytest.mark.full
FORKS = pytest.mark.parametrize("fork", ["os.fork", pytest.param("fork_in_c", marks=FULL)])


@pytest.fixture
def run(server):
    def run(source, first=""):
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", first + PRELUDE + source, server.url]
        result = subprocess.run(command, capture_output=True, text=True, timeout=20)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return run


def test_a_child_that_was_forked_in_c_has_lost_the_hold_and_takes_its_own(run):
    source = """
lock = RedisLock(redis.from_url(sys.argv[1].replace("127.0.0.1", "localhost")), "job", lease=600)
hold = lock.acquire()
if fork_in_c() == 0:
    signal.alarm(15)
    say(hold.lost, lock.try_acquire(wait=0.01))
    try:
        hold.release()
    except LockLostError:
        with RedisLock(client, "other") as own:
            say(own.lost)
    os._exit(0)
os.wait()
say(hold.lost, lock.owned())
"""
    assert run(source) == ["True None", "False", "False True"]


def test_an_asyncio_hold_is_lost_in_a_child_that_was_forked_in_c(run):
    source = """
async def main():
    lock = AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "job")
    async with lock as hold:
        if fork_in_c() == 0:
            say(hold.lost, hold.remaining)
            os._exit(0)
        os.wait()
        say(hold.lost, await lock.owned())

asyncio.run(main())
"""
    assert run(source) == ["True 0.0", "False True"]


@FORKS
def test_a_greenlet_that_waits_at_a_fork_gets_an_error_in_the_child_alone(run, fork):
    source = f"""
import gevent, aiolock.blocking._native
aiolock.blocking._native.LOOK_FOR_FORK_EVERY = 0.05

def wait():
    try:
        with lock:
            return "entered"
    except RuntimeError as error:
        return "forked" in str(error)

with lock:
    waiter = gevent.spawn(wait)
    until(lambda: lock.info().waiting)
    if {fork}() == 0:
        signal.alarm(15)
        say(waiter.get())
        os._exit(0)
    os.wait()
    say(lock.info().waiting)
say(waiter.get())
"""
    assert run(source) == ["True", "1", "entered"]


WAITERS = {
    "thread": "threading.Thread(target=lock.acquire).start()",
    "task": """
async def wait():
    await AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "job").acquire()
threading.Thread(target=asyncio.run, args=[wait()]).start()
""",
}


@FORKS
@pytest.mark.parametrize("waiter", WAITERS)
def test_a_child_does_not_keep_its_dead_parent_listening(run, fork, waiter):
    source = f"""
client.set("job", "theirs", ex=600)
{WAITERS[waiter]}
until(lambda: client.pubsub_channels("*job*"))
parent = os.getpid()
if {fork}():
    os._exit(0)
signal.alarm(15)
if {fork} is fork_in_c:
    lock.locked()  # no code of ours runs before this
until(lambda: os.getppid() != parent and not client.pubsub_channels("*job*"))
say("gone")
os._exit(0)
"""
    assert run(source) == ["gone"]


def test_a_child_leaves_alone_the_files_that_have_its_sockets_numbers(run):
    source = """
lock.locked()
if fork_in_c() == 0:
    signal.alarm(15)
    os.closerange(3, 64)
    pipes = [os.pipe() for _ in range(16)]
    lock.locked()
    say(all(os.write(inlet, b"x") and os.read(outlet, 1) == b"x" for outlet, inlet in pipes))
    os._exit(0)
os.wait()
"""
    assert run(source) == ["True"]


@FULL
def test_a_daemon_that_goes_on_with_its_parents_loop_does_not_renew_the_parents_hold(run):
    source = """
async def outlast():
    while client.exists("job"):
        await asyncio.sleep(0.01)

loop = asyncio.new_event_loop()
hold = loop.run_until_complete(AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "job", lease=1).acquire())
if os.fork() == 0:
    signal.alarm(15)
    import logging; logging.disable()
    loop.run_until_complete(outlast())
    say(hold.lost)
os._exit(0)
"""
    assert run(source) == ["True"]


def test_loops_that_are_dropped_unclosed_take_their_connections_with_them(run):
    source = """
shared = AsyncRedisLock(redis.asyncio.from_url(sys.argv[1]), "job")

async def work():
    async with shared:
        await asyncio.sleep(0.001)

async def job():
    await asyncio.gather(work(), work())

client.ping()
before = len(os.listdir("/dev/fd"))
for _ in range(10):
    asyncio.new_event_loop().run_until_complete(job())
gc.collect()
say(len(os.listdir("/dev/fd")) - before)
"""
    assert run(source) == ["0"]


def test_an_exception_at_any_point_of_the_first_call_comes_out_unchanged(run):
    source = """
import itertools

class Signal(Exception):
    pass

def first_call(left):
    def interrupt(frame, event, _):
        nonlocal left
        if frame.f_code.co_name == "call_soon_threadsafe":
            os._exit(1)  # the thread has started
        if event in ("call", "c_return") and (left := left - 1) < 0:
            raise Signal

    try:
        sys.setprofile(interrupt)
        lock.locked()
    except Signal:
        os._exit(2 if lock.locked() else 0)
    finally:
        say(repr(sys.exception()))
        os._exit(3)

gc.disable()
for nth in itertools.count():
    if os.fork() == 0:
        signal.alarm(15)
        first_call(nth)
    if status := os.waitstatus_to_exitcode(os.wait()[1]):
        break
say(status, nth > 10)
"""
    assert run(source) == ["1 True"]


@FULL
def test_a_first_use_at_exit_works_or_says_what_to_do(run):
    source = """
import atexit

@atexit.register
def late():
    try:
        say(lock.locked() or "fine")
    except RuntimeError as error:
        say("fine" if sys.version_info[:2] == (3, 12) and "use a lock before that" in str(error) else error)
"""
    assert run(source) == ["fine"]


@FULL
@pytest.mark.parametrize("starter", ["_thread.start_new_thread", "threading.Thread.start"])
def test_a_thread_that_cannot_start_is_named_and_can_start_later(run, starter):
    source = f"""
import _thread

def refuse(*_):
    raise RuntimeError("can't start new thread")

start, {starter} = {starter}, refuse
try:
    lock.locked()
except RuntimeError as error:
    say(error)
{starter} = start
say(lock.locked())
"""
    assert run(source) == ["aiolock's thread could not start: can't start new thread", "False"]


@pytest.mark.parametrize("before", ["", pytest.param("lock.locked()", marks=FULL)], ids=["first", "after a use"])
def test_eventlet_is_refused_by_name(run, before):
    source = f"""
import warnings
warnings.simplefilter("ignore")
{before}
import eventlet
eventlet.monkey_patch()
try:
    lock.acquire()
except RuntimeError as error:
    say("eventlet.monkey_patch()" in str(error))
"""
    assert run(source, first="import logging; logging.disable()") == ["True"]
