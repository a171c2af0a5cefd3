"""Servers that speak only TLS, and want a client certificate and a login."""

import ssl

import pytest

from aiolock import AsyncRedisLock, LockUnavailableError

from ..support import encrypted
from ..support.servers import Server
from ..support.topologies import ClusterGroup, SentinelGroup
from ..support.waiting import use
from .test_client_libraries import exercise

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")]
tls, unfinished_goodbyes = encrypted.tls, encrypted.unfinished_goodbyes

USER = "user app on >open-sesame ~* &* +@all"
LOGIN = {"username": "app", "password": "open-sesame"}


@pytest.fixture(scope="module", params=["server", "sentinels", "shards"])
def secured(request, tls):
    common = {"password": "root-of-all", "config": [USER], "tls": tls}
    make = {
        "server": lambda: Server(USER, "requirepass root-of-all", tls=tls),
        "sentinels": lambda: SentinelGroup(down_after_ms=600_000, sentinel_password="swordfish", **common),
        "shards": lambda: ClusterGroup(**common),
    }
    with make[request.param]() as place:
        yield place


async def test_tls_and_logins(flavour, secured, tls, name, no_timer):
    settings = {**tls.client_settings(), **LOGIN, "sentinel_kwargs": tls.client_settings() | {"password": "swordfish"}}
    await exercise(flavour, flavour.own(secured, **settings), flavour.own(secured, **settings), name)


@pytest.mark.parametrize("change", [{"ssl_keyfile": None}, {"ssl_cert_reqs": ssl.CERT_REQUIRED}], ids=str)
async def test_spellings_that_only_synchronous_connections_take(sync, tls, change):
    with Server(tls=tls) as server:
        await use(AsyncRedisLock(sync.client(server, **tls.client_settings() | change), "job"))


async def test_an_unknown_authority_is_refused(flavour, tls):
    with Server(tls=tls) as server, pytest.raises(LockUnavailableError, match=r"(?i)certificate|connecting"):
        await use(
            AsyncRedisLock(flavour.client(server, **tls.client_settings() | {"ssl_ca_certs": None}), "job", wait=0)
        )
