"""Unpacks a Debian package into .servers/. Installing it would need root, and would start a service."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from ...support.binaries import FOLDER


def program(name):
    """The path of the program that has its package's name, and the environment that it needs."""
    if found := shutil.which(name):
        return found, None
    if not shutil.which("apt-get"):
        pytest.fail(f"Put {name} on PATH: without apt-get it can't be fetched.", pytrace=False)
    root = FOLDER / f"debian-{name}"
    root.mkdir(parents=True, exist_ok=True)
    with open(root / "lock", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)  # test workers start together
        if not (root / "complete").exists():
            _unpack(name, root)
            (root / "complete").touch()
    libraries = sorted({str(library.parent) for library in root.rglob("lib*.so*")})
    return root / "usr" / "sbin" / name, os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}


def _unpack(name, root):
    with tempfile.TemporaryDirectory() as folder:

        def apt(*words):
            # Lists of our own, since the system's may be missing or stale.
            command = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}", *words]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        Path(folder, "partial").mkdir()
        apt("update")
        missing = re.findall(r"^Inst (\S+)", apt("install", "--simulate", "--no-install-recommends", name), re.M)
        apt("download", *{name, *missing})
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
