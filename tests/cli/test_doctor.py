"""`aiolock doctor`."""

import asyncio
import re

import pytest

from aiolock._cli.findings import Finding, read_eviction, read_info

from ..support.acl import COMMANDS, KEYS, OUR_CHANNELS
from ..support.picky import HANG_UP, error, picky, replacing
from ..support.servers import HOST, Server
from ..support.topologies import ClusterGroup

CHECKS = "version", "role", "eviction", "round", "scripts", "channels"
NO_INFO = dict.fromkeys(("version", "role", "eviction"), "unchecked")
NO_INFO_IN_SCRIPTS = dict.fromkeys(("restarts", "replicas"), "warning")
UNHEARD = dict.fromkeys(("channels", "lost", "restarts"), "warning")
PROTECTED = Finding("ok", "lost keys", "")


def not_ok(text):
    """The level of each check that did not pass, by the check's first word."""
    rows = [line.split() for line in text.splitlines() if not line.startswith(" ")]  # not the rest of a long text
    assert set(CHECKS) <= {row[1] for row in rows}, text
    return {row[1]: row[0] for row in rows if row[0] != "ok"}


def said(text, check):
    """That check's text, on one line."""
    return " ".join(re.search(rf"^\w+ +{check} +(.*(\n .*)*)", text, re.MULTILINE)[1].split())


def sharded_channels(server):
    return not server.admin.info()["redis_version"].startswith("6.")


async def test_a_healthy_server_passes_and_keeps_its_data(aiolock, server):
    server.admin.set("data", "value")
    result = await aiolock("doctor")
    assert (result.status, not_ok(result.out), result.err) == (0, {}, "")
    assert all(check in result.out for check in ("hash tags", "kinds", "transactions"))
    assert said(result.out, "lost keys").startswith("On.") and said(result.out, "restarts").startswith("On.")
    assert "lists none" in said(result.out, "replicas") and "sentinels" not in result.out
    assert server.admin.get("data") == "value"
    assert all(0 < server.admin.ttl(key) <= 61 for key in server.admin.scan_iter() if key != "data")


@pytest.mark.full
async def test_eviction_a_slow_link_and_a_replica_are_found(aiolock, server, proxy):
    server.admin.config_set("maxmemory", "100mb")
    server.admin.config_set("maxmemory-policy", "volatile-lru")
    proxy.reply_delay = 0.06
    far = await aiolock("doctor", url=proxy.url)
    with Server(f"replicaof {HOST} {server.port}") as replica:
        copy = await aiolock("doctor", url=replica.url)
    assert (far.status, not_ok(far.out)) == (0, {"eviction": "warning", "round": "warning"})
    assert "set maxmemory-policy to noeviction" in said(far.out, "eviction")
    assert (copy.status, not_ok(copy.out)["role"]) == (1, "serious") and f"{HOST}:{server.port}" in copy.out


def test_an_old_server_is_serious_and_a_policy_without_a_limit_is_harmless(server):
    def levels(**changes):
        return {each.check: each.level for each in read_info(server.admin.info() | changes, as_cluster=False)}

    assert [levels(redis_version=each)["version"] for each in ("6.0.16", "6.2.0", "10.0.1")] == ["serious", "ok", "ok"]
    assert read_eviction(server.admin.info() | {"maxmemory_policy": "allkeys-lru"}, PROTECTED).level == "ok"


@pytest.mark.full
async def test_it_says_what_an_acl_refuses_and_what_it_could_not_check(aiolock, server):
    def doctor(user, rules, *options):
        server.admin.execute_command("ACL", "SETUSER", user, "resetchannels", "on", ">secret", *rules)
        return aiolock("doctor", *options, url=f"redis://{user}:secret@{HOST}:{server.port}")

    smallest = [*KEYS, *OUR_CHANNELS, *COMMANDS, "-info"]
    results = await asyncio.gather(
        doctor("smallest", smallest, "--prefix", "lock:"),
        doctor("unprefixed", smallest),
        doctor("turnkey", ["~*", "&*", "+@all", "-@scripting"]),
        doctor("no-queue", ["~*", "&*", "+@all", "-zadd"]),
        doctor("no-holder", ["~*", "&*", "+@all", "-hkeys"]),  # only a try that ends busy needs it
        doctor("no-channels", ["~*", "+@all"]),
        doctor("no-subscribe", ["~*", "&*", "+@all", "-subscribe"]),
        doctor("no-unsubscribe", ["~*", "&*", "+@all", "-unsubscribe"]),
    )
    assert [(result.status, not_ok(result.out)) for result in results] == [
        (0, NO_INFO | NO_INFO_IN_SCRIPTS | {"kinds": "warning", "transactions": "warning"}),
        (0, NO_INFO | {"scripts": "unchecked", "channels": "unchecked"}),
        (1, {"scripts": "serious", "channels": "unchecked"}),
        (1, {"scripts": "serious", "channels": "unchecked"}),
        (1, {"scripts": "serious", "channels": "unchecked"}),
        (0, UNHEARD),
        (0, UNHEARD),
        (0, UNHEARD),
    ]
    assert "+info" in results[0].out and "--prefix" in results[1].out
    assert [key for key in server.admin.scan_iter() if server.admin.ttl(key) == -1] == []


@pytest.mark.full
async def test_every_cluster_master_is_checked(aiolock):
    with ClusterGroup() as group:
        first, second, third = group.masters
        usual = {} if sharded_channels(first) else {"lost": "warning", "restarts": "warning"}
        second.admin.execute_command("ACL", "SETUSER", "default", "-@scripting")
        whole, alone = await asyncio.gather(*(aiolock("doctor", *o, url=first.url) for o in (["--cluster"], [])))
    sections = dict(section.split("\n", 1) for section in whole.out.split("master 127.0.0.1:")[1:])
    assert whole.status == 1 and {int(port): not_ok(text) for port, text in sections.items()} == {
        first.port: usual,
        second.port: {"scripts": "serious", "channels": "unchecked"},
        third.port: usual,
    }
    assert ("Upgrade to Redis 7" in said(whole.out, "lost keys")) == bool(usual)
    assert alone.status == 1 and "Use --cluster" in alone.out


@pytest.fixture
def behind(aiolock, server):
    """behind(rule) runs the doctor through a proxy with that rule, and returns its status, faults and text."""

    async def run(rule, *options):
        async with picky(server, rule) as url:
            result = await aiolock("doctor", *options, url=url)
        assert result.err == ""
        return result.status, not_ok(result.out), result.out

    return run


@pytest.mark.full
async def test_a_proxy_that_hangs_up_on_commands_is_judged_by_what_works(behind):
    status, faults, text = await behind(replacing("HELLO CLIENT INFO SUBSCRIBE PUBLISH MULTI WATCH", HANG_UP))
    assert (status, faults) == (0, NO_INFO | UNHEARD | dict.fromkeys(("handshake", "transactions"), "warning"))
    assert "protocol=2" in text


@pytest.mark.full
async def test_a_proxy_that_refuses_commands_is_not_taken_for_an_acl(behind):
    status, faults, text = await behind(replacing("CLIENT INFO SUBSCRIBE", error("ERR unsupported command")))
    assert (status, faults) == (0, NO_INFO | UNHEARD)
    assert "+subscribe" not in text and "passes pub/sub" in said(text, "channels")


@pytest.mark.full
async def test_a_proxy_that_only_pretends_to_watch_or_publish_is_found(behind):
    def pretend(words):
        return {b"WATCH": [b"UNWATCH"], b"PUBLISH": [b"EXISTS", b"nothing"]}.get(words[0].upper(), words)

    status, faults, text = await behind(pretend)
    assert (status, faults) == (1, UNHEARD | {"transactions": "serious"})
    assert "WATCH is ignored" in text


@pytest.mark.full
async def test_a_server_that_hashes_up_to_the_last_brace_is_found(behind):
    def hash_greedily(words):
        keys = words[3 : 3 + int(words[2])] if words[0].upper().startswith(b"EVAL") else []
        tags = {match[1] if (match := re.search(rb"{(.*)}", key)) else key for key in keys}
        return error("CROSSSLOT Keys in request don't hash to the same slot") if len(tags) > 1 else words

    status, faults, text = await behind(hash_greedily)
    assert (status, faults) == (1, {"hash": "serious"}) and "without braces" in said(text, "hash tags")


@pytest.mark.full
async def test_a_prefix_may_have_a_hash_tag(aiolock):
    result = await aiolock("doctor", "--prefix", "{shop}:")
    assert (result.status, not_ok(result.out)) == (0, {})


def test_kvrocks_is_not_judged_by_the_redis_version_that_it_claims():
    info = {"kvrocks_version": "2.14.0", "redis_version": "4.0.0", "role": "master"}
    assert [each.level for each in (*read_info(info, as_cluster=False), read_eviction(info, PROTECTED))] == ["ok"] * 3
