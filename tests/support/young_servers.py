"""Spares tests the moment for which a server that has just started holds acquires back.

Nearly every test starts a server, and on its first run there is no earlier holder to wait for. The real value applies
from when a test restarts a server, in tests that ask for `real_hold_back`, in other processes, and in the simulator
and the torture run.
"""

import pytest

from aiolock._net import restarts

from .servers import Server

HOLD_BACK = restarts.HOLD_BACK


@pytest.fixture(autouse=True)
def _spare_first_runs(request, monkeypatch):
    if request.path.parent.name in ("simulator", "torture"):
        return
    start = Server.start

    def start_or_restart(server):
        if server.process is not None:
            restarts.HOLD_BACK = HOLD_BACK
        start(server)

    monkeypatch.setattr(restarts, "HOLD_BACK", 0)
    monkeypatch.setattr(Server, "start", start_or_restart)


@pytest.fixture
def real_hold_back(_spare_first_runs, monkeypatch):
    monkeypatch.setattr(restarts, "HOLD_BACK", HOLD_BACK)
