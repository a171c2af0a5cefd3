"""The `aiolock` command. It uses aiolock's public names and redis-py alone.

app.py declares the commands; run, listing, release and doctor carry them out.
"""

import signal
import sys

from .exits import ended_by

MISSING_EXTRA = """\
aiolock: the command needs Typer and Rich, which come with the extra "cli". Install it with
    pip install "aiolock-redis[cli] @ git+<URL of the repository>"
or, from a clone,
    pip install ".[cli]"\
"""


def main() -> None:
    try:
        _main()
    except KeyboardInterrupt:  # while the imports load
        sys.exit(ended_by(signal.SIGINT))


def _main() -> None:
    try:
        from .app import app
        from .output import say_warnings
        from .streams import guarded_streams
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("typer", "rich"):
            raise
        sys.exit(MISSING_EXTRA)
    say_warnings()
    with guarded_streams():
        app(prog_name="aiolock")
