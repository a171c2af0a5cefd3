"""What goes wrong. To add a fault, write it and list it in FAILURES, SETBACKS or MISHAPS."""

from . import losses
from .actors import challenge, start_node
from .checks.calls import AFTER_WAKING
from .eviction import evict


class Faults:
    """Strikes at random times during the storm, with a few kinds of fault, so that none drowns out the others."""

    def __init__(self, stage, checks):
        self.stage = stage
        self.checks = checks
        self.chance = chance = stage.chance
        self.end = stage.storm_ends  # of the last fault
        self.freezes = 0  # of replicas
        self.stepped = 0.0  # seconds by which servers' clocks have been put forward
        [choice] = chance.choices([MISHAPS, SETBACKS + MISHAPS, FAILURES + SETBACKS + MISHAPS], [3, 4, 13])
        kinds = chance.sample(choice, chance.randint(1, min(6, len(choice))))
        if stage.servers[0].replicas and choice is not MISHAPS:
            kinds += chance.sample([losses.fail_over, losses.fail_over, *losses.REPLICA_TROUBLES], 2)
        for _ in range(chance.randint(1, 14)):
            stage.world.at(chance.uniform(0, stage.storm_ends), self._strike, chance.choice(kinds))
        if any(kind.company > 1 for kind in stage.kinds) and chance.random() < 0.5:  # it suits no other seed
            for _ in range(6):
                stage.world.at(chance.uniform(0, stage.storm_ends / 2), self._strike, delay_past_expiry)
        if any(kind.crowded for kind in stage.kinds) and chance.random() < 0.5:  # while the crowd is inside
            stage.world.at(chance.uniform(0, stage.lease), self._strike, migrate)
        # With a shorter lease, the next renewal would hide what these two look for.
        if stage.lease / 3 > AFTER_WAKING and (draw := chance.random()) < 0.5:
            fault = suspend_past_a_deadline if draw < 0.25 else losses.restart_under_a_holder
            stage.world.at(chance.uniform(0, stage.storm_ends / 2), self._strike, fault)

    def _strike(self, fault):
        if self.stage.violation:  # time goes on while the processes are shut down
            return
        self.stage.healthy &= fault in MISHAPS
        self.stage.connected &= fault in MISHAPS + SETBACKS + losses.REPLICA_TROUBLES
        nodes = self.stage.living_nodes()
        holders = [node for node in nodes if self.checks.holds.deadlines(node)]
        fault(self, self.chance.choice(self.chance.choice([nodes, holders or nodes])))

    def note(self, text):
        self.stage.trace.note("FAULT", text)

    def later(self, seconds, action, *arguments):
        self.end = max(self.end, self.stage.world.now + seconds)
        self.stage.world.after(seconds, action, *arguments)

    def challenge_soon(self):
        self.later(self.chance.choice([0, 0.3]) * self.chance.random(), challenge, self.stage, self.checks)

    def cut_off(self, node, seconds):
        node.cut_off_until = max(node.cut_off_until, self.stage.world.now + seconds)

    def some_proxies(self, node, fault, seconds=0.0):
        """All of a node's ways to the servers, or some of them."""
        self.cut_off(node, seconds)
        proxies = self.chance.sample(node.proxies, self.chance.randint(1, len(node.proxies)))
        self.note(f"{node.name} to {' '.join(proxy.server.name for proxy in proxies)}: {fault}")
        return proxies

    def set_for_a_while(self, node, attribute, value):
        seconds = self.chance.choice([1, 2]) * self.stage.duration()
        proxies = self.some_proxies(node, f"{attribute} = {value} for {seconds:.3f}", seconds)
        self.cut_off(node, seconds + value if isinstance(value, float) else 0)
        for proxy in proxies:
            setattr(proxy, attribute, value)
            self.later(seconds, setattr, proxy, attribute, type(value)())
        return proxies


def delay(faults, node):
    direction = faults.chance.choice(["request_delay", "reply_delay"])
    faults.set_for_a_while(node, direction, round(faults.stage.duration(), 4))


def slow_down(faults, node):
    """Every reply is late, by so little that holds may survive it."""
    seconds, lateness = 2 * faults.stage.lease, faults.chance.uniform(0.02, 0.3) * faults.stage.lease
    for proxy in faults.some_proxies(node, f"replies are {lateness:.3f} late for {seconds:.3f}", seconds + lateness):
        proxy.reply_delay = lateness
        faults.later(seconds, setattr, proxy, "reply_delay", 0.0)


def delay_past_expiry(faults, node):
    """Wait for a hold whose key another process keeps alive. Have its next renewal arrive just after its lease ends."""
    stage, holders = faults.stage, faults.checks.holds.holders()
    for job in holders:
        if any(other.kind.names == job.kind.names and other.node is not job.node for other in holders):
            proxy, lateness = job.node.proxies[0], job.lease * faults.chance.uniform(0.68, 0.72)
            faults.note(f"{job.node.name} to {proxy.server.name}: requests are {lateness:.3f} late for {job.lease:.3f}")
            proxy.request_delay = lateness
            faults.cut_off(job.node, job.lease + lateness)
            faults.later(job.lease, setattr, proxy, "request_delay", 0.0)
            return
    if stage.world.now < stage.storm_ends:
        faults.later(stage.lease / 10, delay_past_expiry, faults, node)


def cut(faults, node):
    for proxy in faults.some_proxies(node, "cut"):
        proxy.cut()


def refuse(faults, node):
    for proxy in faults.set_for_a_while(node, "refusing", True):
        proxy.cut()


def silence(faults, node):
    faults.set_for_a_while(node, "silent", True)


def freeze(faults, node):
    only_subscribers = faults.chance.random() < 0.5
    for proxy in faults.some_proxies(node, f"{'subscribers' if only_subscribers else 'connections'} die silently"):
        proxy.freeze(only_subscribers)


def lose_reply(faults, node):
    faults.set_for_a_while(node, "lose_reply_to", faults.chance.choice([b"EVAL", b"EVAL", b"RPUSH"]))


def pause(faults, node):
    seconds = faults.stage.duration()
    faults.note(f"{node.name} is paused for {seconds:.3f}")
    node.pause(seconds)
    faults.later(seconds, lambda: None)


def suspend(faults, node):
    _suspend(faults, node, faults.chance.choice([1, 3]) * faults.stage.duration())


def suspend_past_a_deadline(faults, node):
    """Wait for a body that its loss must interrupt. Suspend every process, so that no rival's message tells it."""
    stage = faults.stage
    if deadlines := [job.deadline for job in faults.checks.holds.holders() if job.scoped and job.cancel_on_loss]:
        for each in stage.living_nodes():
            _suspend(faults, each, max(deadlines) - stage.world.now)
    elif stage.world.now < stage.storm_ends:
        faults.later(stage.lease / 10, suspend_past_a_deadline, faults, node)


def _suspend(faults, node, seconds):
    if not node.stopped:
        faults.note(f"{node.name} is suspended for {seconds:.3f}")
        node.suspend(seconds)
        node.woke = node.stopped_until
        faults.later(seconds, lambda: None)


def block(faults, node):
    """Unlike a pause, this stops a loop in the middle of a turn."""
    seconds = faults.stage.duration()
    faults.note(f"{node.name} will block its loop for {seconds:.3f}")
    faults.stage.after_turns(node, faults.chance.randrange(4), lambda: node.loop.call_soon(node.block, seconds))
    faults.later(seconds, lambda: None)


def pause_amid_a_reply(faults, node):
    """Stop a holder as it takes in a renewal's reply, until just past its deadline. Chance alone seldom does that."""
    stage = faults.stage

    def aim(server, name, before, after):
        for job in faults.checks.holds.holders():
            old, new = before.entries.get(job.hold.owner), after.entries.get(job.hold.owner)
            if old and new and new.until > old.until:
                stage.ledger.on_change = [each for each in stage.ledger.on_change if each is not aim]
                if faults.chance.random() < 0.5:  # a routine renewal takes effect in the turn that reads its reply
                    stop(job.node)
                else:
                    stage.after_turns(job.node, faults.chance.randrange(3), lambda node=job.node: stop(node))
                return

    def stop(holder):
        if deadlines := faults.checks.holds.deadlines(holder):
            seconds = max(0, min(deadlines) - stage.world.now) + faults.chance.uniform(0, 0.1) * stage.lease
            faults.note(f"{holder.name} is paused for {seconds:.3f}")
            holder.pause(seconds)

    stage.ledger.on_change = [*stage.ledger.on_change, aim]


def kill(faults, node):
    silently = faults.chance.random() < 0.5
    faults.note(f"{node.name} is killed{', with its machine' * silently}")
    node.retired = True
    node.kill(silently)
    start_node(faults.stage, faults.checks)


def shut_down(faults, node):
    faults.note(f"{node.name} ends, as at the end of asyncio.run()")
    node.retired = True
    node.shut_down().add_done_callback(lambda _: node.kill())
    start_node(faults.stage, faults.checks)


def pause_server(faults, node):
    server, seconds = faults.chance.choice(faults.stage.servers), faults.stage.duration()
    faults.note(f"{server.name} is paused for {seconds:.3f}")
    server.pause()
    for each in faults.stage.nodes:
        faults.cut_off(each, seconds)
    faults.later(seconds, server.resume)


def migrate(faults, node):
    """Meanwhile only renewals get through, and they leave the index behind."""
    server, seconds = faults.stage.servers[0], faults.stage.duration()
    faults.note(f"{server.name} refuses scripts with several keys for {seconds:.3f}")
    server.migrating = True
    for each in faults.stage.nodes:
        faults.cut_off(each, seconds)
    faults.later(seconds, setattr, server, "migrating", False)


def flush_scripts(faults, node):
    for server in faults.stage.servers:
        if server.running:
            faults.note(f"{server.name} forgets its scripts")
            server.admin.script_flush()


def force_release(faults, node):
    evict(faults.stage, faults.chance.choice(faults.stage.kinds))


# After these, only safety and eventual progress are promised.
FAILURES = [
    *(delay, delay, slow_down, cut, refuse, silence, freeze, lose_reply),
    *(pause, suspend, block, pause_amid_a_reply, kill),
    *(pause_server, losses.restart, losses.restart, losses.restart_from_a_snapshot),
]
# After these no call may fail, and no hold be lost but one that they took.
SETBACKS = [losses.flush, losses.flush_after_a_hand_off, losses.delete, losses.evict_keys, losses.step_clock]
# These leave the system healthy: no other hold may be lost, and no waiter kept waiting or passed over.
MISHAPS = [flush_scripts, force_release, shut_down]
