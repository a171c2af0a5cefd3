"""A test's handle on an agent."""

import functools
import json
import os
import select
import subprocess
import sys
from pathlib import Path

from .release import WORKING_TREE

PATIENCE = 20  # under the default lease, so that an expiry can't pass for a release


class Side:
    """Runs an agent on the package in `folder`. `side.take(...)` calls `Agent.take(...)` there, and so on."""

    def __init__(self, folder):
        self._folder = folder
        self._process = None

    def start(self):
        """Have a process, and be sure of the package that it runs."""
        if self._process is None:
            # -P keeps the current folder, which has a package of its own, from coming first.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-W", "error", "-m", f"{__package__}.agent"],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [self._folder, WORKING_TREE]))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        files = self.package()
        strays = [file for file in files if not Path(file).is_relative_to(self._folder / "aiolock")]
        assert files and not strays, f"imported from outside {self._folder}: {strays}"

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def reset(self):
        if self._process is not None:
            self.end()

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._call, method)

    def _call(self, method, *args, **keywords):
        print(json.dumps([method, args, keywords]), file=self._process.stdin, flush=True)
        answered = select.select([self._process.stdout], [], [], PATIENCE)[0]
        line = answered and self._process.stdout.readline()
        if not line:
            self.stop()  # a late answer would be taken for the next one's
            raise RuntimeError(f"no answer to {method} from the agent on {self._folder}")
        reply = json.loads(line)
        if "error" in reply:
            raise RuntimeError(f"{method} failed in the agent on {self._folder}:\n{reply['error']}")
        return reply["result"]
