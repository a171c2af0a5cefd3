"""The contract's tests that sleep out leases and time-outs."""

import asyncio

import pytest

from ..support.clocks import stand_in
from ..verification.simulator import Server, simulated
from .rig import Topology, rig_for
from .table import KINDS, TABLE, Clients

# A simulated server has no replicas, and threads keep real time.
VIRTUAL = [(name, "virtual") for name, kind in KINDS.items() if name != "acknowledged" and not kind.blocking]


def sleeps(test):
    """Run a test of `rig` on every kind in virtual time, and with --full on every row of the table too."""

    async def on(kind, topology, arguments):
        async with rig_for(KINDS[kind], topology) as rig:
            await test(rig=rig, **arguments)

    @simulated
    async def in_virtual_time(world, kind, arguments):
        servers = [Server(world) for _ in range(3 if kind == "redlock" else 1)]
        client = (lambda: Clients(each.client() for each in servers)) if kind == "redlock" else servers[0].client
        await on(kind, Topology(servers, client, unreachable_client=None), arguments)

    def run(row, topologies, **arguments):
        kind, where = row
        if where == "virtual":
            in_virtual_time(kind=kind, arguments=arguments)
        else:
            asyncio.run(on(kind, topologies(where), arguments))

    rows = [*VIRTUAL, *(pytest.param(row, marks=pytest.mark.full) for row in TABLE)]
    return pytest.mark.parametrize("row", rows, ids="-".join)(stand_in(run, test, ["rig"], ["row", "topologies"]))
