"""The flash sales, on real web servers."""

import asyncio
import collections
import contextlib
import signal
import socket

import aiohttp
import pytest

from aiolock import AsyncRedisLock

from ..support.grid import sample
from ..support.processes import python
from ..support.servers import HOST, free_port
from ..support.waiting import until, until_waiting

LOCK, STOCK = "sale:42:lock", "sale:42:stock"
UVICORN = ["-m", "uvicorn", "examples.fastapi_flash_sale:app", "--log-level", "warning"]
SHOPS = {
    "fastapi-handler": (UVICORN, "buy"),
    "fastapi-dependency": (UVICORN, "checkout"),
    "aiohttp": (["-m", "examples.aiohttp_flash_sale"], "buy"),
}


class Shop:
    def __init__(self, http, port, action):
        self.http, self.port, self.action = http, port, action

    async def buy(self, buyer):
        async with self.http.post(f"/items/42/{self.action}", params={"buyer": buyer}) as response:
            await response.read()
            return response

    async def look(self):
        async with self.http.get("/items/42") as response:
            assert response.status == 200
            return await response.json()


def listening(process, port):
    assert process.poll() is None, process.communicate()
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@pytest.fixture(params=sample(SHOPS, "fastapi-handler"))
def open_shop(request, server):
    """`async with open_shop(stock, **environment) as shop:` runs one web server, and checks that it ends cleanly."""
    command, action = SHOPS[request.param]

    @contextlib.asynccontextmanager
    async def run(stock, **settings):
        server.admin.setnx(STOCK, stock)
        port = free_port()
        settings = {"REDIS_URL": server.url, "PORT": port, "UVICORN_PORT": port, "WAIT_SECONDS": 120} | settings
        with python(*command, **settings) as process:
            await until(lambda: listening(process, port))
            connector = aiohttp.TCPConnector(limit=0, force_close=True)
            async with aiohttp.ClientSession(f"http://{HOST}:{port}", connector=connector) as http:
                yield Shop(http, port, action)
            process.send_signal(signal.SIGINT)
            _, errors = await asyncio.to_thread(process.communicate)
            assert "Traceback" not in errors
            assert "Warning" not in errors

    return run


async def test_300_buyers_on_two_servers_buy_exactly_the_stock(open_shop, client):
    lock = AsyncRedisLock(client, LOCK)
    async with open_shop(100) as first, open_shop(100) as second, asyncio.TaskGroup() as crowd:
        async with lock:  # until all 300 are inside their handlers
            purchases = {str(n): crowd.create_task((first, second)[n % 2].buy(n)) for n in range(300)}
            await until_waiting(lock, 300)
        statuses = {buyer: (await purchase).status for buyer, purchase in purchases.items()}
        item = await first.look()
    assert collections.Counter(statuses.values()) == {200: 100, 410: 200}
    assert item["stock"] == 0
    assert sorted(item["buyers"]) == sorted(buyer for buyer, status in statuses.items() if status == 200)


@pytest.mark.full
async def test_300_visitors_do_not_drain_the_pool_of_the_app(open_shop, server):
    async with open_shop(5) as shop:
        server.admin.client_pause(1000)  # so that the commands pile up
        items = await asyncio.gather(*(shop.look() for _ in range(300)))
        assert server.admin.info("clients")["connected_clients"] < 100
    assert items == [{"stock": 5, "buyers": []}] * 300


async def test_busy_buys_nothing_and_invites_a_retry(open_shop, client):
    async with open_shop(5, WAIT_SECONDS=0.1) as shop:
        async with AsyncRedisLock(client, LOCK):
            busy = await shop.buy("1")
        assert (busy.status, busy.headers["Retry-After"]) == (503, "1")
        assert (await shop.buy("1")).status == 200
        assert await shop.look() == {"stock": 4, "buyers": ["1"]}


async def test_redis_being_down_invites_a_retry(open_shop, server):
    async with open_shop(5) as shop:
        server.kill()
        answer = await shop.buy("1")
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")


@pytest.mark.full
async def test_a_sale_committed_under_a_lost_lock_is_neither_a_200_nor_retryable(open_shop, client, server):
    server.admin.execute_command("ACL", "SETUSER", "default", "-subscribe")
    async with open_shop(5, PAYMENT_SECONDS=2) as shop:
        purchase = asyncio.create_task(shop.buy("1"))
        await until(AsyncRedisLock(client, LOCK).force_release)  # with no message and no renewal, the release finds out
        lost = await purchase
        assert await shop.look() == {"stock": 4, "buyers": ["1"]}
    assert lost.status == 409
    assert "Retry-After" not in lost.headers


@pytest.mark.full
async def test_a_force_release_interrupts_the_payment(open_shop, client):
    async with open_shop(5, PAYMENT_SECONDS=8) as shop:  # shorter than the time to the first renewal
        purchase = asyncio.create_task(shop.buy("1"))
        await until(AsyncRedisLock(client, LOCK).force_release)
        assert (await purchase).status == 409
        assert await shop.look() == {"stock": 5, "buyers": []}


async def test_a_buyer_who_disconnects_while_waiting_buys_nothing(open_shop, client):
    lock = AsyncRedisLock(client, LOCK)
    async with open_shop(5) as shop:
        async with lock:
            reader, writer = await asyncio.open_connection(HOST, shop.port)
            with contextlib.closing(writer):
                writer.write(f"POST /items/42/{shop.action}?buyer=gone HTTP/1.1\r\nHost: shop\r\n\r\n".encode())
                await until_waiting(lock, 1)
                patient = asyncio.create_task(shop.buy("patient"))
                await until_waiting(lock, 2)
                writer.write_eof()
                assert await reader.read() == b""  # the server has seen the buyer go
        assert (await patient).status == 200
        assert await shop.look() == {"stock": 4, "buyers": ["patient"]}
