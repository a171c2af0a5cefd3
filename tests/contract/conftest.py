"""What the contract runs over. A new kind of lock or topology needs a row in TABLE, and no new test."""

import contextlib

import pytest
import redis.asyncio

from aiolock import AsyncRedisLock

from ..support.servers import HOST, Server, free_port
from .rig import Kind, Rig, Topology


@contextlib.contextmanager
def single():
    with Server() as server:
        yield Topology([server], server.client, lambda: redis.asyncio.Redis(host=HOST, port=free_port()))


KINDS = {"mutex": Kind(AsyncRedisLock, fair=True, reentrant=True)}
TOPOLOGIES = {"single": single}
TABLE = [("mutex", "single")]


@pytest.fixture(scope="package")
def topologies():
    """topologies(name) builds a topology on first use. Tests share it, since some take seconds to build."""
    built = {}
    with contextlib.ExitStack() as stack:

        def get(name):
            if name not in built:
                built[name] = stack.enter_context(TOPOLOGIES[name]())
            return built[name]

        yield get


@pytest.fixture(params=TABLE, ids="-".join)
async def rig(request, topologies):
    kind, topology = request.param
    async with Rig(KINDS[kind], topologies(topology)) as rig:
        yield rig
