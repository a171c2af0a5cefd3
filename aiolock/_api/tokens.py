"""What aiolock.compat is built on: a mutex held by token, and the client and the owner to give it."""

import threading
import weakref

from .._core.owner import StandIn, current_owner
from .._features.tokens import Taken, TokenMutex
from .._net.libraries import Client, SyncClient, is_asyncio_client, is_sync_client
from .clients import asyncio_twin, check_client

__all__ = ["StandIn", "Taken", "TokenMutex", "calling_task", "calling_thread", "client_for_tasks", "client_for_threads"]


def client_for_tasks(client: Client) -> Client:
    if is_sync_client(client):
        raise TypeError("a synchronous client needs aiolock.compat.Lock, not AsyncLock")
    return check_client(client)


def client_for_threads(client: SyncClient) -> Client:
    if is_asyncio_client(client):
        raise TypeError("an asyncio client needs aiolock.compat.AsyncLock, not Lock")
    return asyncio_twin(client)


# Whoever has the token may release the hold, so it must outlive the task or thread that took it.


def calling_task() -> StandIn:
    owner = current_owner()
    return StandIn(owner.name, weakref.ref(owner.runner))


def calling_thread() -> StandIn:
    thread = threading.current_thread()
    return StandIn(thread.name, weakref.ref(thread))
