"""tx.results is what a redis-py pipeline gives for the same commands."""

import pytest

from aiolock import AsyncRedisLock

BIG = 2**53 + 1  # a Lua number or a float would round it
S, N, H, L, SET, Z, GEO, X, NONE = (f"{{k}}:{number}" for number in range(9))


def buffer_commands(tx):
    tx.set(S, "é").set(S, "x", nx=True).set(S, "ü", get=True).get(S).get(NONE).mget(S, NONE).append(S, 1.5)
    tx.setnx(S, "x").strlen(S).getrange(S, 0, 1).type(S).exists(S, NONE).expire(S, 600).persist(S).ttl(S)
    tx.set(S, memoryview(b"view")).getdel(S).setbit(S, 7, 1).bitcount(S).delete(S)
    tx.set(N, BIG).incr(N).incrby(N, 2**62).decrby(N, BIG).get(N).delete(N).incrbyfloat(N, 0.1)
    tx.hset(H, mapping={"a": 1, "b": "é"}).hgetall(H).hgetall(NONE).hmget(H, ["a", "z"]).hexists(H, "a").hkeys(H)
    tx.hincrby(H, "big", BIG).hincrbyfloat(H, "f", 1.5).hscan(H).hdel(H, "a").hsetnx(H, "b", 1)
    tx.rpush(L, 3, 1, 2).lrange(L, 0, -1).lpos(L, 1).lset(L, 0, 4).sort(L).lpop(L, 2).blpop([L], 1).blpop([L], 1)
    tx.sadd(SET, 1, 2).smembers(SET).smembers(NONE).sismember(SET, 1).smismember(SET, [1, 3]).sinter(SET).sscan(SET)
    tx.zadd(Z, {"a": 1.5, "b": 2, "c": float("inf")}).zadd(Z, {"a": 1}, incr=True).zscore(Z, "c").zscore(Z, "z")
    tx.zrange(Z, 0, -1).zrange(Z, 0, -1, withscores=True).zrange(Z, 0, 0, withscores=True, score_cast_func=str)
    tx.zrangebyscore(Z, 0, 9, withscores=True).zmscore(Z, ["a", "z"]).zincrby(Z, 1, "b").zrank(Z, "a").zscan(Z)
    tx.zunion([Z], withscores=True).zpopmin(Z).bzpopmax([Z], 1)
    tx.geoadd(GEO, [10, 50, "p", 11, 51, "q"]).geopos(GEO, "p", "z").geodist(GEO, "p", "q").geohash(GEO, "p")
    tx.geosearch(GEO, member="p", radius=500, unit="km", withdist=True, withcoord=True, sort="ASC")
    tx.xadd(X, {"f": "v"}, id="1-1").xrange(X).xread({X: 0}).xgroup_create(X, "g", 0).xreadgroup("g", "c", {X: ">"})
    tx.xpending(X, "g").xack(X, "g", "1-1").xinfo_groups(X).xlen(X)
    tx.pfadd(S, "a").pfcount(S).eval("return {1, 'two', {3}, false}", 1, S).execute_command("GET", N)


def buffer_keyless_commands(tx):
    tx.ping().echo("é").publish("news", "x").config_get("maxmemory").keys(N).mset({S: 1}).rename(S, NONE)


@pytest.mark.parametrize("decode", [False, True], ids=["bytes", "decoded"])
@pytest.mark.parametrize("protocol", [{}, {"protocol": 2}, {"protocol": 3}], ids=["default", "RESP2", "RESP3"])
@pytest.mark.parametrize("topology", ["server", "group"])
async def test_results_equal_a_pipelines(place, server, closing, topology, protocol, decode):
    settings = {**protocol, "decode_responses": decode}
    client = closing(place.client(**settings))
    pipeline = closing(server.client(db=1, **settings)).pipeline()
    async with AsyncRedisLock(client, "{k}") as hold, hold.transaction() as tx:
        for each in tx, pipeline:
            buffer_commands(each)
            if topology == "server":
                buffer_keyless_commands(each)
    names = [words[0] for words, _ in pipeline.command_stack]
    expected = await pipeline.execute()
    assert typed(names, tx.results) == typed(names, expected)
    assert BIG + 1 + 2**62 in tx.results


@pytest.fixture
def place(request, topology):
    return request.getfixturevalue(topology)


def typed(names, results):
    """True equals 1, and 2.0 equals 2."""
    return [(name, type(result), result) for name, result in zip(names, results, strict=True)]


async def test_a_command_that_redis_py_answers_itself_is_not_sent(client):
    async with AsyncRedisLock(client, "job") as hold, hold.transaction() as tx:
        tx.mget([]).incr(N)
    assert tx.results == await client.pipeline().mget([]).incr(S).execute() == [[], 1]


async def test_a_binary_reply_is_not_decoded(server, closing):
    client = closing(server.client(decode_responses=True))
    async with AsyncRedisLock(client, "job") as hold, hold.transaction() as tx:
        tx.set(S, "x").dump(S)
    assert tx.results == [True, await client.dump(S)]


async def test_the_clients_own_callbacks_and_encoding_apply(server, closing):
    client = closing(server.client(encoding="latin-1", decode_responses=True))
    client.set_response_callback("STRLEN", lambda length: f"{length} byte")
    async with AsyncRedisLock(client, "job") as hold, hold.transaction() as tx:
        tx.set(S, "é").get(S).strlen(S)
    assert tx.results == [True, "é", "1 byte"]
