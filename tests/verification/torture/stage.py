"""The servers, and the worker processes, each behind its own proxies."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
from math import inf
from pathlib import Path
from time import monotonic

import redis

from ...support.proxy import Proxy
from ...support.topologies import Group, role
from . import worker as program
from .deployments import AOF, DEPLOYMENTS, Independent
from .plan import REDLOCK_SERVERS, WORKERS
from .records import Reader, Remains

# Forked from a process that has done the imports, which would otherwise take most of a short run.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([program.__name__])


class Stage(Group):
    def __init__(self, plan, history):
        super().__init__()
        self.plan, self.history = plan, history
        self.stopping = threading.Event()  # tells a fault in another thread that the run is over

    def build(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="aiolock-torture-")))
        self.deployment = self.enter_context(DEPLOYMENTS[self.plan.topology]())
        self.deployment.heal()
        self.nodes, self.redlock_servers = self.deployment.nodes, []
        if self.plan.topology == "redlock":
            self.nodes, self.redlock_servers = [], self.deployment.nodes
        elif "redlock" in self.plan.kinds:
            self.redlock_servers = self.enter_context(Independent(REDLOCK_SERVERS, *AOF)).nodes
        self.sentinels = self.deployment.sentinels if self.plan.topology == "sentinel" else []
        self.servers = self.nodes + self.redlock_servers
        version = self.servers[0].admin.info("server")["redis_version"]
        self.history.deaf = self.plan.topology == "cluster" and version.startswith("6.")
        self.workers = []
        for number in range(WORKERS):
            worker = WorkerProcess(self, number, {each: self.enter_context(Proxy(each.port)) for each in self.servers})
            worker.start()
            self.callback(worker.kill)
            self.workers.append(worker)

    def servers_of(self, name):
        return self.redlock_servers if name in self.plan.redlock_names else [self.deployment.shard_of(name)[0]]

    def names_on(self, servers):
        return [name for name in self.plan.names if any(server in servers for server in self.servers_of(name))]

    def servers_to_strike(self, rng):
        """A name's master, or some of a Redlock's servers, mostly a majority; and the names that they have."""
        servers = self.servers_of(rng.choice(self.plan.names))
        servers = rng.sample(servers, min(len(servers), rng.choice((1, 2, 2, 3))))
        return servers, self.names_on(servers)


class WorkerProcess:
    """One worker, and after each kill its replacement."""

    def __init__(self, stage, number, proxies):
        self.number = number
        self.proxies = proxies  # by server
        self._stage = stage
        self._lives = 0

    def start(self):
        stage = self._stage
        self._lives += 1
        journal = stage.folder / f"{self.number}-{self._lives}.journal"
        journal.touch()
        self.reader = Reader(journal, self.number, stage.history)
        self._stderr = journal.with_suffix(".stderr")
        self._stderr.touch()
        orders, self._orders = _processes.Pipe(duplex=False)
        settings = {
            "plan": stage.plan,
            "seed": f"{stage.plan.seed} {self.number} {self._lives}",
            "journal": journal,
            "stderr": self._stderr,
            "orders": orders,
            "routes": [(server.port, self.proxies[server].port) for server in stage.nodes],
            "redlock_routes": [(server.port, self.proxies[server].port) for server in stage.redlock_servers],
            "sentinel_ports": [sentinel.port for sentinel in stage.sentinels],
        }
        self.process = _processes.Process(target=program.main, name=str(self.number), kwargs=settings)
        with orders:
            self.process.start()

    def order(self, order):
        with contextlib.suppress(BrokenPipeError):  # the driver notices the death
            os.write(self._orders.fileno(), order)

    def signal(self, number):
        if self.process.is_alive():
            os.kill(self.process.pid, number)

    def dismiss(self):
        self._orders.close()

    def kill(self):
        """End the process if it still runs, and collect all that it wrote."""
        self.signal(signal.SIGKILL)
        killed = monotonic()
        self.process.join()
        self._orders.close()
        self.reader.catch_up()
        for hold in self.reader.holds.values():
            if hold.left == inf:
                hold.left = killed
        if self._stage.plan.lock == "aiolock" and (complaints := self._stderr.read_text().strip()):
            self._stage.history.troubles.append(f"worker {self.number} wrote to stderr:\n{complaints}")


def remains_on(server):
    admin = server.admin
    keys = admin.scan_iter() if role(server) == "master" else ()
    ttls = {key: ttl for key in keys if (ttl := admin.pttl(key)) != -2}
    queues = [key for key in ttls if key.endswith(":aiolock:queue")]
    channels = [channel for channel in admin.pubsub_channels() if channel != "__sentinel__:hello"]
    with contextlib.suppress(redis.ResponseError):  # before Redis 7
        channels += admin.pubsub_shardchannels()
    return Remains(ttls, [entry.split()[0] for key in queues for entry in admin.zrange(key, 0, -1)], channels)
