"""The example in which a handler hands its lock to a Celery job."""

import importlib
import os
import sys
from unittest.mock import Mock

import httpx
import pytest
from kombu.exceptions import OperationalError

from aiolock import AsyncRedisLock

from ..support.services import celery_worker
from ..support.waiting import until, until_free

pytestmark = pytest.mark.full
EXAMPLE = "examples.celery_handover"


@pytest.fixture
async def example(server, monkeypatch):
    monkeypatch.setenv("REDIS_URL", server.url)
    for name in [name for name in os.environ if name.startswith("CELERY_")]:  # they would override the broker
        monkeypatch.delenv(name)
    example = importlib.import_module(EXAMPLE)
    del sys.modules[EXAMPLE]  # it reads its settings as it loads
    with example.celery, example.sync_redis:
        async with example.async_redis:
            yield example


@pytest.fixture
def lock(client):
    return AsyncRedisLock(client, "account:7:export:lock")


async def post(example):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(example.app), base_url="http://shop") as http:
        return (await http.post("/accounts/7/export")).status_code


async def test_the_name_stays_taken_until_the_job_has_run_once(server, example, lock):
    assert [await post(example), await post(example)] == [202, 409]
    [holder] = (await lock.info()).holders
    assert holder.remaining > example.QUEUE_SECONDS / 2
    [message] = server.admin.lrange("celery", 0, -1)
    with celery_worker(f"{EXAMPLE}:celery", server, concurrency=1):
        await until_free(lock)
        assert server.admin.lrange("account:7:exports", 0, -1) == ["1"]

        server.admin.lpush("celery", message)  # a second delivery
        await until(lambda: server.admin.exists("account:7:skipped"))

        assert await post(example) == 202
        await until_free(lock)
    assert server.admin.lrange("account:7:exports", 0, -1) == ["1", "2"]


async def test_a_job_that_cannot_be_queued_frees_the_name(example, lock, monkeypatch):
    monkeypatch.setattr(example, "export", Mock(**{"delay.side_effect": OperationalError}))
    assert await post(example) == 503
    assert await lock.info() is None
