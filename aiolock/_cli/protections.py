"""Which of the protections against a second holder work on this server, for this user.

Each finding starts with "On" or "Off", and one that is off says what turns it on. A lock that lacks a protection
still works, so none of them is serious.
"""

import asyncio
import contextlib
import re
import statistics
from time import perf_counter

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError

from aiolock import AsyncRedisLock, LockError, LockLostError

from .findings import Finding
from .handshake import is_refusal
from .target import Client
from .trials import DATA_TTL_MS, OPTIONS, data_key

AGES = 0.4, 2.0  # a hold listens from the age of 0.25 s; the second try is for a slow link
WAITS = 9
WAIT_MS = 500

_SECOND_HOLDER = "A flush, eviction or restart can let a second holder in until the first one's next renewal."


async def lost_keys(client: Client, name: str, channels: Finding, counts_locally: bool) -> Finding:
    """Whether a holder whose key has vanished is heard, and waited for."""
    if counts_locally:
        advice = "Upgrade to Redis 7 or Valkey: a Redis 6 Cluster counts only one node's listeners."
    elif channels.level != "ok":
        advice = "Holders must be able to listen: do as the check of channels says."
    else:
        try:
            for age in AGES:
                if await _is_waited_for(client, name, age):
                    return Finding("ok", "lost keys", "On. A trial lock's key was deleted, and its rival still waited.")
            advice = "A trial lock's rival got in. Connect where a script's PUBLISH counts this client's subscribers."
        except (LockError, RedisError) as error:
            return Finding("unchecked", "lost keys", f"The trial failed. The error: {error.__cause__ or error}")
    return Finding("warning", "lost keys", f"Off. {_SECOND_HOLDER} {advice}")


async def _is_waited_for(client: Client, name: str, age: float) -> bool:
    lock = AsyncRedisLock(client, name, **OPTIONS)

    async def rival_enters() -> bool:
        if hold := await lock.try_acquire():
            await hold.release()
        return hold is not None

    hold = await lock.acquire()
    try:
        await asyncio.sleep(age)
        await client.delete(name)
        return not await asyncio.create_task(rival_enters())  # a task never waits for its own hold
    finally:
        with contextlib.suppress(LockLostError):
            await hold.release()


async def restarts(server: Redis, name: str, lost_keys: Finding) -> Finding:
    """Whether a server that has just started gives earlier holders the time to come back."""
    risk = "A restart that loses keys can let a second holder in."
    try:
        await _info_in_a_script(server, name, "server", needs="uptime_in_seconds")
    except _Refused as refusal:
        return Finding("warning", "restarts", f"Off. {risk} {refusal}")
    if lost_keys.level != "ok":
        return Finding(lost_keys.level, "restarts", "Off unless the protection of lost keys is on.")
    return Finding("ok", "restarts", "On. Holders from before a restart are waited for, with or without persistence.")


async def replicas(server: Redis, name: str) -> tuple[Finding, bool]:
    """Whether grants wait for the healthy replicas and what that costs; and whether the server lets them."""
    try:
        text = await _info_in_a_script(server, name, "replication", needs="role")
        answered, seconds = await _time_waits(server, data_key(name), online=text.count("state=online"))
    except _Refused as refusal:
        risk = "A failover to a replica can let a second holder in."
        return Finding("warning", "replicas", f"Off. {risk} {refusal}"), False
    return _judge_replicas(len(re.findall(r"^slave\d+:", text, re.MULTILINE)), answered, seconds), True


def _judge_replicas(listed: int, answered: int, seconds: float) -> Finding:
    if not listed:
        return Finding("ok", "replicas", "The server lists none, so grants wait for none.")
    advice = "A failover to one that doesn't can let a second holder in. Repair it, let it catch up, or remove it."
    if not answered:
        return Finding("warning", "replicas", f"Off. 0 of {listed} replicas answer in {WAIT_MS} ms. {advice}")
    cost = (
        f"Each grant waits {seconds * 1000:.2f} ms for {answered} of {listed} replicas, "
        f"which caps one name at {1 / seconds:,.0f} grants a second."
    )
    if answered < listed:
        return Finding("warning", "replicas", f"On, but not all answer in {WAIT_MS} ms. {advice} {cost}")
    return Finding("ok", "replicas", f"On. {cost} replicas=0 gives up both the wait and the protection.")


class _Refused(Exception):
    """Its text says what to change."""


def _refused(error: RedisError, command: str) -> Exception:
    if not is_refusal(error):
        return error
    # A script gives an ACL's refusal as a plain error, in words that differ between versions.
    by_acl = isinstance(error, NoPermissionError) or re.search(r"ACL|permission|can't run this command", str(error))
    advice = f"Allow +{command.lower()}." if by_acl else f"Use a server and proxy that allow {command}."
    return _Refused(f"{advice} The error: {error}")


async def _info_in_a_script(server: Redis, name: str, section: str, needs: str) -> str:
    """As locks ask. The key leads a proxy to the lock's own server."""
    try:
        reply = await server.execute_command("EVAL", "return redis.call('info', ARGV[1])", 1, name, section)  # type: ignore[no-untyped-call]
    except RedisError as error:
        raise _refused(error, "INFO") from None
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)
    if f"{needs}:" not in text:
        raise _Refused(f"Use a server whose INFO gives {needs}.")
    return text


async def _time_waits(server: Redis, key: str, online: int) -> tuple[int, float]:
    """How many replicas keep up, and the median time that a WAIT for them takes."""
    times: list[float] = []
    async with server.client() as connected:  # WAIT covers only its own connection's writes
        while online and len(times) < WAITS:
            await connected.set(key, "", px=DATA_TTL_MS)
            started = perf_counter()
            try:
                answered = await connected.wait(online, WAIT_MS)
            except RedisError as error:
                raise _refused(error, "WAIT") from None
            times.append(perf_counter() - started)
            if answered < online:
                online, times = answered, []
    return online, statistics.median(times) if times else 0.0
