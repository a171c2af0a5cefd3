import pytest

from aiolock import AsyncRedisLock

from ..support.redisson import RedissonLock
from ..support.waiting import LONG


@pytest.fixture
def lock(client):
    return AsyncRedisLock(client, "job", lease=LONG)


@pytest.fixture
def java(server):
    return RedissonLock(server.admin, "job", LONG)
