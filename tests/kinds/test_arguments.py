"""What the constructor takes and refuses, and the shape of the public API."""

import asyncio
import dataclasses
import inspect
import traceback
from datetime import timedelta
from math import inf, nan

import pytest
import redis
import redis.asyncio

import aiolock
from aiolock import AsyncRedisLock, Holder, LockError, LockInfo, LockTimeoutError, LockUnavailableError

from ..support.queues import pushed_hand_off
from ..support.servers import HOST, free_port

PASSWORD = "correct-horse"
DAY = 86400

AWKWARD = [
    " ",
    "two words",
    "line\r\nbreak",
    "nul\0byte",
    "%s %d %(x)s {0}",
    "quotes '\" and \\",
    "]] .. return 1 --",
    "*?[a-z]",
    "замок 锁 🔒",
    "0",
    "aiolock:holder",
    "{tag}:a",
    "a{b",
    "a{}b",
    "a}b",
    pytest.param("é" * 2048, id="4 KiB"),
]


@pytest.fixture
def unused():
    """A client of a port where nothing listens."""
    return redis.asyncio.Redis(host=HOST, port=free_port(), password=PASSWORD)


@pytest.mark.parametrize(
    ("argument", "error", "values"),
    [
        ("name", ValueError, ["", "x" * 4097, "é" * 2049, "\ud800"]),
        ("name", TypeError, [None, b"job", 7, ["job"]]),
        ("label", ValueError, ["x" * 4097, "é" * 2049, "\ud800"]),
        ("label", TypeError, [b"report", 7]),
        ("lease", ValueError, [0, -1, 0.009, 30 * DAY + 1, nan, inf, timedelta(0), timedelta(days=31)]),
        ("lease", TypeError, [None, "30", True]),
        ("wait", ValueError, [-0.001, nan, -inf, timedelta(seconds=-1)]),
        ("wait", TypeError, ["1", True, False]),
        ("max_hold", ValueError, [0, -1, nan, timedelta(0)]),
        ("max_hold", TypeError, ["1", True]),
        ("renew", TypeError, [None, 10, "no"]),
        ("cancel_on_loss", TypeError, [None, 0, "no"]),
        ("reentry", ValueError, ["thread", "", None, True]),
        ("timeout", TypeError, [10]),
    ],
)
def test_a_bad_argument_is_refused_by_name(unused, argument, error, values):
    for value in values:
        with pytest.raises(error, match=rf"\b{argument}\b"):
            AsyncRedisLock(unused, **{"name": "job", argument: value})


@pytest.mark.parametrize(
    "options",
    [
        {"lease": 30 * DAY},
        {"lease": timedelta(days=30)},
        {"wait": 0},
        {"wait": inf},
        {"wait": timedelta.max},
        {"max_hold": inf},
        {"max_hold": timedelta(hours=1)},
        {"label": ""},
    ],
    ids=str,
)
async def test_values_at_the_limits_work(client, options):
    lock = AsyncRedisLock(client, "job", **options)
    async with lock:
        assert await lock.owned()
    assert not await lock.locked()


@pytest.mark.parametrize("lease", [90, 90.0, timedelta(minutes=1.5)], ids=repr)
async def test_a_duration_is_seconds_or_a_timedelta(server, client, lease):
    async with AsyncRedisLock(client, "job", lease=lease):
        assert 60_000 < server.admin.pttl("job") <= 90_000


def test_options_are_keyword_only_and_have_their_defaults():
    _, _, *options = inspect.signature(AsyncRedisLock).parameters.values()
    assert all(option.kind is option.KEYWORD_ONLY for option in options)
    assert {option.name: option.default for option in options}.items() >= {
        "lease": 30,
        "wait": None,
        "renew": True,
        "max_hold": None,
        "cancel_on_loss": True,
        "reentry": "nested",
        "label": None,
    }.items()


async def test_methods_check_their_arguments_before_asking_redis(server, client):
    lock = AsyncRedisLock(client, "job")
    async with lock as hold:
        before = server.scripts_run()
        for method, argument, value, error in [
            (lock.acquire, "wait", -1, ValueError),
            (lock.acquire, "wait", "1", TypeError),
            (lock.try_acquire, "wait", nan, ValueError),
            (lock.force_release, "owner", hold, TypeError),
            (hold.extend, "lease", 0, ValueError),
            (hold.extend, "lease", inf, ValueError),
        ]:
            with pytest.raises(error, match=argument):
                await method(**{argument: value})
        assert server.scripts_run() == before


@pytest.mark.parametrize(
    "make",
    [str, str.encode, redis.from_url, redis.asyncio.ConnectionPool.from_url, lambda url: {"url": url}, lambda _: None],
    ids=["url", "bytes", "sync client", "pool", "dict", "none"],
)
def test_a_wrong_client_is_refused_without_showing_its_password(make):
    with pytest.raises(TypeError, match=r"client must be a redis\.asyncio client") as raised:
        AsyncRedisLock(make(f"redis://:{PASSWORD}@{HOST}:{free_port()}"), "job")
    assert PASSWORD not in str(raised.value)


def test_swapped_arguments_do_not_show_the_password(unused):
    with pytest.raises(TypeError, match="client") as raised:
        AsyncRedisLock("job", unused)
    assert PASSWORD not in str(raised.value)


async def test_a_failed_connection_does_not_show_the_password(unused, caplog):
    caplog.set_level("DEBUG", "aiolock")
    lock = AsyncRedisLock(unused, "job")
    with pytest.raises(LockUnavailableError) as raised:
        await lock.acquire()
    assert PASSWORD not in "".join([*traceback.format_exception(raised.value), repr(lock), caplog.text])


def test_constructing_needs_no_loop_and_opens_no_connection(server):
    before = server.admin.info("stats")["total_connections_received"]
    lock = AsyncRedisLock(server.client(), "job")
    assert server.admin.info("stats")["total_connections_received"] == before
    assert asyncio.run(lock.locked()) is False


async def test_constructing_in_a_loop_starts_nothing(unused):
    before = asyncio.all_tasks()
    AsyncRedisLock(unused, "job")
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("name", AWKWARD)
async def test_an_awkward_name_is_the_key_as_it_stands(server, client, rival, no_timer, name):
    lock = AsyncRedisLock(client, name)
    async with lock as hold:
        assert server.admin.type(name) == "hash"
        assert all(key.startswith(name) for key in server.admin.scan_iter())
        assert hold.name == (await lock.info()).name == name
    await pushed_hand_off(server.admin, client, rival, name)


@pytest.mark.parametrize("text", AWKWARD)
async def test_an_awkward_label_or_task_name_comes_back_as_text(client, rival, text):
    asyncio.current_task().set_name(text[:100])
    other = AsyncRedisLock(rival, "job", wait=0)
    async with AsyncRedisLock(client, "job", label=text):
        (holder,) = (await other.info()).holders
        with pytest.raises(LockTimeoutError) as raised:
            await other.acquire()
    assert (holder.label, holder.task) == (text, text[:100])
    assert repr(text) in str(raised.value)
    assert str(raised.value).isprintable()


async def test_names_that_look_alike_share_nothing(server, client):
    names = ["x", "X", "x ", "{x}", "x{x}", "x{}", "x{x}{}", "{x}{}"]
    holds = [await AsyncRedisLock(client, name).acquire(wait=0) for name in names]
    assert server.admin.dbsize() == 2 * len(names)  # a lock and a fence each
    for hold in holds:
        await hold.release()


def test_the_errors_are_siblings_under_one_base():
    names = ["LockTimeoutError", "LockLostError", "LockNotHeldError", "LockConflictError", "LockUnavailableError"]
    errors = [getattr(aiolock, name) for name in names]
    assert issubclass(LockError, Exception)
    for error in errors:
        assert issubclass(error, LockError)
        assert [other for other in errors if issubclass(error, other)] == [error]
        assert issubclass(error, TimeoutError) == (error is LockTimeoutError)


def test_all_lists_exactly_the_public_names_and_each_is_documented():
    public = {name for name, value in vars(aiolock).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert sorted(aiolock.__all__) == sorted(public)
    assert public >= {"AsyncRedisLock", "Hold", "Holder", "LockInfo", "LockError"}
    assert all(getattr(aiolock, name).__doc__ for name in public)


def test_info_is_frozen():
    holder = Holder(owner="someone")
    with pytest.raises(dataclasses.FrozenInstanceError):
        holder.owner = "another"
    with pytest.raises(dataclasses.FrozenInstanceError):
        LockInfo("job", (holder,), 0).waiting = 1
