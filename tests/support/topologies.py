"""A replicated master, a Sentinel group and a Cluster, each made of throwaway servers."""

import contextlib
import functools
import itertools

import redis
import redis.asyncio
from redis.crc import key_slot

from .servers import HOST, Server, wait_until


class Group(contextlib.ExitStack):
    """Builds on entry, and stops every server on exit."""

    def __init__(self, tls=None):
        super().__init__()
        self._tls = tls

    def __enter__(self):
        try:
            self.build()
        except BaseException:
            self.close()
            raise
        return self

    def add(self, *config, password=None, **settings):
        server = Server(*config, *([f"requirepass {password}"] if password else []), tls=self._tls, **settings)
        # A Sentinel closes every connection to a server whose role it changes.
        server.admin.connection_pool.connection_kwargs.update(password=password, retry_on_error=[redis.ConnectionError])
        return self.enter_context(server)


def role(server):
    """The role that INFO gives, or None if the server is down."""
    return server.admin.info("replication")["role"] if server.process.poll() is None else None


def wait_for_replicas(master, count):
    """Until they acknowledge writes, which is later than being listed."""
    with master.admin.client() as connection:
        wait_until(lambda: _acknowledged(connection, count))


def cut_off(replica):
    """Stop a replica's replication for good. Pausing it wouldn't: writes would still reach its socket."""
    replica.admin.config_set("masterauth", "wrong")
    replica.admin.client_kill_filter(_type="master")


def _acknowledged(connection, count):
    # Without replicas a write has offset 0, which one that is still syncing would "acknowledge".
    if connection.info("replication")["connected_slaves"] < count:
        return False
    key = "sync"
    if connection.info("cluster")["cluster_enabled"]:
        key = next(key for key in map(str, itertools.count()) if _is_local(connection, key))
    connection.set(key, "")
    connection.delete(key)
    return connection.wait(count, 200) >= count


def _is_local(connection, key):
    try:
        connection.exists(key)
    except redis.ResponseError:
        return False
    return True


class Replicated(Group):
    def __init__(self, replicas=1, password=None, config=(), tls=None):
        super().__init__(tls)
        self._config = config
        self._replicas = replicas
        self._password = password

    def build(self):
        add = functools.partial(
            self.add, f'masterauth "{self._password or ""}"', *self._config, password=self._password
        )
        self.master = add()
        self.replicas = [add(f"replicaof {HOST} {self.master.port}") for _ in range(self._replicas)]
        wait_for_replicas(self.master, self._replicas)


class SentinelGroup(Replicated):
    """A master, its replicas and three Sentinels. `master` stays the first; `current_master()` asks."""

    SERVICE = "locks"

    def __init__(self, replicas=1, down_after_ms=1000, password=None, sentinel_password=None, config=(), tls=None):
        super().__init__(replicas, password, config, tls)
        self._sentinel_password = sentinel_password
        self._down_after_ms = down_after_ms

    def build(self):
        super().build()
        config = (
            f"sentinel monitor {self.SERVICE} {HOST} {self.master.port} 2",
            f"sentinel down-after-milliseconds {self.SERVICE} {self._down_after_ms}",
            f"sentinel failover-timeout {self.SERVICE} 3000",
            *([f"sentinel auth-pass {self.SERVICE} {self._password}"] if self._password else []),
        )
        self.sentinels = [self.add(*config, sentinel=True, password=self._sentinel_password) for _ in range(3)]
        for sentinel in self.sentinels:
            wait_until(lambda sentinel=sentinel: self._knows_everybody(sentinel))

    def manager(self, listed=None, **settings):
        return redis.asyncio.Sentinel([(HOST, sentinel.port) for sentinel in listed or self.sentinels], **settings)

    def client(self, service=SERVICE, sentinel_kwargs=None, listed=None, **settings):
        """A master_for(...) client, whose aclose() closes its connections to the Sentinels too."""
        manager = self.manager(listed, sentinel_kwargs=sentinel_kwargs)
        return manager.master_for(service, redis_class=_MasterClient, **settings)

    def fail_over(self):
        """Start a manual failover, and return the new master as soon as it is promoted."""
        old = self.current_master()
        candidates = [server for server in (self.master, *self.replicas) if server is not old]

        def started():
            with contextlib.suppress(redis.ResponseError):  # until it has heard from a replica
                return self.sentinels[0].admin.execute_command("SENTINEL", "FAILOVER", self.SERVICE)

        wait_until(started)
        return _promoted(candidates)

    def kill_master(self):
        """Kill the first master, and return the new one as soon as it is promoted."""
        self.master.kill()
        return _promoted(self.replicas)

    def current_master(self):
        port = self.sentinels[0].admin.sentinel_masters()[self.SERVICE]["port"]
        return next(server for server in (self.master, *self.replicas) if server.port == port)

    def _knows_everybody(self, sentinel):
        state = sentinel.admin.sentinel_masters()[self.SERVICE]
        return state["num-other-sentinels"] == 2 and state["num-slaves"] == len(self.replicas)


def _promoted(candidates):
    return wait_until(lambda: next((server for server in candidates if role(server) == "master"), None))


class _MasterClient(redis.asyncio.Redis):
    async def aclose(self, *args):
        await super().aclose(*args)
        for sentinel in self.connection_pool.sentinel_manager.sentinels:
            await sentinel.aclose()


class ClusterGroup(Group):
    """Three masters, each with a replica if asked. `masters` stays the first three; `owner()` asks."""

    def __init__(self, replicas=False, node_timeout_ms=15000, password=None, config=(), tls=None):
        super().__init__(tls)
        self._password = password
        self._with_replicas = replicas
        self._config = "cluster-enabled yes", f"cluster-node-timeout {node_timeout_ms}", *config

    def build(self):
        add = functools.partial(
            self.add, f'masterauth "{self._password or ""}"', *self._config, password=self._password
        )
        self.masters = [add() for _ in range(3)]
        self.replicas = [add() for _ in range(3 * self._with_replicas)]
        self.nodes = self.masters + self.replicas
        self.ids = {node: cluster(node, "MYID") for node in self.nodes}
        for index, master in enumerate(self.masters):
            cluster(master, "SET-CONFIG-EPOCH", index + 1)
            cluster(master, "ADDSLOTS", *range(16384 * index // 3, 16384 * (index + 1) // 3))
        for one, other in itertools.combinations(self.nodes, 2):
            cluster(one, "MEET", HOST, other.port)
        for node in self.nodes:
            wait_until(lambda node=node: all(known in cluster(node, "NODES") for known in self.ids.values()))
        for master, replica in zip(self.masters, self.replicas, strict=False):
            cluster(replica, "REPLICATE", self.ids[master])
        for node in self.nodes:
            wait_until(lambda node=node: "cluster_state:ok" in cluster(node, "INFO"))
            wait_until(lambda node=node: cluster(node, "NODES").count("slave") == len(self.replicas))
        for master in self.masters[: len(self.replicas)]:
            wait_for_replicas(master, 1)

    def client(self, **settings):
        return redis.asyncio.RedisCluster(host=HOST, port=self.masters[0].port, **settings)

    def owner(self, name):
        """The master of the name's slot, by the first living node's account."""
        slot = key_slot(name.encode())
        node = next(node for node in self.nodes if node.process.poll() is None)
        port = next(entry[2][1] for entry in cluster(node, "SLOTS") if entry[0] <= slot <= entry[1])
        return next(node for node in self.nodes if node.port == port)

    def current_masters(self):
        return [node for node in self.nodes if role(node) == "master"]

    def name_on(self, master, prefix="lock"):
        return next(name for name in (f"{prefix}:{i}" for i in itertools.count()) if self.owner(name) is master)

    def replica_of(self, master):
        """The node that began as its replica."""
        return self.replicas[self.masters.index(master)]

    def fail_over(self, master):
        """Have the master's replica take over in good order, and return it once it has."""
        replica = self.replica_of(master)
        cluster(replica, "FAILOVER")
        return _promoted([replica])

    def kill_master(self, master):
        """Kill a master, and return its replica once every node serves again."""
        master.kill()
        replica = _promoted([self.replica_of(master)])
        for node in self.nodes:
            if node is not master:
                wait_until(lambda node=node: any(entry[2][1] == replica.port for entry in cluster(node, "SLOTS")))
                wait_until(lambda node=node: "cluster_state:ok" in cluster(node, "INFO"))
        return replica

    def migration(self, name, target):
        """Moves the name's slot in steps. It yields once the move has begun, and after each key."""
        slot, source = key_slot(name.encode()), self.owner(name)
        login = ("AUTH", self._password) if self._password else ()
        wait_until(self._epochs_agree)
        cluster(target, "SETSLOT", slot, "IMPORTING", self.ids[source])
        cluster(source, "SETSLOT", slot, "MIGRATING", self.ids[target])
        yield
        while keys := cluster(source, "GETKEYSINSLOT", slot, 1):
            source.admin.execute_command("MIGRATE", HOST, target.port, keys[0], 0, 5000, *login)
            yield
        for master in dict.fromkeys((target, source, *self.current_masters())):
            cluster(master, "SETSLOT", slot, "NODE", self.ids[target])

    def _epochs_agree(self):
        """A target that doesn't know the highest epoch takes one too low, and gossip then undoes the move."""
        views = [map(str.split, cluster(master, "NODES").splitlines()) for master in self.current_masters()]
        return len({frozenset((row[0], row[6]) for row in view if "master" in row[2]) for view in views}) == 1


def cluster(node, *words):
    """CLUSTER ..., with the reply as the server gives it."""
    return node.admin.execute_command("CLUSTER", *words)
