"""The decorators under the libraries that inspect, register or pickle a function."""

import asyncio
from datetime import UTC, datetime
from uuid import UUID

import pytest

from aiolock import AsyncLocks, AsyncRedisLock

from ..support.processes import python
from ..support.servers import HOST, wait_until
from ..support.services import celery_worker
from ..support.waiting import until

pytestmark = pytest.mark.full
AGE = 10**9  # a period that doesn't end during a test


async def test_fastapi_sees_a_routes_own_parameters(twin, locks, rival):
    import httpx
    from fastapi import Depends, FastAPI

    app, order = FastAPI(), UUID(int=10)

    @app.get("/{order}")
    @locks.skip_if_busy("{order}:{count}:{user}")
    @twin.function
    def route(order: "UUID", count: int = 1, user: str = Depends(lambda: "ann")) -> "str | None":
        return locks.current_hold().name

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as http:
        assert (await http.get(f"/{order.hex.upper()}?count=02")).json() == f"lock:{order}:2:ann"
        assert (await http.get("/nonsense")).status_code == 422
        async with AsyncRedisLock(rival, f"lock:{order}:1:ann"):
            assert (await http.get(f"/{order}")).json() is None


def test_celery_runs_a_bound_task(server):
    from celery import Celery

    with (
        celery_worker("tests.jobs.programs.tasks", server, concurrency=1),
        Celery(set_as_current=False) as app,
        app.connection_for_write(server.url) as connection,
    ):
        app.send_task("note", [7], connection=connection)
        app.send_task("note", kwargs={"account": 8, "text": "given"}, connection=connection)
        wait_until(lambda: server.admin.llen("notes") == 2)
    assert server.admin.lrange("notes", 0, -1) == ["note:7 default", "note:8 given"]


IN_A_POOL = """
import concurrent.futures, multiprocessing
from tests.jobs.programs.tasks import square

with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
    print(sorted(filter(None, pool.map(square, [2, 3] * 4))))
"""


def test_a_decorated_function_can_be_sent_to_a_process_pool(server):
    with python("-c", IN_A_POOL, REDIS_URL=server.url) as process:
        output, errors = process.communicate()
    assert output == "[4, 9]\n", errors


@pytest.mark.filterwarnings("ignore::DeprecationWarning:arq")
async def test_arq_runs_a_job_on_its_own_client(server):
    arq = pytest.importorskip("arq")
    pool = await arq.create_pool(arq.connections.RedisSettings(HOST, server.port))
    locks = AsyncLocks(lambda: pool)

    @locks.once_per(AGE, "digest:{day}")
    async def digest(context, day):
        return locks.current_hold().name

    try:
        jobs = [await pool.enqueue_job(digest.__qualname__, "Monday") for _ in range(3)]
        worker = arq.Worker([digest], redis_pool=pool, burst=True, poll_delay=0.01, handle_signals=False)
        await worker.main()
        assert sorted([await job.result(30, poll_delay=0.01) for job in jobs], key=str) == [None, None, "digest:Monday"]
    finally:
        await pool.aclose()


async def test_apscheduler_runs_a_job(twin, locks):
    from apscheduler.events import EVENT_JOB_ERROR, EVENT_JOB_EXECUTED
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    job = locks.once_per(AGE, "{day}")(twin.function(lambda day: locks.current_hold().name))
    scheduler, events = AsyncIOScheduler(timezone=UTC), []
    scheduler.add_listener(events.append, EVENT_JOB_EXECUTED | EVENT_JOB_ERROR)
    for _ in range(2):
        scheduler.add_job(job, args=["Monday"], next_run_time=datetime.now(UTC), misfire_grace_time=None)
    scheduler.start()
    await until(lambda: len(events) == 2)
    scheduler.shutdown()
    await asyncio.sleep(0)  # it shuts down from a callback
    assert {(event.retval, event.exception) for event in events} == {("lock:Monday", None), (None, None)}
