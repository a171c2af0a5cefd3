import contextlib
import uuid
from typing import NamedTuple

import pytest

from ...support.servers import Server
from ...support.topologies import ClusterGroup
from .kinds import KINDS, Kind
from .pairings import EVERY_PAIRING
from .release import NEW, RELEASES, WORKING_TREE, extract
from .side import Side


class Pair(NamedTuple):
    """Two versions on one name."""

    one: Side
    other: Side
    kind: Kind


@pytest.fixture(scope="package")
def released(tmp_path_factory):
    """The folder of each release's package."""
    return {version: extract(commit, tmp_path_factory.mktemp("released")) for version, commit in RELEASES.items()}


@pytest.fixture(scope="package")
def urls():
    with Server() as one, Server() as two, Server() as three, ClusterGroup() as group:
        yield {"single": [one.url], "independent": [one.url, two.url, three.url], "cluster": [group.masters[0].url]}


@pytest.fixture(scope="package")
def sides(released):
    sides = {version: Side(folder) for version, folder in (released | {NEW: WORKING_TREE}).items()}
    yield sides
    for side in sides.values():
        side.stop()


@pytest.fixture(params=EVERY_PAIRING, ids="-".join)
def versions(request):
    return request.param


@pytest.fixture
def meet(sides, versions, urls):
    """meet(kind, topology) sets the two versions to work on a fresh name. A defect is planted in the new one."""
    with contextlib.ExitStack() as stack:

        def begin(kind, topology, defect=None):
            name = f"compat-{uuid.uuid4().hex}"
            for version in versions:
                side = sides[version]
                side.start()
                stack.callback(side.reset)
                side.begin(topology, urls[topology], kind, name, defect if version == NEW else None)
            return Pair(*(sides[version] for version in versions), KINDS[kind])

        yield begin


@pytest.fixture(params=[(name, topology) for name, kind in KINDS.items() for topology in kind.topologies], ids="-".join)
def pair(request, meet):
    return meet(*request.param)
