"""The example in which a FastAPI handler and a Celery task share one name."""

import asyncio

import httpx
import pytest

from aiolock import AsyncRedisLock

from ..support.servers import HOST, free_port
from ..support.services import celery_worker, web_server
from ..support.waiting import until_free, until_waiting

EXAMPLE = "examples.fastapi_and_celery"


@pytest.mark.full
async def test_handlers_and_tasks_take_turns_in_one_queue(server, client):
    lock, port, deposits = AsyncRedisLock(client, "account:7:lock"), free_port(), []
    with (
        celery_worker(f"{EXAMPLE}:celery", server, concurrency=3),
        web_server(f"-m uvicorn {EXAMPLE}:app --host {{host}} --port {{port}}", port, server),
    ):
        async with httpx.AsyncClient(base_url=f"http://{HOST}:{port}/accounts/7", timeout=60, trust_env=False) as http:
            async with lock:
                for pair in range(3):
                    assert (await http.post("/bill", params={"amount": 30})).status_code == 202
                    await until_waiting(lock, 2 * pair + 1)
                    deposits.append(asyncio.create_task(http.post("/deposit", params={"amount": 100})))
                    await until_waiting(lock, 2 * pair + 2)
            balances = [(await deposit).json()["balance"] for deposit in deposits]
        await until_free(lock)
    assert balances == [70, 140, 210]
    assert server.admin.get("account:7:balance") == "210"
