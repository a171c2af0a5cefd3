"""What `aiolock doctor` says of the protections against a second holder."""

import asyncio
import re

import pytest

from ..support.picky import HANG_UP, error, picky, replacing
from ..support.servers import HOST, wait_until
from ..support.topologies import Replicated, SentinelGroup
from .test_doctor import NO_INFO, NO_INFO_IN_SCRIPTS, UNHEARD, not_ok, said

pytestmark = pytest.mark.full

NO_SENTINEL = {"sentinels": "unchecked"}


def login(server, user, *rules):
    server.admin.execute_command("ACL", "SETUSER", user, "on", ">secret", "~*", "&*", "+@all", *rules)
    return f"redis://{user}:secret@{HOST}:{server.port}"


def cost(text):
    found = re.search(r"waits ([\d.]+) ms for (\d of \d) replicas, which caps one name at ([\d,]+) grants", text)
    return float(found[1]), found[2], int(found[3].replace(",", ""))


async def test_eviction_is_serious_only_where_holders_are_not_heard(aiolock, server):
    server.admin.config_set("maxmemory", "100mb")
    server.admin.config_set("maxmemory-policy", "volatile-lru")
    heard, deaf = await asyncio.gather(aiolock("doctor"), aiolock("doctor", url=login(server, "deaf", "-subscribe")))
    assert (heard.status, not_ok(heard.out)) == (0, {"eviction": "warning"})
    assert (deaf.status, not_ok(deaf.out)) == (1, UNHEARD | {"eviction": "serious"})
    assert said(deaf.out, "lost keys").startswith("Off.") and "+subscribe" in said(deaf.out, "channels")


async def test_channels_that_work_are_not_taken_for_holders_that_are_heard(aiolock, server):
    def misplace(words):
        return (
            [word + b"?" if b":held:" in word else word for word in words]
            if b"SUBSCRIBE" in words[0].upper()
            else words
        )

    async with picky(server, misplace) as url:
        result = await aiolock("doctor", url=url)
    assert not_ok(result.out) == {"lost": "warning", "restarts": "warning"}
    assert "rival got in" in said(result.out, "lost keys")


async def test_it_names_what_an_acl_or_a_proxy_must_allow_for_replicas(aiolock):
    with Replicated() as group:
        async with (
            picky(group.master, replacing("WAIT", error("ERR unsupported command"))) as refusing,
            picky(group.master, replacing("WAIT", HANG_UP)) as hanging_up,
        ):
            urls = login(group.master, "a", "-info"), login(group.master, "b", "-wait"), refusing, hanging_up
            no_info, *no_wait = await asyncio.gather(*(aiolock("doctor", url=url) for url in urls))
    assert (no_info.status, not_ok(no_info.out)) == (0, NO_INFO | NO_INFO_IN_SCRIPTS)
    assert all(re.match(r"Off\..* Allow \+info\.", said(no_info.out, check)) for check in NO_INFO_IN_SCRIPTS)
    for result, advice in zip(no_wait, ["Allow +wait.", *["proxy that allow WAIT."] * 2], strict=True):
        assert (result.status, not_ok(result.out)) == (0, NO_SENTINEL | {"replicas": "warning"})
        assert said(result.out, "replicas").startswith("Off.") and advice in said(result.out, "replicas")


async def test_it_measures_the_wait_for_the_replicas_that_answer(aiolock):
    with Replicated(replicas=2) as group:
        both = await aiolock("doctor", url=group.master.url)
        with group.replicas[0].paused():
            one = await aiolock("doctor", url=group.master.url)
            with group.replicas[1].paused():
                none = await aiolock("doctor", url=group.master.url)
    assert not_ok(both.out) == NO_SENTINEL
    assert not_ok(one.out) == not_ok(none.out) == NO_SENTINEL | {"replicas": "warning"}
    for result, count in (both, "2 of 2"), (one, "1 of 2"):
        milliseconds, answered, rate = cost(said(result.out, "replicas"))
        assert answered == count and 1000 / rate == pytest.approx(milliseconds, abs=0.006, rel=0.2)
        assert milliseconds < 500, "the stall on the frozen one is no part of each grant"
    assert said(none.out, "replicas").startswith("Off. 0 of 2")


async def test_one_sentinel_with_a_quorum_confirms_the_master(aiolock):
    with SentinelGroup() as group:
        first, second, third = group.sentinels

        async def doctor(*urls):
            options = [word for url in urls for word in ("--sentinel", url)]
            result = await aiolock("doctor", "--service", group.SERVICE, *options, url=None)
            return not_ok(result.out), said(result.out, "sentinels")

        faults, text = await doctor(first.url, second.url, third.url)
        assert faults == {} and text.startswith("On. 3 of 3")

        third.kill()
        faults, text = await doctor(first.url, third.url)
        assert faults == {"sentinels": "warning"} and text.startswith("On. 1 of 2")
        assert f"Repair {HOST}:{third.port}" in text

        second.kill()
        wait_until(lambda: all(each["is_sdown"] for each in first.admin.sentinel_sentinels(group.SERVICE)))
        faults, text = await doctor(first.url)
        assert faults == {"sentinels": "warning"} and text.startswith("Off. 0 of 1")
        assert "Bring back the other Sentinels" in text


async def test_it_names_what_an_acl_must_allow_for_sentinels(aiolock):
    with SentinelGroup() as group:
        sentinel = group.sentinels[0]

        async def doctor(*urls, master=None):
            options = [word for url in urls for word in ("--sentinel", url)]
            result = await aiolock("doctor", "--service", group.SERVICE, *options, url=master)
            assert not_ok(result.out)["sentinels"] == "warning" and "secret" not in result.out
            return said(result.out, "sentinels")

        def user(name, *rules):
            sentinel.admin.execute_command("ACL", "SETUSER", name, "on", ">secret", "&*", "+@all", "-sentinel", *rules)
            return f"redis://{name}:secret@{HOST}:{sentinel.port}"

        no_peers, no_masters, no_wait = await asyncio.gather(
            doctor(user("a", "+sentinel|masters")),
            doctor(group.sentinels[1].url, user("b")),
            doctor(sentinel.url, master=login(group.master, "c", "-wait")),
        )
    assert re.match(r"On\. 1 of 1.*allow \+sentinel\|sentinels", no_peers)
    assert re.match(r"On\. 1 of 2.*allow \+sentinel\|masters", no_masters)
    assert no_wait.startswith("Off until the protection of replicas is on.")
