"""What a client does in code is honoured or refused, and never dropped."""

import re
from unittest import mock

import pytest
import redis.asyncio

import aiolock
from aiolock import blocking, compat

from ..support.servers import HOST
from ..support.topologies import ClusterGroup


def overriding(base, *names):
    return type("Mine", (base,), {name: passing_on(getattr(base, name)) for name in names})


def passing_on(method):
    return lambda *arguments, **options: method(*arguments, **options)


@pytest.mark.parametrize("method", ["execute_command", "set", "evalsha", "pipeline", "parse_response"])
async def test_a_clients_override_is_named_with_the_way_out(side, method):
    client = overriding(side.module.Redis, method)()
    with pytest.raises(TypeError, match=rf"Mine\.{method}\(\)") as raised:
        side.lock(client, "job")
    line = re.search(r"plain client, (\S+\))", str(raised.value))[1]
    library = side.name.partition(".")[0]
    side.lock(eval(line, {"client": client, library: __import__(library)}), "job")


async def test_every_kind_of_lock_refuses(side):
    client = overriding(side.module.Redis, "execute_command")()
    home, prefix = (blocking, "") if side.sync else (aiolock, "Async")
    for kind, *arguments in (
        ("RedisSemaphore", client, "job", 2),
        ("RedisReadWriteLock", client, "job"),
        ("RedisMultiLock", client, ["job"]),
        ("Redlock", [client], "job"),
    ):
        with pytest.raises(TypeError, match="execute_command"):
            getattr(home, prefix + kind)(*arguments)
    with pytest.raises(TypeError, match="execute_command"):
        getattr(compat, f"{prefix}Lock")(client, "job")


@pytest.mark.parametrize("method", ["make_connection", "get_connection"])
async def test_a_pools_override_is_refused_also_on_the_way_to_a_sentinel(side, method):
    client = side.module.Redis(connection_pool=overriding(side.module.ConnectionPool, method)(password="secret"))
    manager = side.module.Sentinel([])
    manager.sentinels = [client]
    own_pool = overriding(side.module.SentinelConnectionPool, method)
    for each in (
        client,
        manager.master_for("a"),
        side.module.Sentinel([]).master_for("a", connection_pool_class=own_pool),
    ):
        with pytest.raises(TypeError, match=rf"Mine\.{method}") as raised:
            side.lock(each, "job")
        assert "secret" not in str(raised.value)
        assert "connection_pool=" not in str(raised.value)


async def test_a_connection_class_that_rewrites_commands_is_refused(side):
    pool = side.module.ConnectionPool(connection_class=overriding(side.module.Connection, "send_command"))
    with pytest.raises(TypeError, match="Mine"):
        side.lock(side.module.Redis(connection_pool=pool), "job")


async def test_an_assigned_method_is_refused_until_it_is_put_back(side):
    client = side.module.Redis()
    side.lock(client, "job")
    for thing, name in (client, "execute_command"), (client.connection_pool, "make_connection"):
        original = getattr(thing, name)
        setattr(thing, name, passing_on(original))
        with pytest.raises(TypeError, match=name):
            side.lock(client, "job")
        setattr(thing, name, original)
        side.lock(client, "job")


async def test_harmless_subclasses_tracers_and_lazy_proxies_work(side, server, monkeypatch):
    class Lazy:
        __class__ = property(lambda self: type(client))

        def __getattr__(self, name):
            return getattr(client, name)

    base = side.module.Redis
    monkeypatch.setattr(base, "execute_command", passing_on(base.execute_command))
    kind = overriding(base, "lock", "close" if side.sync else "aclose", "__init__", "__repr__")
    kind.get_json = lambda self, key: None
    pool = overriding(side.module.BlockingConnectionPool, "disconnect", "__init__")(host=HOST, port=server.port)
    client = side.closing(kind(connection_pool=pool))
    for each in client, Lazy():
        await side.use(side.lock(each, "job"))
    client.set = print
    with pytest.raises(TypeError, match=r"set\(\)"):
        side.lock(Lazy(), "job")


@pytest.mark.parametrize("make", [lambda kind: mock.MagicMock(), mock.Mock, lambda kind: mock.AsyncMock(spec=kind)])
async def test_a_mock_is_pointed_to_fakeredis(side, make):
    with pytest.raises(TypeError, match="fakeredis"):
        side.lock(make(side.module.Redis), "job")


def test_an_asyncio_cluster_clients_override_is_refused():
    with pytest.raises(TypeError, match=r"Mine\.execute_command.*redis\.asyncio\.RedisCluster\("):
        aiolock.AsyncRedisLock(overriding(redis.asyncio.RedisCluster, "execute_command")(HOST, 1), "job")


@pytest.mark.parametrize("where", ["client", "connection"])
def test_a_cluster_client_is_checked_cheaply_and_still_for_each_lock(monkeypatch, where):
    client = redis.asyncio.RedisCluster(HOST, 1)
    with monkeypatch.context() as patch:
        patch.delattr("aiolock._api.clients.refuse_overrides")
        aiolock.AsyncRedisLock(client, "job")
    if where == "client":
        client.execute_command = lambda *_: None
    else:
        client.connection_kwargs["connection_class"] = overriding(redis.asyncio.Connection, "send_command")
    with pytest.raises(TypeError, match="would be bypassed"):
        aiolock.AsyncRedisLock(client, "job")


@pytest.mark.full
def test_a_synchronous_clusters_pool_class_is_refused():
    with ClusterGroup() as group:
        url, pool = group.masters[0].url, overriding(redis.ConnectionPool, "make_connection")
        client = redis.RedisCluster.from_url(url, connection_pool_class=pool)
        with client, pytest.raises(TypeError, match=r"Mine\.make_connection"):
            blocking.RedisLock(client, "job")


async def test_a_function_that_makes_the_connections_is_refused(side):
    pool = side.module.ConnectionPool(connection_class=passing_on(side.module.Connection))
    with pytest.raises(TypeError, match="connection_class"):
        side.lock(side.module.Redis(connection_pool=pool), "job")
