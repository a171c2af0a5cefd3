"""What the locks that live on one client have in common."""

from .._base.info import LockInfo
from .._base.modes import Mode
from .._base.options import Options
from .._core.claim import Claim
from .._core.entry import Entry
from .._core.runtime import Runtime, current_runtime
from .._net.libraries import Client
from .._net.selection import with_one_connection
from .._net.settings import pool_of
from .._store.claim import ServerClaim
from .._store.handover import AdoptingClaim, Token
from .._store.inspect import force_release, sight
from .._store.session import Session, session_for
from .base import AsyncBaseLock
from .clients import check_client, check_name_on


class ServerLock(AsyncBaseLock):
    """A lock on one name, on the server or shard that `client` leads to."""

    def __init__(self, client: Client, name: str, mode: Mode, options: Options) -> None:
        self._client = check_client(client)
        self._selecting = with_one_connection(client)
        super().__init__(pool_of(client), check_name_on(client, name), mode, options)

    def _claim(self, entry: Entry) -> Claim:
        session = session_for(entry.runtime, self._client)
        who = session.describe(entry.owner.name, self._options.label)
        return ServerClaim(session, self._name, self._mode, self._options, session.new_owner(), who)

    def _adopting_claim(self, entry: Entry, token: str) -> Claim:
        facts, session = Token.read(token, self._name, self._mode), session_for(entry.runtime, self._client)
        who = session.describe(entry.owner.name, self._options.label)
        return AdoptingClaim(session, self._name, self._mode, self._options, who, facts)

    def _sole_claim(self, entry: Entry, purpose: str) -> tuple[ServerClaim, Client]:
        claim = entry.keepers[0].claim
        if not isinstance(claim, ServerClaim):  # it has re-entered a Redlock on one server
            raise TypeError(f"a Redlock {purpose}")
        return claim, self._client

    def _sessions(self, runtime: Runtime) -> tuple[Session, ...]:
        return (session_for(runtime, self._client),)

    async def _inspect(self, name: str) -> LockInfo | None:
        return (await sight(session_for(current_runtime(), self._client), name)).info

    async def _evict(self, name: str, owner: str | None) -> bool:
        return await force_release(session_for(current_runtime(), self._client), name, self._mode, owner)
