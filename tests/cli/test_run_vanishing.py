"""`aiolock run`, when its key vanishes."""

from aiolock import AsyncRedisLock

from ..support.waiting import until
from .tools import shell


async def test_nobody_enters_until_the_command_has_ended(start, server, client, tmp_path):
    script = f"trap 'sleep 1; touch {tmp_path}/left; exit' TERM; echo in; while :; do sleep 0.1; done"
    command = await start("run", "job", *shell(script))
    assert await command.line() == "in"
    await until(lambda: server.admin.pubsub_channels("*:held:*"))
    server.admin.flushall()
    async with AsyncRedisLock(client, "job", wait=20):
        assert (tmp_path / "left").exists()
    await command.result()
