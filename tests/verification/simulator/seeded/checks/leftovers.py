"""Nothing is left behind."""

import traceback

IN_FLIGHT = 0.1  # an undo that nobody waits for has arrived by then


def of_job(job):
    """While nothing has failed, a job that has ended has no hold, reservation or place in a queue."""
    stage = job.stage
    for (server, name), view in stage.ledger.views.items() if stage.healthy else ():
        live = [
            owner
            for owner, entry in view.entries.items()
            if entry.until > stage.world.now and (entry.count or not (entry.fence and job.min_hold))
        ]
        for owner in (*live, *view.queue):
            if stage.ledger.labels.get(owner) == job.label:
                job.require(False, "leftover", f"has ended, and {server.name} still has {owner} for {name}")


def in_processes(stage):
    for node in (*stage.living_nodes(), stage.operator):
        left = {"connections": node.transports, "tasks": node.loop.tasks(), "timers": node.loop.timers()}
        for what, things in left.items():
            stage.require(not things, "leftover", f"{node.name} is idle, and still has {len(things)} {what}")


def in_servers(stage):
    for server in stage.servers:
        keys = server.admin.keys()
        stage.require(not keys, "leftover", f"{server.name} still has {keys}")


def stray_errors(stage):
    for context in stage.world.stray_errors:
        details = traceback.format_exception(context["exception"]) if "exception" in context else []
        stage.require(False, "stray exception", "\n".join([context["message"], "".join(details)]))
