"""Which commands a contender's scripts call. The server's statistics mix them with those that clients send."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.support.servers import HOST, Server

from .address import Address
from .children import Parent, children
from .contenders import AIOLOCK, CONTENDERS, WITHOUT_TELEMETRY, Contender
from .floor import ONLY_NAME
from .unmeasured import Unmeasured

END = "ECHO watched"


async def _job(parent: Parent, key: str, address: Address) -> None:
    async with CONTENDERS[key].connect(address) as new_lock:
        async with new_lock(ONLY_NAME):
            pass
        parent.finish(None)


@cache
def called_by_scripts(contender: Contender) -> set[str]:
    """From a cycle under MONITOR, on a server of its own: MONITOR would slow the one that is measured."""
    sent: set[str] = set()
    called: set[str] = set()
    with Server() as server, server.admin.monitor() as monitor:
        with children(1, _job, contender.key, Address(HOST, server.port)) as child:
            child.hear()
        server.admin.execute_command(*END.split())
        while (seen := monitor.next_command())["command"] != END:
            (called if seen["client_type"] == "lua" else sent).add(seen["command"].split()[0].lower())
    if both := sent & called:
        raise Unmeasured(f"{contender.label} both sends {', '.join(sorted(both))} and calls it in a script")
    # Our scripts call more when there is a queue, which one cycle doesn't show.
    return called | (_words_in_our_scripts() - sent) if contender in (AIOLOCK, WITHOUT_TELEMETRY) else called


def _words_in_our_scripts() -> set[str]:
    package = find_spec("aiolock")
    assert package and package.origin
    sources = Path(package.origin).parent.rglob("*.lua")
    return {word.lower() for source in sources for word in re.findall(r"""['"](\w+)['"]""", source.read_text())}
