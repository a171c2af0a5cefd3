"""The commands, their options, and the status that each error ends with."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

import typer
from redis.exceptions import AskError
from typer import Argument, Context, Option
from typer.core import TyperCommand

from aiolock import LockConflictError, LockTimeoutError, LockUnavailableError, __version__

from . import doctor, exits, listing, release
from .exits import Failure
from .order import Order
from .output import inert, say
from .target import REDIS_ERRORS, Target

# Typer's own tracebacks show local variables, the URL among them.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_ClickContext: TypeAlias = Any  # Click's, or in a newer Typer that of its private copy

Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="The server: redis://, rediss:// for TLS, or unix://. Default: $REDIS_URL."),
]
Sentinels = Annotated[
    list[str] | None,
    Option("--sentinel", metavar="HOST:PORT", help="A Sentinel; repeat it for each. --url gives the master's login."),
]
Service = Annotated[str | None, Option("--service", metavar="NAME", help="The Sentinels' name for the master.")]
Cluster = Annotated[bool, Option("--cluster", help="The URL is that of a Cluster node.")]
Name = Annotated[str, Argument(metavar="NAME", help="The lock's name, which is its Redis key.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"aiolock {__version__}")
        raise typer.Exit


@app.callback()
def before_command(
    context: Context,
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Run commands under Redis locks, see who holds a lock, and free it.

    The server's options go before or after the subcommand. A URL is redis://[USER:PASSWORD@]HOST[:PORT][/DB].
    --sentinel takes one too, for a Sentinel that needs a login or TLS.
    """
    context.obj = Target(os.environ.get("REDIS_URL") if url is None else url, sentinels or [], service, cluster)


class _EndsInCommand(TyperCommand):
    """The words from the command's name on are the command's, even without `--` and if they look like our options."""

    def parse_args(self, ctx: _ClickContext, args: list[str]) -> list[str]:
        with_value = {word for each in self.params if not getattr(each, "is_flag", True) for word in each.opts}
        words, named = enumerate(args), False
        for place, word in words:
            if word == "--":
                break
            if word in with_value:
                next(words, None)
            elif not word.startswith("-"):
                if named:
                    return super().parse_args(ctx, [*args[:place], "--", *args[place:]])
                named = True
        return super().parse_args(ctx, args)


@app.command("run", cls=_EndsInCommand)
def run_command(
    context: Context,
    name: Name,
    command: Annotated[list[str], Argument(metavar="COMMAND", help="After `--`. It runs as it is, with no shell.")],
    wait: Annotated[float | None, Option(metavar="S", help="Seconds to queue; 0: one try. Default: no limit.")] = None,
    lease: Annotated[float, Option(metavar="S", help="Seconds for which the lock outlives a dead holder.")] = 30,
    min_hold: Annotated[float, Option(metavar="S", help="Keep the name taken this long after the grant.")] = 0,
    grace: Annotated[float, Option(metavar="S", help="Seconds from SIGTERM to SIGKILL when the lock is lost.")] = 5,
    label: Annotated[str | None, Option(metavar="TEXT", help="Shown to operators. Default: the program.")] = None,
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
) -> None:
    """Run a command while holding a lock.

    The fence is in AIOLOCK_FENCE. Exit status: the command's own, 75 busy, 76 lost, 69 Redis unavailable.

    Every word from the command's name on is the command's, even without `--`. As under env, it inherits the
    environment, descriptors, umask, ignored and blocked signals, process group and terminal, and a text file with no
    #! line is run by /bin/sh. Only SIGPIPE and SIGXFSZ start at their defaults, since Python overwrites them.

    HUP, INT, QUIT, TERM, USR1 and USR2 end the wait, or are passed to the command. If one kills it, aiolock releases
    and dies of it too, so Ctrl-C stops a calling script. One that `kill` sends to the whole process group reaches the
    command twice.

    If aiolock hangs or is suspended, a guard process sends SIGTERM when about a tenth of the lease is left (at most
    --grace), unless aiolock resumes first. If renewals were already failing, SIGKILL may be late by a fifth of the
    lease, at most a second. If both processes are suspended, the command runs on. If both are killed, the kernel kills
    the command, unless it changed its user, but not its descendants.

    Outside Linux, a descendant whose parent has ended is not found, nor is the command if the guard is killed. The
    command may also get Ctrl-C twice, and Python's LC_CTYPE if no locale is set.
    """
    with _session(context, url, sentinels, service, cluster) as target:
        if os.name != "posix":
            raise Failure("`run` needs a POSIX system", exits.USAGE)
        from .run import run

        if not grace >= 0:  # NaN fails this too
            raise Failure(f"grace must be at least 0 seconds, not {grace}", exits.USAGE)
        if label is None:
            label = inert(os.path.basename(command[0]))[:255]  # not its arguments, which may be secret
        sys.exit(run(target, name, command, grace, wait=wait, lease=lease, min_hold=min_hold, label=label))


@app.command("list")
def list_command(
    context: Context,
    pattern: Annotated[str, Argument(metavar="[PATTERN]", help="A Redis glob.")] = "*",
    as_json: Json = False,
    watch: Annotated[bool, Option("--watch", help="List again every second, until Ctrl-C.")] = False,
    order: Annotated[Order, Option("--sort", help="By name, oldest hold first, or most waiters first.")] = Order.NAME,
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
) -> None:
    """List the locks in use.

    It leaves out damaged locks, application data and string locks. An age is this machine's clock less the server's
    time of the grant. Unknown ages sort last, and among equal queues the longest wait comes first. Control characters
    are spelt out.
    """
    with _session(context, url, sentinels, service, cluster) as target:
        asyncio.run(listing.list_locks(target, pattern, order, as_json, watch))


@app.command("show")
def show_command(
    context: Context,
    name: Name,
    as_json: Json = False,
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
) -> None:
    """Show who holds a lock, and how many wait.

    In JSON, what is unknown is null. A holder whose key has vanished has only its owner and the time remaining to its
    deadline, and not even those until it has answered.
    """
    with _session(context, url, sentinels, service, cluster) as target:
        listing.show(target, name, as_json)


@app.command("release")
def release_command(
    context: Context,
    name: Name,
    owner: Annotated[str | None, Option(metavar="ID", help="Only this holder, as `show` names it.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Don't ask.")] = False,
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
) -> None:
    """Take a lock from its holder.

    The holder is sent a message. One that may not subscribe, or that runs aiolock 0.1, learns at its next renewal.
    Releasing a holder whose key has vanished ends the wait for it.
    """
    with _session(context, url, sentinels, service, cluster) as target:
        release.release(target, name, owner, yes)


@app.command("doctor")
def doctor_command(
    context: Context,
    prefix: Annotated[str, Option(metavar="TEXT", help="Start the trial lock's name so, to suit an ACL.")] = "",
    url: Url = None,
    sentinels: Sentinels = None,
    service: Service = None,
    cluster: Cluster = False,
) -> None:
    """Check that locks work on the server, and which protections are on.

    These are serious: Redis older than 6.2; a replica, a Sentinel, or a Cluster node without --cluster; a trial mutex
    that fails; a WATCH that is ignored; and eviction where lost keys are not protected. A round trip of 50 ms is a
    warning.

    To check lost keys, it deletes a trial lock's key, and a rival must stay out. Each replica must answer WAIT in
    500 ms; their cost is the median of nine WAITs, each after a write. One Sentinel must see the master up and reach
    a quorum.
    """
    with _session(context, url, sentinels, service, cluster) as target:
        sys.exit(asyncio.run(doctor.doctor(target, prefix)))


@contextlib.contextmanager
def _session(
    context: Context, url: str | None, sentinels: list[str] | None, service: str | None, cluster: bool
) -> Iterator[Target]:
    """Lay the options after the command over those before it, and turn errors into a message and a status."""
    before: Target = context.obj
    url = before.url if url is None else url
    try:
        yield Target(url, sentinels or before.sentinels, service or before.service, cluster or before.cluster)
    except KeyboardInterrupt:
        sys.exit(exits.ended_by(signal.SIGINT))
    except Failure as error:
        _end(error, error.status)
    except LockTimeoutError as error:
        _end(error, exits.BUSY)
    except LockConflictError as error:
        _end(error, exits.CONFLICT)
    except LockUnavailableError as error:
        # redis-py 5 gives a plain client no MovedError.
        moved = isinstance(error.__cause__, AskError) or str(error.__cause__).startswith("MOVED ")
        hint = " (this is a Cluster node: use --cluster)" if moved else ""
        _end(f"{error}{hint}", exits.UNAVAILABLE)
    except REDIS_ERRORS as error:
        _end(f"Redis is unavailable: {error}", exits.UNAVAILABLE)


def _end(message: object, status: int) -> None:
    say(message)
    sys.exit(status)
