"""What the doctor finds, and its reading of a server's INFO."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

OLDEST_VERSION = (6, 2)

Info = Mapping[str, object]


class Finding(NamedTuple):
    """The outcome of one check, and what to do about it."""

    level: Literal["ok", "unchecked", "warning", "serious"]
    check: str
    text: str


def read_info(info: Info, as_cluster: bool) -> Iterator[Finding]:
    yield _version(info) if "redis_version" in info else _not_given("version", "redis_version")
    yield _role(info) if "role" in info else _not_given("role", "role")
    if info.get("cluster_enabled") and not as_cluster:
        yield Finding("serious", "mode", "This is one node of a Cluster. Use --cluster, and RedisCluster in code.")
    if "sentinel_masters" in info:
        yield Finding("serious", "mode", "This is a Sentinel. Use --sentinel and --service, and master_for() in code.")


def read_eviction(info: Info, lost_keys: Finding) -> Finding:
    """How bad an eviction is depends on whether its holder is waited for, which `lost_keys` says."""
    if (policy := info.get("maxmemory_policy")) is None:
        if "kvrocks_version" in info:
            return Finding("ok", "eviction", "Kvrocks keeps its keys on disk.")
        return _not_given("eviction", "maxmemory_policy")
    if policy == "noeviction":
        return Finding("ok", "eviction", policy)
    if info.get("maxmemory") == 0:
        return Finding("ok", "eviction", f"{policy}, which drops nothing while maxmemory is not set.")
    # A lock always has a TTL, so the volatile policies are no safer.
    risk = f"{policy} can drop a held lock when memory is full"
    advice = "maxmemory-policy to noeviction, or keep locks on a server of their own."
    if lost_keys.level == "unchecked":
        return Finding("warning", "eviction", f"{risk}. Set {advice}")
    if lost_keys.level == "ok":
        effect = "Its holder is then interrupted, and waited for if it has held for 0.25 s."
        return Finding("warning", "eviction", f"{risk}. {effect} To keep every hold, set {advice}")
    return Finding("serious", "eviction", f"{risk}, and a second holder enters. Protect lost keys, set {advice}")


def _version(info: Info) -> Finding:
    if "kvrocks_version" in info:  # it claims to be Redis 4 whatever it supports, so the trials decide
        return Finding("ok", "version", f"Kvrocks {info['kvrocks_version']}")
    server = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
    if tuple(int(part) for part in str(info["redis_version"]).split(".")[:2]) >= OLDEST_VERSION:
        return Finding("ok", "version", server)
    return Finding("serious", "version", f"{server} lacks commands that the lock needs. Upgrade to 6.2 or later.")


def _role(info: Info) -> Finding:
    if info["role"] == "master":
        return Finding("ok", "role", "master")
    master = f"{info.get('master_host')}:{info.get('master_port')}"
    return Finding("serious", "role", f"A replica can't hold a lock. Connect to its master, {master}.")


def _not_given(check: str, field: str) -> Finding:
    advice = "Run the doctor as a user with +info, and not through a proxy."
    return Finding("unchecked", check, f"INFO did not give {field}. {advice}")
