"""Names, keywords and stored fields that no lock can work with."""

import inspect
import itertools
import types

import pytest
import redis
import redis.asyncio

import aiolock
from aiolock import AsyncRedisLock, AsyncRedisMultiLock, AsyncRedisReadWriteLock, LockConflictError, blocking, compat

from ..support.servers import HOST, free_port

KINDS = ["RedisLock", "RedisMultiLock", "RedisReadWriteLock", "RedisSemaphore", "Redlock"]
every_kind = pytest.mark.parametrize("kind", [*KINDS, *(f"Async{kind}" for kind in KINDS)])


def make(kind, name="job", **options):
    threads = not kind.startswith("Async")
    client = (redis if threads else redis.asyncio).Redis(host=HOST, port=free_port())
    arguments = {
        "RedisMultiLock": (client, ["a", name]),
        "RedisSemaphore": (client, name, 2),
        "Redlock": ([client], name),
    }.get(kind.removeprefix("Async"), (client, name))
    home = compat if kind in compat.__all__ else blocking if threads else aiolock
    return getattr(home, kind)(*arguments, **options)


@pytest.mark.parametrize("kind", [*KINDS, *(f"Async{kind}" for kind in KINDS), *compat.__all__])
def test_a_name_that_could_be_another_locks_key_is_refused(kind):
    for stem in "u{u}", "a\nb{a\nb}", "{t}\nu{}", "a}{}", "{}":
        for ending in "queue", "fence", "roll", "vanished", "index", "dibs", "of-a-later-format":
            with pytest.raises(ValueError, match="key of another lock"):
                make(kind, f"{stem}:aiolock:{ending}")
    for name in "u:aiolock:roll", "{u}:aiolock:roll", "u{v}:aiolock:roll", "u{u}":
        make(kind, name)


@pytest.mark.parametrize("name", ["u", "{t}u"])
async def test_no_key_that_a_lock_writes_can_be_a_name(server, client, name):
    async with AsyncRedisLock(client, name):
        others = set(server.admin.keys()) - {name}
    assert others
    for key in others:
        with pytest.raises(ValueError, match="key of another lock"):
            AsyncRedisLock(client, key)


@every_kind
@pytest.mark.parametrize(
    ("keyword", "advice"),
    [
        ("timeout", "wait .* lease"),
        ("blocking_timeout", "use wait"),
        ("blocking", "wait=0"),
        ("ttl", "use lease"),
        ("expire", "use lease"),
        ("leese", "did you mean lease"),
        ("zzz", "lists its options"),
    ],
)
def test_a_misnamed_option_is_answered_with_the_right_one(kind, keyword, advice):
    with pytest.raises(TypeError, match=f"^{kind} takes no {keyword}: .*{advice}"):
        make(kind, **{keyword: 5})


@pytest.mark.parametrize("kind", ["RedisSemaphore", "AsyncRedisMultiLock", "AsyncRedisReadWriteLock", "Redlock"])
def test_only_the_mutex_takes_min_hold(kind):
    with pytest.raises(TypeError, match=f"^{kind} takes no min_hold: only the plain mutex"):
        make(kind, min_hold=5)


@pytest.mark.parametrize("kind", ["RedisLock", "AsyncRedisLock"])
@pytest.mark.parametrize("method", ["acquire", "try_acquire", "wait_released"])
async def test_a_method_names_wait(kind, method):
    call = getattr(make(kind), method)
    assert list(inspect.signature(call).parameters) == ["wait"]
    with pytest.raises(TypeError, match=rf"^{method}\(\) of <{kind} 'job'> takes no timeout: .*wait.*lease"):
        await call(timeout=5)


def test_an_option_that_can_not_be_hashed_is_named():
    with pytest.raises(TypeError, match=r"^label must be a str"):
        make("AsyncRedisSemaphore", label=[])


def test_endless_names_are_refused(client):
    numbers = itertools.count()
    with pytest.raises(ValueError, match="from 1 to 1000"):
        AsyncRedisMultiLock(client, map(str, itertools.islice(numbers, 5000)))
    assert next(numbers) == 1001
    with pytest.raises(ValueError, match="from 1 to 1000"):
        AsyncRedisMultiLock(client, itertools.repeat("a", 200_000))
    assert AsyncRedisMultiLock(client, ["a"] * 5000).name == "a"


def test_the_sides_of_a_read_write_lock_show_its_class(client):
    lock = AsyncRedisReadWriteLock(client, "job")
    assert repr(lock.read) == "<AsyncRedisReadWriteLock.read 'job'>"
    assert repr(lock.write) == "<AsyncRedisReadWriteLock.write 'job'>"


@pytest.mark.parametrize(
    "description",
    ["1 1 5", "1 1 [1,2,3,[]]", f'1 {10**30} ["h",1,"t",null]', "1 1 " + "[" * 100_000, "junk"],
    ids=["a number", "wrong types", "a far date", "deep", "junk"],
)
async def test_a_damaged_hash_hides_no_other_lock(server, client, description):
    server.admin.hset("damaged", mapping={"owner": 1, "aiolock:holder": description})
    server.admin.hset("shared", mapping={"aiolock:kind": "read-write", "owner": f"{10**400} read 1 {description}"})
    for key in "damaged", "shared":
        server.admin.expire(key, 60)
    async with AsyncRedisLock(client, "job"):
        assert [info.name async for info in aiolock.scan(client)] == ["job"]
    with pytest.raises(LockConflictError):
        await AsyncRedisLock(client, "damaged").info()


async def test_scan_skips_our_own_keys_and_a_name_whose_queue_is_data(server, client):
    async with AsyncRedisLock(client, "job"), AsyncRedisLock(client, "other"):
        server.admin.copy("job", "u{u}:aiolock:roll")
        server.admin.set("other{other}:aiolock:queue", "data")
        assert [info.name async for info in aiolock.scan(client)] == ["job"]
        server.admin.delete("other{other}:aiolock:queue")


def test_a_blocking_holds_wait_lost_names_wait(server):
    with blocking.RedisLock(server.admin, "job") as hold, pytest.raises(TypeError, match="its one option is wait"):
        hold.wait_lost(timeout=5)


@pytest.mark.parametrize(
    ("lock", "client"), [(AsyncRedisLock, redis.asyncio.RedisCluster), (blocking.RedisLock, redis.RedisCluster)]
)
@pytest.mark.parametrize("as_class", [True, False])
def test_what_only_looks_like_a_cluster_client_is_refused(lock, client, as_class):
    with pytest.raises(TypeError, match="client must be"):
        lock(client if as_class else types.SimpleNamespace(connection_kwargs=None), "job")
