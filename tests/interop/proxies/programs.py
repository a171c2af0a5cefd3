"""HAProxy, twemproxy and Kvrocks, each on a free loopback port."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import redis.asyncio

from ...support.binaries import fetch
from ...support.servers import HOST, free_port, wait_until
from . import debian


class Program:
    """Runs inside `with`. A subclass gives `prepare()`, which returns the command and its environment."""

    def __enter__(self):
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="aiolock-"))
        self.process = None
        try:
            command, environment = self.prepare(self.folder / "conf")
            with open(self.folder / "log", "w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                self.process = subprocess.Popen(command, env=environment, cwd=self.folder, **streams)
            wait_until(self._listens)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def client(self, **settings):
        return redis.asyncio.from_url(self.url, **settings)

    def _listens(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class HAProxy(Program):
    """In TCP mode, in front of one server."""

    def __init__(self, server, idle_timeout="1m"):
        self._server = server
        self._idle_timeout = idle_timeout

    def prepare(self, conf):
        conf.write_text(f"""
global
    maxconn 100
    nbthread 1
    stats socket unix@admin level admin
listen locks
    mode tcp
    bind {HOST}:{self.port}
    timeout connect 5s
    timeout client {self._idle_timeout}
    timeout server {self._idle_timeout}
    server master {HOST}:{self._server.port}
""")
        path, environment = debian.program("haproxy")
        return [path, "-db", "-f", conf], environment

    def switch_to(self, server):
        """New connections go to that server. Open ones stay where they are, as after a change of DNS."""
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self.folder / "admin"))
            admin.sendall(f"set server locks/master addr {HOST} port {server.port}\n".encode())
            assert b"port changed" in admin.recv(1000)


class Twemproxy(Program):
    """Shards keys over the servers."""

    def __init__(self, *servers):
        self._servers = servers

    def client(self, **settings):
        return super().client(protocol=2, driver_info=None, **settings)

    def prepare(self, conf):
        lines = [f"listen: {HOST}:{self.port}", "redis: true", "hash: murmur", "distribution: modula"]
        lines += ["servers:", *(f" - {HOST}:{server.port}:1" for server in self._servers)]
        conf.write_text("locks:\n" + "".join(f"  {line}\n" for line in lines))
        path, environment = debian.program("nutcracker")
        stats = ["--stats-addr", HOST, "--stats-port", str(free_port())]
        return [path, "--conf-file", conf, "--output", "log", *stats], environment


class Kvrocks(Program):
    """With those extra lines of configuration."""

    def __init__(self, *config):
        self._config = config

    def prepare(self, conf):
        lines = [f"bind {HOST}", f"port {self.port}", f"dir {self.folder}", "log-dir stdout", "workers 2"]
        conf.write_text("\n".join([*lines, *self._config]) + "\n")
        return [fetch("kvrocks"), "-c", conf], None
