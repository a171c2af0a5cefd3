"""The real package, redis-py and Lua on a virtual clock, with no sockets. See docs/development.md.

An ordinary test runs there under one decorator, and its sleeps take no time:

    @simulated
    async def test_a_hold_survives_a_cut(server, proxy, flaky):
        async with AsyncRedisLock(flaky, "job", lease=30) as hold:
            proxy.cut()
            await asyncio.sleep(60)
            assert server.admin.hexists("job", hold.owner)

Measure time with `asyncio.get_running_loop().time()` or `world.now`: `time.monotonic()` stays real.

A test may ask for these, and for any of pytest's fixtures that is not async:

- `server`: `admin` (a synchronous client), `client()`, `paused()`, `kill()`, `start()`, `snapshot()`, `clock.step()`,
  `migrating` and `scripts_run()`. It is a day old until it restarts.
- `proxy`: `client()`, `cut()`, `freeze()`, `silent`, `refusing`, `request_delay`, `reply_delay`, `lose_reply_to` and
  `swallow`.
- `client`, `rival` and `flaky`: clients. The last goes through `proxy`.
- `process`: the test's own. `process.block(seconds)` stands for `time.sleep`.
- `world`: `Server(world)` and `Process(world, name, rate)` make more. A process has `spawn()`, `pause()`, `suspend()`
  and `kill()`. `Replica(server, lag)` has `freeze()`, `thaw()`, `kill()` and `promote()`.

Of the package, the simulator uses only the public API and `aiolock._base.clock`.
"""

from .harness.decorator import simulated
from .harness.network import Proxy
from .harness.process import Process
from .harness.replica import Replica
from .harness.server import Server
from .harness.world import World

__all__ = ["Process", "Proxy", "Replica", "Server", "World", "simulated"]
