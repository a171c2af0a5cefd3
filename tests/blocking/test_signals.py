"""A signal handler's exception at each point of a call, in turn."""

import contextlib
import contextvars
import gc
import inspect
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

import aiolock
from aiolock import LockNotHeldError, compat
from aiolock.blocking import RedisLock, RedisMultiLock, RedisReadWriteLock, RedisSemaphore, Redlock

from ..support.servers import HOST, Server, wait_until

PACKAGE = str(Path(aiolock.__file__).parent)
LONG = 600  # so that neither an expiry nor a renewal tidies up


class Signal(BaseException):
    pass


class Interruption:
    """Raises at the `nth` point: where CPython runs handlers (a function starts, a built-in returns), or a line starts.

    The first instruction of the outermost call counts only with `from_entry`: to the caller it is before the call.
    """

    def __init__(self, nth, from_entry):
        self.left, self.from_entry, self.raised = nth, from_entry, False
        self.tracer = sys.gettrace()

    def start(self):
        sys.settrace(self._see)
        sys.setprofile(self._see)

    def stop(self):
        sys.setprofile(None)
        sys.settrace(self.tracer)

    def _see(self, frame, event, _):
        if self.raised or frame.f_code.co_filename == __file__:
            return None
        inner = frame.f_back.f_code.co_filename != __file__
        ours = frame.f_code.co_filename.startswith(PACKAGE)
        if event == "c_return" or ((inner or self.from_entry) and (event == "call" or (event == "line" and ours))):
            self.left -= 1
            if (
                self.left < 0 and not frame.f_code.co_flags & inspect.CO_GENERATOR
            ):  # a generator may be closing, which swallows it
                self.raised = True
                raise Signal
        return self._see


def at_each_point(scenario, from_entry=True):
    """Yields after each run of `scenario(start)` that was interrupted, with the exception still alive."""
    for nth in itertools.count():
        interruption = Interruption(nth, from_entry)
        gc.disable()  # a finaliser would swallow it
        try:
            try:
                scenario(interruption.start)
            finally:
                interruption.stop()
                gc.enable()
        except Signal:
            yield nth
        else:
            assert not interruption.raised, "the exception was swallowed"
            assert nth > 10
            return


@pytest.fixture(autouse=True)
def _without_debug_tracebacks(monkeypatch):
    """Under -X dev they would be most of the points."""
    monkeypatch.setattr("asyncio.format_helpers.extract_stack", lambda *_: [])


@pytest.fixture
def client(server):
    with redis.Redis(HOST, server.port) as client:
        yield client


KINDS = {
    "mutex": lambda client: RedisLock(client, "job", lease=LONG),
    "fixed": lambda client: RedisLock(client, "job", lease=LONG, renew=False),
    "compat": lambda client: compat.Lock(client, "job"),
    "fixed compat": lambda client: compat.Lock(client, "job", timeout=LONG),
    "multi": lambda client: RedisMultiLock(client, ["a", "job"], lease=LONG),
    "read": lambda client: RedisReadWriteLock(client, "job", lease=LONG).read,
    "semaphore": lambda client: RedisSemaphore(client, "job", 2, lease=LONG),
}


def until_free(lock):
    wait_until(lambda: not lock.locked(), 5)


@pytest.mark.parametrize(
    "kind", [*list(KINDS)[:4], *(pytest.param(each, marks=pytest.mark.full) for each in list(KINDS)[4:])]
)
def test_however_a_block_ends_the_name_is_freed_at_once(client, kind):
    lock = KINDS[kind](client)

    def block(start):
        start()
        with lock:
            pass

    for _ in at_each_point(block):
        until_free(lock)


@pytest.mark.full
def test_a_redlocks_block_is_freed_too(client):
    with Server() as second, Server() as third:
        lock = Redlock([client, *(redis.Redis(HOST, each.port) for each in (second, third))], "job", lease=LONG)

        def block(start):
            start()
            with lock:
                pass

        for _ in at_each_point(block):
            until_free(lock)


def test_a_holds_own_block_is_freed(client):
    lock = KINDS["fixed"](client)

    def block(start):
        with lock.acquire():
            start()

    for _ in at_each_point(block):
        until_free(lock)


@pytest.mark.parametrize("how", ["with", "acquire"])
def test_a_grant_that_was_never_used_leaves_no_min_hold(client, how):
    lock = RedisLock(client, "job", min_hold=3600)

    def take(start):
        start()
        if how == "with":
            with lock:
                sys.setprofile(None)
                sys.settrace(None)
        else:
            lock.acquire()

    for nth in at_each_point(take):
        assert not client.exists("job"), nth
    assert client.pttl("job") > 3_000_000


@pytest.mark.parametrize("how", ["hold", "lock", "exit stack", "compat", "token"])
def test_an_interrupted_release_releases(client, how):
    lock = KINDS["compat" if how in ("compat", "token") else "mutex"](client)

    def release(start):
        if how == "exit stack":
            type(lock).__enter__(lock)
            start()
            return type(lock).__exit__(lock, None, None, None)
        hold = lock.acquire()
        start()
        return lock.do_release(lock.local.token) if how == "token" else (hold if how == "hold" else lock).release()

    for nth in at_each_point(release, from_entry=False):
        assert not client.exists("job"), nth


def test_an_interrupted_call_leaves_the_outer_hold_alone(client):
    lock = RedisLock(client, "job", lease=LONG, reentry="task")
    outer = lock.acquire()

    def inner(start):
        start()
        lock.acquire()
        lock.release()

    for nth in at_each_point(inner, from_entry=False):
        assert [holder.count for holder in lock.info().holders] == [1], nth
    outer.release()
    with pytest.raises(LockNotHeldError):
        lock.release()


def test_the_end_of_a_block_spares_the_hold_of_a_thread_that_has_its_context(client):
    lock = KINDS["compat"](client)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(redis.exceptions.LockError), lock:
            lock.release()
            assert pool.submit(contextvars.copy_context().run, lock.acquire).result()
        assert pool.submit(lock.owned).result()
        pool.submit(lock.release).result()


def test_an_interrupted_transaction_does_not_stay_open(client):
    lock = RedisReadWriteLock(client, "job", lease=LONG).write
    with contextlib.ExitStack() as stack:
        holds = [stack.enter_context(lock)]

        def write(start):
            transaction = holds[-1].transaction()
            start()
            with transaction:
                pass

        for _ in at_each_point(write):
            holds[-1].downgrade()  # refused during a transaction
            stack.close()
            holds.append(stack.enter_context(lock))


def test_help_and_dir_show_what_is_public(client):
    assert dir(compat) == ["AsyncLock", "Lock"]
    options = {*aiolock.AsyncRedisLock.__init__.__kwdefaults__} - {"cancel_on_loss"}
    assert len(options) > 5
    assert [option for option in options if f"  {option}: " not in RedisLock.__doc__] == []
    both = RedisReadWriteLock(client, "job")
    assert (repr(both.read), repr(both.write)) == (
        "<RedisReadWriteLock.read 'job'>",
        "<RedisReadWriteLock.write 'job'>",
    )
