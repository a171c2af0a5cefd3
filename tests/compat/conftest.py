import pytest

from .sides import Side


@pytest.fixture(params=["asyncio", "blocking"])
async def side(request, server):
    async with Side(server.port, blocking=request.param == "blocking") as side:
        yield side
