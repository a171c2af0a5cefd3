"""The locks for threads that are compared. Libraries are imported late, as for the asyncio ones."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from redis import Redis

from . import apart
from .address import Address
from .contenders import LEASE, Contender, tuned_settings
from .plan import Plan

NewLock = Callable[[str], AbstractContextManager[Any]]


def _tuned_client(address: Address) -> Redis:
    return Redis(address.host, address.port, **tuned_settings())


def _aiolock(address: Address) -> NewLock:
    from aiolock.blocking import RedisLock

    return partial(RedisLock, Redis(address.host, address.port))


def _redis_py(address: Address, sleep: float = 0.1) -> NewLock:
    return partial(_tuned_client(address).lock, timeout=LEASE, sleep=sleep, thread_local=False)


def _python_redis_lock(address: Address) -> NewLock:
    apart.put_first()
    from redis_lock import Lock  # type: ignore[import-untyped]

    return partial(Lock, _tuned_client(address), expire=LEASE)  # auto_renewal would cost it a thread for each hold


def _pottery(address: Address) -> NewLock:
    from pottery import Redlock

    masters = frozenset([_tuned_client(address)])
    return lambda name: Redlock(key=name, masters=masters, auto_release_time=LEASE)


# A library's two locks have the same key, so --only names both.
AIOLOCK = Contender("aiolock", "aiolock.blocking", _aiolock, peer=False)
REDIS_PY = Contender("redis-py", "redis-py", _redis_py)
REDIS_PY_1MS = Contender("redis-py-1ms", "redis-py, 1 ms polling", partial(_redis_py, sleep=0.001))
PYTHON_REDIS_LOCK = Contender("python-redis-lock", "python-redis-lock", _python_redis_lock)
POTTERY = Contender("pottery", "pottery", _pottery, "pottery")
NO_LOCK = Contender("no-lock", "no lock", lambda _: nullcontext, peer=False)  # to test the exclusion check

CONTENDERS = {value.key: value for value in list(globals().values()) if isinstance(value, Contender)}


def line_up(plan: Plan, contenders: Sequence[Contender]) -> list[Contender]:
    """Those that the plan chooses, ready to run."""
    chosen = plan.chosen(contenders)
    if PYTHON_REDIS_LOCK in chosen:
        apart.install()
    return chosen
