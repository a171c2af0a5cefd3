"""Each snippet of docs/recipes.md does what the page says, with stand-ins for the reader's own code."""

import asyncio
import threading
import types
from datetime import UTC, datetime
from unittest.mock import AsyncMock, Mock

import httpx
import pytest
from sqlalchemy import BigInteger, event, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from aiolock import AsyncRedisLock, LockLostError, LockTimeoutError

from ..support.servers import HOST
from ..support.waiting import until, until_waiting
from .test_docs import RECIPES, blocks, run

SNIPPETS = blocks(RECIPES, "python")

IN_DJANGO = """
import contextlib, os, django, redis
from django.conf import settings
from django.db import connection, models
from aiolock import LockLostError

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
django.setup()
sync_redis = redis.Redis.from_url(os.environ["REDIS_URL"])

class Account(models.Model):
    balance = models.IntegerField()
    class Meta:
        app_label = "bank"

with connection.schema_editor() as editor:
    editor.create_model(Account)
Account.objects.create(id=1, balance=1000)

add_interest(1)
assert Account.objects.get().balance == 1010

try:
    with transaction.atomic():
        add_interest(1)
except RuntimeError:
    print("refused an outer transaction")

def lose_the_lock(**_):
    lock = RedisLock(sync_redis, "lock:account:1")
    with contextlib.suppress(LockLostError), lock as hold:  # a re-entry, which is lost with the task's hold
        lock.force_release()
        assert hold.wait_lost(30)

models.signals.post_save.connect(lose_the_lock)
try:
    add_interest(1)
except LockLostError:
    print("told of the loss")
print(Account.objects.get().balance)
sync_redis.close()
connection.close()
"""


def snippet(function):
    [block] = [block for block in SNIPPETS if f"def {function}(" in block.code]
    return block.in_place


def load(function, **names):
    """The function of that name on the page, with `names` in its module."""
    exec(compile(snippet(function), RECIPES, "exec"), names)
    return names[function]


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True)
    balance: Mapped[int] = mapped_column(default=0)
    fence: Mapped[int] = mapped_column(BigInteger, nullable=False, server_default="0")


async def test_a_deposit_commits_inside_the_lock_and_yields_to_a_later_fence(server, client, tmp_path):
    deposit = load("deposit", redis=client, Account=Account)
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/bank.db")
    new_session, held_at_commit = async_sessionmaker(engine), []
    try:
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        async with new_session.begin() as session:
            await session.execute(text("INSERT INTO account (id, balance) VALUES (1, 0)"))  # as another program would
            session.add(Account(id=2, fence=2**53))
        event.listen(
            engine.sync_engine, "commit", lambda _: held_at_commit.append(server.admin.exists("lock:account:1"))
        )
        await asyncio.gather(*(deposit(new_session, 1, 10) for _ in range(3)))
        with pytest.raises(LookupError):
            await deposit(new_session, 2, 10)
        async with new_session() as session:
            assert [(await session.get(Account, each)).balance for each in (1, 2)] == [30, 0]
        assert held_at_commit == [1] * 6
    finally:
        await engine.dispose()


async def test_a_payment_that_was_not_recorded_is_repeated_under_the_same_key(client):
    orders = types.SimpleNamespace(
        is_paid=AsyncMock(side_effect=[False, False, True]), mark_paid=AsyncMock(side_effect=[OSError, None])
    )
    provider = AsyncMock()
    pay = load("pay", redis=client, orders=orders, provider=provider)
    with pytest.raises(OSError):
        await pay(7, 100)
    await asyncio.gather(pay(7, 100), pay(7, 100))
    first, repeat = provider.charge.await_args_list
    assert first == repeat and first.kwargs["idempotency_key"]


@pytest.mark.full
def test_a_django_task_commits_inside_the_lock_or_not_at_all(server, tmp_path):
    output = run("program", snippet("add_interest") + IN_DJANGO, server, tmp_path)
    assert (
        output.splitlines()[-1] == "1010" and "refused an outer transaction" in output and "told of the loss" in output
    )


async def test_an_export_is_reserved_until_its_job_has_run_once(server, client):
    write_export = Mock()
    reserve_export = load("reserve_export", redis=client)
    run_export = load("run_export", sync_redis=server.admin, write_export=write_export)
    token = await reserve_export()
    with pytest.raises(LockTimeoutError):
        await reserve_export()
    await asyncio.to_thread(run_export, token)
    with pytest.raises(LockLostError):
        await asyncio.to_thread(run_export, token)
    assert write_export.call_count == 1 and not server.admin.exists("lock:export")


async def test_one_process_migrates_and_none_serves_before_that(client, rival):
    finish, versions_found, applied = threading.Event(), [], []

    def upgrade():
        versions_found.append(len(applied))
        if not applied and finish.wait(30):
            applied.append("0001")

    starts = [asyncio.create_task(load("migrate", redis=each)(upgrade)) for each in (client, rival)]
    try:
        await until_waiting(AsyncRedisLock(client, "lock:migrations"), 1)
        assert not any(start.done() for start in starts)
    finally:
        finish.set()
        await asyncio.gather(*starts)
    assert versions_found == [0, 1] and applied == ["0001"]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::DeprecationWarning:arq")
async def test_an_arq_job_waits_for_its_own_tenant_and_within_its_timeout(server, client, rival):
    arq = pytest.importorskip("arq")
    copy_records = AsyncMock()
    sync_tenant = load("sync_tenant", redis=client, copy_records=copy_records)
    pool = await arq.create_pool(arq.connections.RedisSettings(HOST, server.port))
    try:
        busy, free = [await pool.enqueue_job("sync_tenant", tenant) for tenant in (1, 2)]
        worker = arq.Worker(
            [sync_tenant], redis_pool=pool, burst=True, poll_delay=0.01, handle_signals=False, job_timeout=2
        )
        async with AsyncRedisLock(rival, "lock:tenant:1"):
            await worker.main()
        await free.result(30)
        with pytest.raises(TimeoutError):
            await busy.result(30)
        assert worker.jobs_failed == 1
        copy_records.assert_awaited_once_with(2)
    finally:
        await pool.aclose()


@pytest.mark.full
async def test_apscheduler_makes_up_for_a_failed_digest_and_then_sends_no_more(client, rival, monkeypatch):
    from apscheduler.events import EVENT_JOB_ERROR, EVENT_JOB_EXECUTED
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    monkeypatch.setattr("aiolock._jobs.periods._now", lambda: 10**15)  # so that the hour doesn't end
    mail_everyone, events = AsyncMock(side_effect=[OSError, None, None]), []
    for runs, redis in enumerate([client, rival, client], 1):
        scheduler = AsyncIOScheduler(timezone=UTC)
        scheduler.add_listener(events.append, EVENT_JOB_EXECUTED | EVENT_JOB_ERROR)
        load("schedule", redis=redis, mail_everyone=mail_everyone)(scheduler)
        [job] = scheduler.get_jobs()
        job.modify(next_run_time=datetime.now(UTC), misfire_grace_time=None)
        scheduler.start()
        await until(lambda runs=runs: len(events) == runs)
        scheduler.shutdown()
        await asyncio.sleep(0)  # it shuts down from a callback
    assert [bool(event.exception) for event in events] == [True, False, False]
    assert mail_everyone.await_count == 2


WITH_DJANGO_REDIS = """
import os, django_redis
from django.conf import settings
from aiolock.blocking import RedisLock

backend = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": os.environ["REDIS_URL"], "KEY_PREFIX": "shop"}
settings.configure(CACHES={"default": backend})
sync_redis = django_redis.get_redis_connection()
with RedisLock(sync_redis, "lock:report"):
    print(sync_redis.type("lock:report"))
sync_redis.connection_pool.disconnect()
"""


@pytest.mark.full
def test_the_connection_of_django_redis_takes_a_lock_without_the_prefix(server, tmp_path):
    assert run("program", WITH_DJANGO_REDIS, server, tmp_path) == "b'hash'\n"


async def test_a_service_leads_until_shutdown_and_answers_each_error(server, monkeypatch):
    monkeypatch.setenv("REDIS_URL", server.url)
    names = {"relay": lambda hold: asyncio.Event().wait()}
    exec(compile(snippet("lifespan"), RECIPES, "exec"), names)
    app, locks = names["app"], names["locks"]

    @app.get("/{name}")
    @locks.locked("{name}", wait=0)
    async def use(name: str):
        await locks(name).force_release()

    async with names["lifespan"](app), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as web:
        await until(lambda: server.admin.exists("shop:lock:relay"))
        assert [(await web.get(f"http://shop/{name}")).status_code for name in ("relay", "other")] == [503, 409]
    assert not server.admin.exists("shop:lock:relay")
