"""Fixtures that make `server` a master with two replicas. A test file takes them by assigning them to their names."""

import pytest

from .topologies import Replicated, wait_for_replicas


@pytest.fixture(scope="module")
def shared():
    with Replicated(replicas=2) as group:
        yield group


@pytest.fixture
def group(shared):
    wait_for_replicas(shared.master, 2)
    shared.master.admin.flushall()
    shared.master.admin.config_resetstat()
    return shared


@pytest.fixture
def server(group):
    return group.master
