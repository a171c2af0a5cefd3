"""The real package, redis-py and Lua on a virtual clock, with no sockets. docs/simulator.md is the manual.

An ordinary test runs there under one decorator, and its sleeps take no time:

    @simulated
    async def test_a_hold_survives_a_cut(server, proxy, flaky):
        async with AsyncRedisLock(flaky, "job", lease=30) as hold:
            proxy.cut()
            await asyncio.sleep(60)
            assert server.admin.hexists("job", hold.owner)

Measure time with `asyncio.get_running_loop().time()` or `world.now`: `time.monotonic()` stays real.
"""

from .harness.decorator import simulated
from .harness.network import Proxy
from .harness.process import Process
from .harness.replica import Replica
from .harness.server import Server
from .harness.world import World

__all__ = ["Process", "Proxy", "Replica", "Server", "World", "simulated"]
