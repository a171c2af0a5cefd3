import asyncio

import pytest

from ..support.topologies import ClusterGroup
from .tools import Site


@pytest.fixture(scope="package")
def shared_cluster():
    with ClusterGroup() as group:
        yield group


@pytest.fixture
def group(shared_cluster):
    """The Cluster, emptied. Tests move its slots, so ask where a name lives."""
    for master in shared_cluster.masters:
        master.admin.flushall()
    return shared_cluster


@pytest.fixture(params=["single", "cluster"])
def site(request, closing):
    if request.param == "single":
        server = request.getfixturevalue("server")
        return Site(closing(server.client()), closing(server.client()), [server], lambda _: server)
    group = request.getfixturevalue("group")
    return Site(closing(group.client()), closing(group.client()), group.masters, group.owner)


@pytest.fixture
async def spawn(closing):
    """spawn(coroutine) starts a task that ends with the test at the latest."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
