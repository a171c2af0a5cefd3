"""`aiolock doctor`."""

import logging
import secrets

from redis.asyncio import Redis, RedisCluster
from redis.exceptions import ResponseError
from rich.table import Column, Table
from rich.text import Text

from . import probes
from .exits import FAILED
from .findings import Finding, Info, is_at_least, read_info
from .listing import lock_named
from .output import inert, redact, write
from .target import REDIS_ERRORS, Client, Target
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
            findings = await _examine(client, client, _trial_name(prefix))
            _report(findings)
    return FAILED if any(finding.level == "serious" for finding in findings) else 0


async def _examine_cluster(target: Target, client: RedisCluster, prefix: str) -> list[Finding]:
    await client.initialize()
    everything = []
    for node in sorted(client.get_primaries(), key=lambda node: node.name):
        names = (_trial_name(prefix) for _ in range(NAMES_TO_TRY))
        name = next((name for name in names if client.get_node_from_key(name) == node), None)
        try:
            async with target.node(node.host, int(node.port)) as server:
                findings = await _examine(client, server, name)
        except REDIS_ERRORS as error:
            findings = [Finding("serious", "connection", f"Bring this master back, or fail it over: {error}")]
        write(Text(f"master {inert(node.name)}", style="bold"))
        _report(findings)
        everything += findings
    return everything


async def _examine(client: Client, server: Redis, name: str | None) -> list[Finding]:
    as_cluster = isinstance(client, RedisCluster)
    info = await _info(server)
    findings = [*read_info(info, as_cluster), await probes.round_trip(server)]
    if name is None:
        return [*findings, Finding("unchecked", "scripts", "No name with this --prefix belongs to this master.")]
    findings.append(await probes.scripts(client, name))
    if findings[-1].level != "ok":
        return [*findings, Finding("unchecked", "channels", "This check needs a trial lock that works.")]
    sharded = as_cluster and "redis_version" in info and is_at_least(info, (7, 0))
    return [*findings, await probes.channels(server, name, sharded)]


async def _info(server: Redis) -> Info:
    async with server.client() as connected:  # a refused login is an error; a refused INFO is not
        try:
            info: Info = await connected.info()
        except ResponseError:
            return {}
    return info


def _trial_name(prefix: str) -> str:
    return f"{prefix}aiolock-doctor:{secrets.token_hex(8)}"


def _report(findings: list[Finding]) -> None:
    table = Table.grid(Column(min_width=9), Column(min_width=10), Column(overflow="fold"), padding=(0, 2))
    for level, check, text in findings:
        table.add_row(Text(level, style=STYLES[level]), *cells(check, redact(text)))
    write(table)
