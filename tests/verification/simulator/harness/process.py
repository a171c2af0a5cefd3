"""A simulated process."""

import asyncio
import contextlib
from contextvars import Context
from copy import copy
from math import inf

from .loop import VirtualLoop
from .transport import Transport
from .world import Clock

TURN = 10e-6  # what a turn of the loop takes, so that time passes even for a loop that spins
LATENESS = 1e-6  # of every timer, so that rounding never makes one early


class Process:
    """An event loop with a clock of its own. It can be paused, suspended, blocked, killed or shut down."""

    def __init__(self, world, name="main", rate=1.0):
        self.world = world
        self.name = name
        self.clock = Clock(world, 1000.0 * (len(world.processes) + 1), rate)
        self._loop_clock = copy(self.clock)  # it stands still in a suspend
        self.loop = VirtualLoop(self._loop_clock, self._connect)
        self.loop.set_exception_handler(lambda _, context: world.stray_errors.append(context))
        self.transports = []  # the open ones
        self.clients = []  # to close when it shuts down
        self.killed = False
        self.stopped_until = 0.0  # true time; the end of the latest pause or block
        self._stops = 0
        self._next_turn = 0.0
        self._shutdown = None
        world.processes.append(self)

    def spawn(self, coroutine, name=None):
        """Start a task here. Other processes may poll it, but can't await it."""
        return self.loop.create_task(coroutine, name=name, context=Context())

    def run(self, coroutine, seconds=3600):
        """From outside every process: run the world until `coroutine` has ended here, and return its result."""
        task = self.spawn(coroutine, self.name)
        if not self.world.run_until(task.done, seconds):
            task.print_stack()
            raise TimeoutError(f"{self.name} is still running after {seconds} virtual seconds")
        return task.result()

    def pause(self, seconds):
        """As SIGSTOP, and SIGCONT after `seconds`. What arrives meanwhile is kept."""
        self.stopped_until = max(self.stopped_until, self.world.now + seconds)

    def suspend(self, seconds):
        """As a laptop's sleep: a pause that aiolock's clock counts, and the loop's timers don't."""
        if self.world.current is self:
            self.block(seconds)
        else:
            seconds = max(0.0, self.world.now + seconds - max(self.world.now, self.stopped_until))
            self.pause(max(0.0, self.stopped_until - self.world.now) + seconds)
        self._loop_clock.step(-seconds * self.clock.rate)

    @contextlib.contextmanager
    def paused(self):
        self._stops += 1
        try:
            yield
        finally:
            self._stops -= 1
            self.pause(0)

    def block(self, seconds):
        """`time.sleep()`, for this process's own code. The rest of the world goes on."""
        self.pause(seconds)
        with self.paused(), self.loop.set_aside(), self.world.inside(None):
            self.world.run_for(seconds)

    @property
    def stopped(self):
        return self.killed or self._stops > 0 or self.world.now < self.stopped_until

    def kill(self, silently=False):
        """As SIGKILL. `silently`: its machine dies too, so servers don't see its connections end."""
        self.killed = True
        for transport in self.transports:
            transport.link.dead |= silently
            transport.link.close()

    def shut_down(self):
        """Start to end as `asyncio.run()` does. Returns a task that is done once it has."""
        if self._shutdown is None:
            self._shutdown = self.spawn(self._cancel_everything(), "shutdown")
        return self._shutdown

    def dispose(self):
        """End for good. Even a killed process must unwind, or the garbage collector would do it, noisily."""
        if self.killed:
            for transport in list(self.transports):
                transport.abort()
        self.killed, self._stops, self.stopped_until = False, 0, 0.0
        shutdown = self.shut_down()
        ended = self.world.run_until(lambda: shutdown.done() and self.loop.next_due() > -inf, 600)
        self.killed = True
        self.loop.close()
        if not self.world.has_failed:
            assert ended, f"{self.name} does not shut down: {self.loop.tasks()}"
            shutdown.result()

    def due(self):
        """The true time of its next turn."""
        if self._stops or self.killed:
            return inf
        return max(self._loop_clock.true_time(self.loop.next_due()) + LATENESS, self._next_turn, self.stopped_until)

    def take_turn(self):
        with self.world.inside(self):
            for observe in self.world.on_turn:
                observe(self)
            self.loop.turn()
            for observe in self.world.on_turn:
                observe(self)
        self._next_turn = self.world.now + TURN

    async def _cancel_everything(self):
        tasks = [task for task in self.loop.tasks() if task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        for task, result in zip(tasks, await asyncio.gather(*tasks, return_exceptions=True), strict=True):
            if isinstance(result, Exception):
                self.loop.call_exception_handler({"message": "error in shutdown", "exception": result, "task": task})
        for client in self.clients:
            await client.aclose()
        await self.loop.shutdown_asyncgens()

    async def _connect(self, protocol_factory, port):
        proxy = self.world.ports[port]
        await asyncio.sleep(2 * proxy.latency)
        protocol = protocol_factory()
        transport = Transport(self, protocol, proxy)
        protocol.connection_made(transport)
        return transport, protocol
