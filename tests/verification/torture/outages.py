"""What can be done to the servers. Each fault blocks, and leaves every server running.

Only a fault that takes keys away records a `Wipe`. The others explain no overlap and no loss.
"""

import random
import shutil
from math import inf
from time import monotonic, sleep

from ...support.topologies import cluster
from .deployments import await_promotion
from .plan import LEASE
from .records import Wipe
from .wipes import WIPES, wiping

MANUAL_FAILOVER_LASTS = 5  # then a Cluster gives it up
OLD_MASTER_STAYS = 3  # Sentinel itself would take 10 s to demote it
LEFT_OUT_AFTER = 0.45  # a replica that lags for less is still waited for
LEARNT_WITHIN = 1.2  # clients ask each second which replicas are healthy


def restart(stage, rng):
    """With all its data."""
    _restart(stage.servers_to_strike(rng)[0], rng)


def restart_bystander(stage, rng):
    """A replica or a Sentinel."""
    _restart([rng.choice(stage.deployment.bystanders())], rng)


def restart_empty(stage, rng):
    servers, names = stage.servers_to_strike(rng)
    with wiping(stage, "restart", names):
        _restart(servers, rng, _remove_aof)


def restart_from_snapshot(stage, rng):
    def restore(server):
        _remove_aof(server)
        (server.folder / "dump.rdb").rename(server.folder / "appendonly.aof")  # an AOF may start as a snapshot

    servers, names = stage.servers_to_strike(rng)
    for server in servers:
        server.admin.save()
    sleep(LEASE * rng.uniform(0.1, 0.6))
    with wiping(stage, "snapshot", names):
        _restart(servers, rng, restore)


def kill_failover(stage, rng):
    """The servers notice the death, and promote a replica that is in step."""
    old, new = stage.deployment.shard_of(rng.choice(stage.plan.names))
    sleep(LEARNT_WITHIN)
    with stage.deployment.failing_over_to(new):
        old.kill()
        await_promotion(new)
    _bring_back(stage, old, new)


def lagging_failover(stage, rng):
    """The replica never gets the master's last writes. It is promoted at once, while holds from before still run."""
    deployment, lag = stage.deployment, rng.choice((0.2, 0.3, 0.3, 1.0))
    old, new = deployment.shard_of(rng.choice(stage.plan.names))
    names = stage.names_on([old])
    sleep(LEARNT_WITHIN)
    began = monotonic()
    new.admin.execute_command("CLIENT", "PAUSE", 60_000, "WRITE")  # which holds up its master's stream too
    sleep(lag)
    old.kill()
    killed = monotonic()
    new.admin.client_kill_filter(_type="master")
    new.admin.execute_command("CLIENT", "UNPAUSE")
    if killed - began > LEFT_OUT_AFTER:
        stage.history.wipes.append(Wipe("replica left out", frozenset(names), (old.port,), began, killed))
    deployment.promote(old, new)
    _bring_back(stage, old, new)


def sentinel_failover(stage, rng):
    """The old master lives on, and takes writes."""
    old, new = stage.deployment.shard_of(None)
    sleep(LEARNT_WITHIN)
    stage.deployment.promote(old, new)
    sleep(OLD_MASTER_STAYS)
    stage.deployment.demote(old, new)


def cluster_failover(stage, rng):
    """The master stops writing until its replica has caught up."""
    _, new = stage.deployment.shard_of(rng.choice(stage.plan.names))
    urged = -inf

    def urge():
        nonlocal urged
        if monotonic() > urged + MANUAL_FAILOVER_LASTS:
            urged = monotonic()
            cluster(new, "FAILOVER")

    await_promotion(new, urge)


def migration(stage, rng):
    """Move a slot key by key, in some cases for longer than a lease."""
    group, name = stage.deployment, rng.choice(stage.plan.names)
    source, _ = group.shard_of(name)
    target = rng.choice([master for master in group.current_masters() if master is not source])
    pause = LEASE * rng.choice((0, 0.005, 0.05))
    for _ in group.migration(name, target):
        sleep(rng.uniform(0, pause))


RESTARTS = restart, restart_empty, restart_from_snapshot
OUTAGES = {
    "single": RESTARTS,
    "sentinel": (*RESTARTS, restart_bystander, kill_failover, lagging_failover, sentinel_failover),
    "cluster": (*RESTARTS, restart_bystander, kill_failover, lagging_failover, cluster_failover, migration),
    "redlock": RESTARTS,
}


def schedule(plan):
    """The run's faults on servers, each with its own generator. Types come in shuffled rounds of one of each.

    Wipes make three tenths of a run's faults, and the slow outages a tenth. A short run gives up to a third to each,
    for one round.
    """
    rng, faults = random.Random(f"outages {plan.seed}"), []
    for types, tenths in (WIPES, 3), (OUTAGES[plan.topology], 1):
        count = min(plan.faults // 3, max(len(types), plan.faults * tenths // 10))
        faults += [fault for _ in range(count) for fault in rng.sample(types, len(types))][:count]
    rng.shuffle(faults)
    return [(fault, random.Random(rng.random())) for fault in faults]


def _restart(servers, rng, meanwhile=lambda server: None):
    for server in servers:
        server.kill()
    for server in servers:
        meanwhile(server)
    sleep(LEASE * rng.choice((0, 0, 0, 0.15, 0.15, 1.1)))  # mostly back while the holds that it had are still valid
    for server in servers:
        server.start()


def _remove_aof(server):
    shutil.rmtree(server.folder / "appendonlydir", ignore_errors=True)
    (server.folder / "appendonly.aof").unlink(missing_ok=True)  # before Redis 7


def _bring_back(stage, old, new):
    """The old master stays down until every worker and quick name is served without it."""
    since, parties = monotonic(), stage.plan.quick_parties
    while not all(stage.history.served.get(party, -inf) > since for party in parties):
        if stage.stopping.wait(0.02):  # the driver judges a stall
            break
    old.start()
    stage.deployment.demote(old, new)
