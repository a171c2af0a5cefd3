"""What one seed plays with."""

from dataclasses import dataclass
from itertools import count
from math import inf

from ..harness.network import Proxy
from ..harness.process import Process
from ..harness.replica import Replica
from ..harness.server import Server
from .kinds import CROWDS, FAMILIES
from .ledger import Ledger
from .trace import Trace, shorten_ids

SLOWEST, FASTEST = 0.99505, 1.00495  # clock rates, just under 1% apart
RECONNECT = 0.5  # seconds in which a process is back, once it can be
STORM = 7  # in leases: for how long actors begin attempts and faults strike


@dataclass(frozen=True)
class Violation:
    """A broken promise."""

    check: str
    detail: str


class Node(Process):
    """A process with a client for each server, each behind a proxy of its own."""

    def __init__(self, stage, name):
        super().__init__(stage.world, name, stage.clock_rate())
        chance = stage.chance
        self.retired = False  # killed or shut down
        self.cut_off_until = self.woke = -inf  # the end of the latest fault of its links, and of the latest suspend
        self._standstills = []  # from when and until when; they don't overlap
        self.proxies = [Proxy(server) for server in stage.servers]
        for proxy in self.proxies:
            proxy.latency, proxy.jitter = chance.choice([0.0001, 0.0005, 0.003]), chance.choice([0, 0.0005, 0.002])
            proxy.fragmenting = chance.random() < 0.2
        self.clients = [proxy.client(protocol=chance.choice([2, 3])) for proxy in self.proxies]

    def ran_since(self, moment):
        return not self.stopped and self.stopped_until < moment

    def pause(self, seconds):
        since = max(self.world.now, self.stopped_until)
        super().pause(seconds)
        self._standstills.append((since, max(since, self.stopped_until)))

    def time_run(self, since, until):
        return until - since - sum(max(0, min(end, until) - max(start, since)) for start, end in self._standstills)

    def cut_off_since(self, moment):
        """A connection that died without notice cuts it off until it gives that up."""
        dead = (link.closed_at for proxy in self.proxies for link in proxy.opened if link.dead)
        return max([self.cut_off_until, *dead]) + RECONNECT > moment


class Stage:
    """The servers, processes and kinds of lock of one seed, and what has happened to them so far."""

    def __init__(self, world):
        self.world = world
        self.chance = chance = world.random
        self.trace = Trace(world)
        self.violation = None
        self.healthy = True  # nothing has failed yet, so that more is promised
        self.connected = True  # keys may have vanished and replicas failed, but no link, process or master
        self.lease = chance.choice([0.3, 1, 3, 8])
        self.storm_ends = STORM * self.lease
        families = chance.sample(FAMILIES, chance.choice([1, 1, 2]))
        if chance.random() < 0.07:
            families = [chance.choice(CROWDS)]
        self.kinds = [kind for family in families for kind in family]
        self.servers = [
            Server(world, f"redis{number}", self.clock_rate(), skew=chance.uniform(-3, 3))
            for number in range(max(kind.servers for kind in self.kinds))
        ]
        for server in self.servers if chance.random() < 0.3 else ():
            for _ in range(chance.randint(1, 2)):
                self.add_replica(server)
        self.operator = Node(self, "operator")  # forces releases, and suffers no faults
        self.ledger = Ledger(self)
        self.nodes = []
        self.tasks = []  # each actor's node and task
        self.jobs = {}  # by label
        self.serials = count(1)
        self.trace.note("", f"lease {self.lease}; {', '.join(dict.fromkeys(kind.title for kind in self.kinds))}")
        for server in self.servers:
            self.trace.note(server.name, f"starts, at clock rate {server.clock.rate:.5f}")

    def add_node(self):
        node = Node(self, f"p{len(self.nodes)}")
        self.nodes.append(node)
        self.trace.note(node.name, f"starts, at clock rate {node.clock.rate:.5f}")
        return node

    def add_replica(self, server, syncing=0.0):
        replica = Replica(server, self.chance.choice([0.0002, 0.002, 0.008]), syncing)
        self.trace.note(server.name, f"gets replica {replica.port}, {replica.lag} behind")

    def living_nodes(self):
        return [node for node in self.nodes if not node.retired]

    def clock_rate(self):
        return self.chance.choice([SLOWEST, FASTEST, self.chance.uniform(SLOWEST, FASTEST)])

    def duration(self):
        """For a fault or a piece of work: an instant, part of a lease, or more than one."""
        low, high = self.chance.choice([(0, 0.02), (0, 0.4), (0.3, 1), (0.6, 1.6)])
        return self.chance.uniform(low, high) * self.lease

    def after_turns(self, node, turns, action):
        """Call `action` between two turns of a node's loop, to strike at steps that no timer could aim for."""
        calls_left = 2 * turns + 1  # observers are called before and after a turn

        def count_down(process):
            nonlocal calls_left
            calls_left -= process is node
            if not calls_left:
                self.world.on_turn = [each for each in self.world.on_turn if each is not count_down]
                action()

        self.world.on_turn = [*self.world.on_turn, count_down]

    def require(self, kept, check, detail):
        """The first breach ends the history. It is not raised, since the code under test might catch it."""
        if not kept and not self.trace.closed:
            self.violation = Violation(check, shorten_ids(detail))
            self.trace.note("VIOLATION", f"{check}: {detail}")
            self.trace.closed = True
