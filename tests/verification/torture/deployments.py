"""Each topology's servers, and the moves that `outages` makes with them. All of it blocks."""

import contextlib

import redis

from ...support.servers import HOST, wait_until
from ...support.topologies import ClusterGroup, Group, SentinelGroup, cluster, role, wait_for_replicas
from .plan import REDLOCK_SERVERS

# Rewritten early, so that a restart late in a long run is as quick as the first.
# A killed process loses nothing that it has written, so it needs no fsync.
AOF = "appendonly yes", "appendfsync no", "auto-aof-rewrite-min-size 4mb"
# The checker must know of every failover, so a busy machine must not be able to start one.
NEVER_DOWN_MS = 600_000
DOWN_AFTER_MS = 1000
SERVERS_WITHIN = 60  # Sentinels that were starved of time do nothing for 30 s


def eventually(condition):
    """Wait for a state, through the errors of servers that are loading or changing their role."""

    def attempt():
        with contextlib.suppress(redis.RedisError):
            return condition()

    attempt.__qualname__ = condition.__qualname__  # for the message of a time-out
    return wait_until(attempt, SERVERS_WITHIN)


def await_promotion(replica, urge=lambda: None):
    """Call `urge` until it is a master."""
    eventually(lambda: role(replica) == "master" or (urge() and False))


def await_sync(master):
    eventually(lambda: wait_for_replicas(master, 1) or True)


def _aof_is_complete(server):
    """After a full resynchronisation a replica has no usable AOF until it has written a new one."""
    state = server.admin.info("persistence")
    return not (state["loading"] or state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"])


class Independent(Group):
    """One server, or those of a Redlock."""

    def __init__(self, count, *config):
        super().__init__()
        self._count, self._config = count, config

    def build(self):
        self.nodes = [self.add(*self._config) for _ in range(self._count)]

    def shard_of(self, name):
        return self.nodes[0], None

    def heal(self):
        """Nothing to wait for: a server answers only once it has loaded its AOF."""


class Sentinels(SentinelGroup):
    def __init__(self):
        super().__init__(down_after_ms=NEVER_DOWN_MS, config=AOF)

    @property
    def nodes(self):
        return [self.master, *self.replicas]

    def shard_of(self, name):
        """The master and the replica."""
        master = self.current_master()
        return master, next(node for node in self.nodes if node is not master)

    def bystanders(self):
        return [self.shard_of(None)[1], self.sentinels[-1]]

    def promote(self, old, new):
        await_promotion(new, lambda: self._urge_failover(old))
        eventually(lambda: self.naming(new) or self._urge_failover(old))

    def demote(self, old, new):
        eventually(lambda: self.naming(new) == len(self.sentinels))
        eventually(lambda: old.admin.replicaof(HOST, new.port))
        old.admin.config_rewrite()
        old.admin.client_kill_filter(_type="normal")  # as Sentinel does

    def _urge_failover(self, old):
        """Start one, unless it is under way or done. Sentinel gives up on one that is slow."""
        state = self._state(self.sentinels[0])
        if state["port"] == old.port and "failover_in_progress" not in state["flags"]:
            self.sentinels[0].admin.execute_command("SENTINEL", "FAILOVER", self.SERVICE)

    def naming(self, master):
        """How many Sentinels say that it is the master."""
        return sum(self._state(sentinel)["port"] == master.port for sentinel in self.sentinels)

    @contextlib.contextmanager
    def failing_over_to(self, replica):
        self._set_down_after(DOWN_AFTER_MS)
        yield
        eventually(lambda: self.naming(replica) == len(self.sentinels))
        self._set_down_after(NEVER_DOWN_MS)

    def heal(self):
        eventually(lambda: self.naming(self.current_master()) == len(self.sentinels))
        master, replica = self.shard_of(None)
        eventually(lambda: role(replica) == "slave")
        await_sync(master)
        eventually(lambda: all(map(_aof_is_complete, self.nodes)))

    def _state(self, sentinel):
        return sentinel.admin.sentinel_masters()[self.SERVICE]

    def _set_down_after(self, milliseconds):
        for sentinel in self.sentinels:
            sentinel.admin.execute_command("SENTINEL", "SET", self.SERVICE, "down-after-milliseconds", milliseconds)


class Shards(ClusterGroup):
    def __init__(self):
        config = "cluster-replica-no-failover yes", "cluster-replica-validity-factor 0", *AOF
        super().__init__(replicas=True, node_timeout_ms=DOWN_AFTER_MS, config=config)

    def shard_of(self, name):
        """The master and the replica."""
        master = eventually(lambda: self.owner(name))
        pair = next(pair for pair in zip(self.masters, self.replicas, strict=True) if master in pair)
        return master, next(node for node in pair if node is not master)

    def bystanders(self):
        return [node for node in self.nodes if role(node) == "slave"]

    def promote(self, old, new):
        await_promotion(new, lambda: cluster(new, "FAILOVER", "TAKEOVER"))

    def demote(self, old, new):
        """It steps down by itself."""

    @contextlib.contextmanager
    def failing_over_to(self, replica):
        replica.admin.config_set("cluster-replica-no-failover", "no")
        yield
        replica.admin.config_set("cluster-replica-no-failover", "yes")

    def heal(self):
        eventually(self._agreed)
        for master in self.current_masters():
            await_sync(master)
        eventually(lambda: all(map(_aof_is_complete, self.nodes)))

    def _agreed(self):
        views = set()
        for node in self.nodes:
            rows = [line.split() for line in cluster(node, "NODES").splitlines()]
            if any("fail" in row[2].replace("nofailover", "") for row in rows):
                return False
            views.add(frozenset((row[0], row[3], *row[8:]) for row in rows))  # each node's master and slots
        serving = all("cluster_state:ok" in cluster(node, "INFO") for node in self.nodes)
        return serving and len(views) == 1 and len(self.current_masters()) == len(self.masters)


DEPLOYMENTS = {
    "single": lambda: Independent(1, *AOF),
    "sentinel": Sentinels,
    "cluster": Shards,
    "redlock": lambda: Independent(REDLOCK_SERVERS, *AOF),
}
