import pytest

from ...cli.conftest import aiolock, start  # noqa: F401
from ...support.servers import Server
from .programs import HAProxy, Kvrocks, Twemproxy


@pytest.fixture
def haproxy(server):
    with HAProxy(server) as program:
        yield program


@pytest.fixture
def twemproxy(server):
    with Server() as second, Twemproxy(server, second) as program:
        yield program


@pytest.fixture
def kvrocks():
    with Kvrocks() as program:
        yield program


@pytest.fixture(params=["haproxy", "twemproxy", "kvrocks"])
def program(request):
    return request.getfixturevalue(request.param)
