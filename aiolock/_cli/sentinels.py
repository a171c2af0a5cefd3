"""Whether the Sentinels can confirm the master, as a lock asks them to when a replica doesn't answer."""

import asyncio
from typing import Any, NamedTuple, TypeAlias

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, RedisError, ResponseError

from .findings import Finding

_Reply: TypeAlias = Any  # redis-py's annotations include shapes that these calls never return

NOT_USED = Finding(
    "unchecked",
    "sentinels",
    "Off without Sentinel: a master that is cut off from its replicas goes on granting. "
    "If Sentinels watch this one, use --sentinel and --service, and master_for() in code.",
)


_UNWELL = frozenset(("s_down", "o_down", "disconnected", "failover_in_progress"))


class _Answer(NamedTuple):
    """Whether one Sentinel can confirm the master, and what to change about it."""

    confirms: bool
    advice: str | None = None


async def confirmation(sentinels: list[Redis], service: str, waits_for_replicas: bool) -> Finding:
    answers = await asyncio.gather(*(_ask(each, service) for each in sentinels))
    confirming, advice = sum(each.confirms for each in answers), [each.advice for each in answers if each.advice]
    count = f"{confirming} of {len(sentinels)} Sentinels can confirm the master."
    if not waits_for_replicas:
        words = ["Off until the protection of replicas is on.", count]
    elif not confirming:
        words = ["Off.", count, "When a replica stops answering, acquires fail and holds run out, unless replicas=0."]
    else:
        words = ["On.", count, "A master that is replaced or cut off grants nothing."]
    return Finding("ok" if waits_for_replicas and not advice else "warning", "sentinels", " ".join(words + advice))


async def _ask(sentinel: Redis, service: str) -> _Answer:
    settings = sentinel.connection_pool.connection_kwargs
    address = f"{settings.get('host')}:{settings.get('port')}"
    try:
        masters: _Reply = await sentinel.sentinel_masters()
        if (master := masters.get(service)) is None:
            return _Answer(False, f"Have {address} monitor {service}, or don't list it.")
        if not _is_well(master):
            return _Answer(False, f"Check again once {address} sees a master that is up, with no failover under way.")
        return await _count_peers(sentinel, address, service, int(master.get("quorum", 1)))
    except NoPermissionError as error:
        return _Answer(False, f"On {address}, allow +sentinel|masters and +sentinel|sentinels ({error}).")
    except RedisError as error:
        return _Answer(False, f"Repair {address}, or don't list it ({error}).")


async def _count_peers(sentinel: Redis, address: str, service: str, quorum: int) -> _Answer:
    """As locks do. SENTINEL CKQUORUM would say the same, but needs a permission that they don't."""
    try:
        peers: _Reply = await sentinel.sentinel_sentinels(service)
    except ResponseError as error:
        return _Answer(True, f"On {address}, allow +sentinel|sentinels, or it is believed without a quorum ({error}).")
    reached, known = 1 + sum(map(_is_well, peers)), 1 + len(peers)
    if reached >= quorum and reached > known / 2:
        return _Answer(True)
    return _Answer(False, f"Bring back the other Sentinels: {address} reaches {reached} of {known}, itself included.")


def _is_well(state: _Reply) -> bool:
    flags = state["flags"]  # text or a collection, by the protocol
    return _UNWELL.isdisjoint(flags.split(",") if isinstance(flags, str) else flags)
