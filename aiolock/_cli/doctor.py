"""`aiolock doctor`."""

import logging
import secrets

from redis.asyncio import Redis, RedisCluster
from rich.table import Column, Table
from rich.text import Text

from . import handshake, probes, protections, sentinels, trials
from .exits import FAILED
from .findings import Finding, Info, read_eviction, read_info
from .listing import lock_named
from .output import inert, redact, write
from .target import REDIS_ERRORS, Client, Target, sentinels_of
from .views import cells

STYLES = {"ok": "green", "unchecked": "cyan", "warning": "yellow", "serious": "bold red"}
NAMES_TO_TRY = 20_000


async def doctor(target: Target, prefix: str) -> int:
    logging.getLogger("aiolock").setLevel(logging.ERROR)  # the findings say it better
    async with target.connect() as client:
        lock_named(client, _trial_name(prefix))  # refuses a prefix that no name can have
        if isinstance(client, RedisCluster):
            findings = await _examine_cluster(target, client, prefix)
        else:
            findings = await _examine_one(target, client, _trial_name(prefix))
            _report(findings)
    return FAILED if any(finding.level == "serious" for finding in findings) else 0


async def _examine_one(target: Target, client: Redis, name: str) -> list[Finding]:
    if target.service or target.url is None:  # Sentinels name a server, not a proxy
        return await _examine(target, client, client, name)
    async with handshake.accepted(client, target.url) as (accepted, findings):
        return findings + await _examine(target, accepted, accepted, name)


async def _examine_cluster(target: Target, client: RedisCluster, prefix: str) -> list[Finding]:
    await client.initialize()
    everything = []
    for node in sorted(client.get_primaries(), key=lambda node: node.name):
        names = (_trial_name(prefix) for _ in range(NAMES_TO_TRY))
        name = next((name for name in names if client.get_node_from_key(name) == node), None)
        try:
            async with target.node(node.host, int(node.port)) as server:
                findings = await _examine(target, client, server, name)
        except REDIS_ERRORS as error:
            findings = [Finding("serious", "connection", f"Bring this master back, or fail it over: {error}")]
        write(Text(f"master {inert(node.name)}", style="bold"))
        _report(findings)
        everything += findings
    return everything


async def _examine(target: Target, client: Client, server: Redis, name: str | None) -> list[Finding]:
    info = await probes.info(server)
    findings = [*read_info(info, target.cluster), await probes.round_trip(server)]
    if name is None:
        findings.append(Finding("unchecked", "scripts", "No name with this --prefix belongs to this master."))
    else:
        findings.append(await trials.scripts(client, name))
    if name is None or findings[-1].level != "ok":
        skipped = Finding("unchecked", "channels", "This and the protections need a trial lock that works.")
        return [*findings, skipped, read_eviction(info, skipped)]
    findings += [await trials.hash_tags(client, name), await trials.kinds(client, name)]
    sharded = target.cluster and await probes.has_sharded_channels(server, name)
    channels = await probes.channels(server, name, sharded)
    lost_keys = await protections.lost_keys(client, name, channels, counts_locally=target.cluster and not sharded)
    return [
        *findings,
        channels,
        await trials.transactions(client, server, name),
        lost_keys,
        read_eviction(info, lost_keys),
        await protections.restarts(server, name, lost_keys),
        *await _examine_failover(target, server, name, info),
    ]


async def _examine_failover(target: Target, server: Redis, name: str, info: Info) -> list[Finding]:
    replicas, allowed = await protections.replicas(server, name)
    if target.service:
        return [replicas, await sentinels.confirmation(sentinels_of(server), target.service, allowed)]
    return [replicas, sentinels.NOT_USED] if info.get("connected_slaves") and not target.cluster else [replicas]


def _trial_name(prefix: str) -> str:
    return f"{prefix}aiolock-doctor:{secrets.token_hex(8)}"


def _report(findings: list[Finding]) -> None:
    table = Table.grid(Column(min_width=9), Column(min_width=12), Column(overflow="fold"), padding=(0, 2))
    for level, check, text in findings:
        table.add_row(Text(level, style=STYLES[level]), *cells(check, redact(text)))
    write(table)
