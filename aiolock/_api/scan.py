"""Finds the locks on a server."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from redis.client import NEVER_DECODE

from .._base.errors import LockConflictError, LockError, unavailable
from .._base.info import LockInfo
from .._base.options import check_text
from .._core.runtime import current_runtime
from .._net.libraries import Client, library_of
from .._net.refusals import code_of
from .._net.twins import for_commands
from .._store.content import Form
from .._store.inspect import inspect
from .._store.session import session_for
from .clients import check_client, check_name_on

BATCH = 500


async def scan(client: Client, pattern: str = "*") -> AsyncGenerator[LockInfo, None]:
    """Yield each lock in use whose name matches the Redis glob `pattern`, on every server of `client`.

    That includes a name whose key has vanished, while its holder is waited for. It uses SCAN, so it never blocks the
    server. A string is never listed, since it can't be told from application data. Raises LockUnavailableError.
    """
    check_client(client, "scan")
    check_text("pattern", pattern)
    listed = set()  # SCAN may repeat a key
    async with for_commands(client) as scanner, contextlib.aclosing(_batches(scanner, pattern)) as batches:
        async for names in batches:
            session = session_for(current_runtime(), client)
            for sighting in await asyncio.gather(*(inspect(session, name) for name in names)):
                if isinstance(sighting, LockError):
                    if not _is_none_of_ours(sighting):
                        raise sighting
                elif sighting.info and sighting.content.form is not Form.STRING and sighting.info.name not in listed:
                    listed.add(sighting.info.name)
                    yield sighting.info


async def _batches(client: Any, pattern: str) -> AsyncGenerator[list[str], None]:
    library = library_of(client)
    encoding = client.get_encoder().encoding
    names = []
    try:
        async for candidate in _candidates(client, pattern):
            with contextlib.suppress(ValueError):  # no lock can have this name
                names.append(check_name_on(client, candidate.decode(encoding)))
            if len(names) == BATCH:
                yield names
                names = []
    except (library.error, library.cluster_error) as error:
        raise unavailable(pattern, error) from error
    yield names


async def _candidates(client: Any, pattern: str) -> AsyncGenerator[bytes, None]:
    """The names that match, and have a hash or a record of vanished holders."""
    as_bytes: dict[str, Any] = {NEVER_DECODE: True}  # one key that isn't text must not end the scan
    keys = partial(client.scan_iter, count=BATCH, **as_bytes)
    async for key in keys(match=pattern, _type="hash"):
        yield key
    # Such a record is `name{name}:aiolock:vanished`, or `name{}:aiolock:vanished` if the name has braces.
    braces = False
    async for key in keys(match=pattern + "{*}:aiolock:vanished", _type="zset"):
        name, _, tag = key.removesuffix(b"}:aiolock:vanished").rpartition(b"{")
        if tag == name:
            yield name
        braces = braces or not tag
    if braces:  # the star may have matched a part of those names
        async for key in keys(match=pattern + "{}:aiolock:vanished", _type="zset"):
            yield key.removesuffix(b"{}:aiolock:vanished")


def _is_none_of_ours(error: LockError) -> bool:
    cause = error.__cause__
    if isinstance(error, LockConflictError) or not isinstance(cause, Exception):
        return isinstance(error, LockConflictError)
    # SCAN also shows the keys that an ACL keeps from this user. WRONGTYPE: data lies where its queue would be.
    return "WRONGTYPE" in str(cause) or (code_of(cause) == "NOPERM" and "permissions to access" in str(cause))
