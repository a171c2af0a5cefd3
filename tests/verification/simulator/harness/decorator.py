"""Runs an ordinary test in virtual time."""

import functools
import inspect

from .network import Proxy
from .process import Process
from .server import Server
from .world import World

SUPPLIED = ("world", "process", "server", "proxy", "client", "rival", "flaky")


def simulated(test):
    """Make an async test run in a world of its own. It fails if an exception reaches a loop's handler.

    These arguments are supplied here, in place of the fixtures of those names; pytest supplies any others.
    `world`; `process`, which runs the test; `server`; `proxy`, which leads to it;
    `client` and `rival`, which reach it directly; `flaky`, which goes through `proxy`.
    """
    signature = inspect.signature(test)

    async def supply_and_run(world, arguments):
        server = Server(world)
        proxy = Proxy(server)
        values = world, world.current, server, proxy, server.client(), server.client(), proxy.client()
        supplied = {name: value for name, value in zip(SUPPLIED, values, strict=True) if name in signature.parameters}
        await test(**arguments, **supplied)

    @functools.wraps(test)
    def run(**arguments):
        with World() as world:
            Process(world).run(supply_and_run(world, arguments))
        assert not world.stray_errors, world.stray_errors

    run.__signature__ = signature.replace(
        parameters=[each for each in signature.parameters.values() if each.name not in SUPPLIED]
    )
    return run
