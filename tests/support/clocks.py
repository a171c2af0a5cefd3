"""Tests whose time goes on sleeping: they run in virtual time, and with --full on real servers too."""

import asyncio
import contextlib
import functools
import inspect

import pytest

from ..verification.simulator import simulated
from ..verification.simulator.harness.loop import VirtualLoop
from .proxy import Proxy
from .servers import Server
from .waiting import now

SUPPLIED = ("server", "proxy", "client", "rival", "flaky")


def slack(seconds=1.5):
    """What to add to a promised time: enough for a busy machine, or for a few round trips in virtual time."""
    return 0.01 if isinstance(asyncio.get_running_loop(), VirtualLoop) else seconds


def on_both_clocks(test):
    """As `simulated`, with a second case on a real server. The test may ask for no async fixture but SUPPLIED."""
    wanted = [name for name in SUPPLIED if name in inspect.signature(test).parameters]

    async def for_real(arguments):
        async with contextlib.AsyncExitStack() as stack:
            server = stack.enter_context(Server())
            proxy = stack.enter_context(Proxy(server.port))
            clients = [server.client(), server.client(), proxy.client()]
            for client in clients:
                stack.push_async_callback(client.aclose)
            values = dict(zip(SUPPLIED, [server, proxy, *clients], strict=True))
            await test(**arguments, **{name: values[name] for name in wanted})

    def run(clock, **arguments):
        if clock == "virtual":
            simulated(test)(**arguments)
        else:
            asyncio.run(for_real(arguments))

    clocks = pytest.mark.parametrize("clock", ["virtual", pytest.param("real", marks=pytest.mark.full)])
    return clocks(stand_in(run, test, without=wanted, asking_for=["clock"]))


def stand_in(run, test, without, asking_for):
    """Make `run` look like `test` to pytest, but for those arguments."""
    names = [name for name in inspect.signature(test).parameters if name not in without] + asking_for
    functools.update_wrapper(run, test)
    run.__signature__ = inspect.Signature([inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names])
    return run


def about(seconds):
    """Give or take a few round trips."""
    return pytest.approx(seconds, abs=0.005)


async def timed(call):
    """Returns how long `call` took, and its result or error."""
    started = now()
    try:
        outcome = await call
    except Exception as error:
        outcome = error
    return now() - started, outcome
