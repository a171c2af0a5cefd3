import asyncio
import contextlib
import gc
import logging
import signal

import pytest

from aiolock._core.lease import Loss
from aiolock.blocking._engine import running_engine

from .support.proxy import Proxy
from .support.servers import Server
from .support.young_servers import _spare_first_runs, real_hold_back  # noqa: F401

# These need git's history and griffe, or large downloads, so they run only when they are named.
collect_ignore = ["interop/releases", "interop/proxies"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that are marked `full`")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full, or when named as file::test")
    # A background job ignores Ctrl-C, and would pass that on to the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # Each full collection would otherwise walk all the test items, and stall the loop under a short lease.
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(config, items):
    if config.getoption("full") or all("::" in argument for argument in config.args):
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
    items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(autouse=True)
def _end_blocking_holds():
    """Their thread outlives the test, so what it still holds would be reported lost in some later one."""

    async def end_quietly():
        for grant in engine.runtime.grants():
            grant.lose(Loss.USELESS)
            grant.visit(grant.lease.deadline)

    yield
    if engine := running_engine():
        asyncio.run_coroutine_threadsafe(end_quietly(), engine.loop).result()


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
async def closing():
    """closing(client) returns the client, and closes it after the test."""
    async with contextlib.AsyncExitStack() as stack:

        def close_later(client):
            stack.push_async_callback(client.aclose)
            return client

        yield close_later


@pytest.fixture
def client(server, closing):
    return closing(server.client())


@pytest.fixture
def rival(server, closing):
    """A second client, which the lock treats as it would another process."""
    return closing(server.client())


@pytest.fixture
def flaky(proxy, closing):
    """A client that goes through `proxy`."""
    return closing(proxy.client())


@pytest.fixture
def warnings_logged(caplog):
    return lambda: [r.getMessage() for r in caplog.records if r.name == "aiolock" and r.levelno >= logging.WARNING]


@pytest.fixture
def no_timer(monkeypatch):
    """Turn off the waiters' periodic look, so that only a message or an expiry can wake them."""
    monkeypatch.setattr("aiolock._core.waiters.LOOK_EVERY", 3600)


@pytest.fixture
def no_holder_listener(monkeypatch):
    """Keep a hold that lasts from listening, which costs it subscriptions and a script, and has it waited for."""
    monkeypatch.setattr("aiolock._core.grant.LISTEN_AFTER", 3600)


@pytest.fixture
def quick_sweeps(monkeypatch):
    monkeypatch.setattr("aiolock._core.runtime.SWEEP_EVERY", 0.02)
