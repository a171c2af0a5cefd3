"""Throwaway servers on free loopback ports."""

import contextlib
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

from .binaries import server_binary

HOST = "127.0.0.1"
_reserved = []


def free_port():
    """A port that stays ours while its server is down: below the ephemeral range, and claimed by UDP."""
    while True:
        port = random.SystemRandom().randrange(10000, 20000)
        claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            for tcp_port in (port, port + 10000):  # the second is the Cluster bus
                with socket.socket() as probe:
                    probe.bind((HOST, tcp_port))
        except OSError:
            claim.close()
        else:
            _reserved.append(claim.detach())
            return port


def wait_until(condition, seconds=30):
    limit = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < limit, f"still false after {seconds} s: {condition}"
        time.sleep(0.01)
    return result


class Server:
    """`with Server("maxmemory 1mb") as server:` runs one, with those extra lines of configuration.

    With `tls`, a `Certificates`, it has no plain port.
    """

    def __init__(self, *config, sentinel=False, tls=None):
        self._tls = tls
        self.port = free_port()
        self.url = f"{'rediss' if tls else 'redis'}://{HOST}:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="aiolock-"))
        settings = {"decode_responses": True, "protocol": 2, "socket_timeout": 20, "retry": Retry(NoBackoff(), 1)}
        self.admin = redis.Redis(HOST, self.port, **settings, **(tls.client_settings() if tls else {}))
        self._parse_info = self.admin.response_callbacks["INFO"]
        self.admin.set_response_callback("INFO", self._count_info)
        listening = tls.server_config(self.port) if tls else [f"port {self.port}"]
        lines = [*listening, f"bind {HOST}", f'dir "{self.folder}"', "logfile log", *config]
        if not sentinel:
            lines += ['save ""', "repl-diskless-sync-delay 0"]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")
        self._command = [server_binary(), self.folder / "conf", *(["--sentinel"] if sentinel else [])]
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self.admin.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        self._admin_infos = 0
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        wait_until(self._answers)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def client(self, **settings):
        return redis.asyncio.Redis(host=HOST, port=self.port, **settings)

    def scripts_run(self):
        """But for those that ask about the server itself, which call INFO twice. That assumes no Sentinel."""
        ours, stats = self._admin_infos, self.admin.info("commandstats")
        calls = {name: stats.get(f"cmdstat_{name}", {}).get("calls", 0) for name in ("eval", "evalsha", "info")}
        return calls["eval"] + calls["evalsha"] - max(0, calls["info"] - ours) // 2

    def _count_info(self, reply, **options):
        self._admin_infos += 1
        return self._parse_info(reply, **options)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            with (
                socket.create_connection((HOST, self.port)) as plain,
                self._tls.wrap(plain) if self._tls else plain as probe,
            ):
                probe.sendall(b"PING\r\n")
                return probe.recv(100).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False
