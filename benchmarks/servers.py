"""The servers of one workload, and what they count."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.servers import HOST, Server
from tests.support.topologies import ClusterGroup, Replicated

from .address import Address
from .contenders import Contender
from .scripted import called_by_scripts

NOT_A_LOCKS = {"info", "config", "echo", "replconf"}  # our probes, and a replica's acknowledgements


class Site:
    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self.address = Address(HOST, servers[0].port, cluster=len(servers) > 1)

    def clear(self) -> None:
        for server in self.servers:
            server.admin.flushall()
        self.restart_counting()

    def restart_counting(self) -> None:
        for server in self.servers:
            server.admin.config_resetstat()

    def commands(self, contender: Contender) -> int:
        """How many commands clients have sent.

        The server's statistics cost nothing to keep, but they include the calls made inside scripts. No contender
        sends a command that its scripts call too, so those are left out by name.
        """
        scripted = called_by_scripts(contender)
        return sum(
            counts["calls"] + counts["rejected_calls"]
            for server in self.servers
            for command, counts in server.admin.info("commandstats").items()
            if command.removeprefix("cmdstat_").partition("|")[0] not in scripted | NOT_A_LOCKS
        )

    def traffic(self) -> int:
        """The bytes that the servers have read and written."""
        counts = [server.admin.info("stats") for server in self.servers]
        return sum(each["total_net_input_bytes"] + each["total_net_output_bytes"] for each in counts)

    def processor_time(self) -> float:
        times = [server.admin.info("cpu") for server in self.servers]
        return float(sum(each["used_cpu_user"] + each["used_cpu_sys"] for each in times))

    def connections(self) -> int:
        return sum(server.admin.info("stats")["total_connections_received"] for server in self.servers)


@contextmanager
def open_site(cluster: bool = False, replica: bool = False) -> Iterator[Site]:
    if cluster:
        with ClusterGroup() as group:
            yield Site(group.masters)
    elif replica:
        with Replicated() as pair:
            yield Site([pair.master])
    else:
        with Server() as server:
            yield Site([server])
