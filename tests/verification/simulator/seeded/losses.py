"""The faults in which a server loses data, or a replica. faults.py lists them."""

from .ledger import Cause

LEARNT_WITHIN = 1.3  # seconds in which every client knows of a healthy replica


def flush(faults, node):
    for server in _some_servers(faults):
        faults.note(f"{server.name} is flushed")
        with faults.stage.ledger.tampering(server, Cause.FLUSH):
            server.admin.flushall()
    faults.challenge_soon()


def flush_after_a_hand_off(faults, node):
    """While the new hold is too young to listen, and others still wait. Chance alone seldom does that."""
    stage = faults.stage

    def aim(server, name, before, after):
        if after.queue and len(after.queue) < len(before.queue) and stage.world.now < stage.storm_ends:
            stage.ledger.on_change = [each for each in stage.ledger.on_change if each is not aim]
            faults.later(faults.chance.uniform(0, 0.05), flush, faults, node)

    stage.ledger.on_change = [*stage.ledger.on_change, aim]


def delete(faults, node):
    name = faults.chance.choice(list(faults.stage.ledger.spread))
    for server in _some_servers(faults):
        _delete(faults, server, [name])


def evict_keys(faults, node):
    """Any of our keys may go, since each has a TTL."""
    for server in _some_servers(faults):
        _delete(faults, server, [key for key in server.admin.keys("*") if faults.chance.random() < 0.5])


def step_clock(faults, node):
    seconds = faults.stage.duration()
    faults.stepped += seconds
    for server in _some_servers(faults):
        faults.note(f"the clock of {server.name} is put forward by {seconds:.3f}")
        with faults.stage.ledger.tampering(server, Cause.CLOCK):
            server.clock.step(seconds)
        faults.stage.ledger.steps[server].append((faults.stage.world.now, seconds))
    faults.challenge_soon()


def restart(faults, node):
    for server in _some_servers(faults):
        _restart(faults, server, None)


def restart_under_a_holder(faults, node):
    """So briefly that no renewal fails, and only its subscription can bring the holder back in time."""
    stage = faults.stage
    if any(job.granted < stage.world.now - 1 for job in faults.checks.holds.holders()):
        for server in stage.servers:
            _restart(faults, server, None, downtime=0.05)
    elif stage.world.now < stage.storm_ends:
        faults.later(stage.lease / 10, restart_under_a_holder, faults, node)


def restart_from_a_snapshot(faults, node):
    age = faults.stage.duration()
    for server in _some_servers(faults):
        faults.note(f"{server.name} is copied")
        faults.later(age, _restart, faults, server, server.snapshot())


def fail_over(faults, node):
    stage = faults.stage
    for replica in _some_replicas(faults):
        server = replica.master
        if replica.online:
            faults.note(f"{server.name} is replaced by replica {replica.port}")
            with stage.ledger.tampering(server, Cause.FAILOVER):
                replica.promote()
            stage.ledger.stale_starts.append(stage.world.now)
            faults.challenge_soon()


def freeze_replica(faults, node):
    for replica in _some_replicas(faults):
        seconds = faults.chance.choice([1, 3]) * faults.stage.duration()
        faults.note(f"replica {replica.port} of {replica.master.name} is frozen for {seconds:.3f}")
        faults.freezes += 1
        _may_be_left_out(faults, replica.master, seconds + 2 ** (faults.freezes - 1))  # for longer each time
        replica.freeze()
        faults.later(seconds, replica.thaw)


def kill_replica(faults, node):
    for replica in _some_replicas(faults):
        faults.note(f"replica {replica.port} of {replica.master.name} is killed")
        replica.kill()


def add_replica(faults, node):
    for server in _some_servers(faults):
        seconds = 0.001 + faults.stage.duration()
        _may_be_left_out(faults, server, seconds)
        faults.stage.add_replica(server, syncing=seconds)


def _may_be_left_out(faults, server, seconds):
    short_until = faults.stage.ledger.short_until
    short_until[server] = max(short_until[server], faults.stage.world.now + seconds + LEARNT_WITHIN)


def _some_servers(faults):
    """One, or most of a Redlock's, or all."""
    servers = faults.stage.servers
    chosen = faults.chance.sample(servers, faults.chance.choice([1, len(servers) // 2 + 1, len(servers)]))
    return [server for server in chosen if server.running]


def _some_replicas(faults):
    return [faults.chance.choice(server.replicas) for server in _some_servers(faults) if server.replicas]


def _delete(faults, server, keys):
    if keys:
        faults.note(f"{server.name} loses {' '.join(keys)}")
        with faults.stage.ledger.tampering(server, Cause.DELETION):
            server.admin.delete(*keys)
        faults.challenge_soon()


def _restart(faults, server, snapshot, downtime=None):
    ledger = faults.stage.ledger

    def start():
        faults.note(f"{server.name} starts {'as the stale copy' if snapshot else 'empty'}")
        with ledger.tampering(server, Cause.RESTART):
            server.start(snapshot)
        ledger.stale_starts += [faults.stage.world.now] * bool(snapshot)
        faults.challenge_soon()

    if server.running:
        faults.note(f"{server.name} is killed")
        with ledger.tampering(server, Cause.RESTART):
            server.kill()
        faults.later(downtime or 0.001 + faults.stage.duration(), start)


REPLICA_TROUBLES = [freeze_replica, kill_replica, add_replica]
