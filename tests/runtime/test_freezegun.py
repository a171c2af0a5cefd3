"""A user's test under freezegun: the date doesn't matter, holds are renewed, and waits end."""

import itertools

import pytest

from ..support.grid import sample
from ..support.servers import Server
from .programs import play

PROGRAM = """
import datetime, fakeredis
def real():
    return time.clock_gettime(time.CLOCK_MONOTONIC)

def pause(seconds):  # the test's own sleep must not need the loop's timers
    return asyncio.to_thread(time.sleep, seconds)

class Blocking:
    def __init__(self, target):
        self.target = target
    def __getattr__(self, name):
        return lambda **options: asyncio.to_thread(getattr(self.target, name), **options)

async def main():
    fake, warned = fakeredis.FakeServer(), []
    on_log(warned.append)
    def lock():
        if KIND == "blocking":
            client = fakeredis.FakeRedis(server=fake) if FAKE else redis.from_url(URL)
            return RedisLock(client, "job", lease=1, warn_after=600)
        client = fakeredis.FakeAsyncRedis(server=fake) if FAKE else redis.asyncio.from_url(URL)
        return AsyncRedisLock(client, "job", lease=1, warn_after=600)
    hold = lock().acquire() if KIND == "blocking" else await lock().acquire()
    other = Blocking(lock()) if KIND == "blocking" else lock()
    date = freeze() if WHEN == "in a hold" else frozen

    async def timed(call):
        began = real()
        return await call(wait=0.4), real() - began >= 0.4
    waits = asyncio.gather(timed(other.try_acquire), timed(other.wait_released))
    await pause(0.1)
    if not FAKE:  # whose keys expire by that date
        date.move_to("2031-01-01")
        await pause(0.1)
        date.move_to("1999-01-01")
    assert await waits == [(None, True), (False, True)]
    await pause(0.7)
    assert not hold.lost and await other.locked()
    if not FAKE:
        freezer.stop()
        await pause(1.1)
        assert not hold.lost
    hold.release() if KIND == "blocking" else await hold.release()
    assert not [each.getMessage() for each in warned if "INFO" not in each.msg]

if WHEN == "after the import":
    frozen = freeze()
asyncio.run(main())
"""
FREEZE = """
def freeze():
    global freezer
    import freezegun
    freezer = freezegun.freeze_time(None if FAKE else "2020-01-01", **OPTIONS)
    return freezer.start()

if WHEN == "before the import":
    frozen = freeze()
"""
CASES = list(
    itertools.product(
        ["asyncio", "blocking"],
        ["frozen", "tick", "real_asyncio"],
        ["before the import", "after the import", "in a hold"],
        ["server", "fakeredis"],
    )
)


@pytest.mark.parametrize(
    ("kind", "manner", "when", "where"), sample(CASES, ("asyncio", "frozen", "in a hold", "server"))
)
def test_holds_are_renewed_and_waits_take_their_time(server, kind, manner, when, where):
    options = {} if manner == "frozen" else {manner: True}
    play(server, PROGRAM, f"KIND, OPTIONS, WHEN, FAKE = {(kind, options, when, where == 'fakeredis')!r}{FREEZE}")


def test_a_test_can_still_end_its_own_sleep_by_moving_the_date(server):
    source = """
        import freezegun
        async def main(date):
            async with AsyncRedisLock(redis.asyncio.from_url(URL), "job"):
                sleep = asyncio.create_task(asyncio.sleep(3600))
                await asyncio.sleep(0.01)
                assert not sleep.done()
                date.tick(3600)
                await sleep
        with freezegun.freeze_time("2020-01-01") as date:
            asyncio.run(main(date))
    """
    play(server, source)


def test_a_split_vote_does_not_wait_for_a_silent_server(server):
    source = """
        async def main():
            lock = AsyncRedlock([redis.asyncio.from_url(URL), *map(redis.asyncio.from_url, OTHERS)], "job")
            await lock.locked()
            client.set("job", "theirs")
            os.kill(SILENT, signal.SIGSTOP)
            import freezegun  # after the loop's first use
            with freezegun.freeze_time("2020-01-01"):
                signal.alarm(10)
                assert await lock.try_acquire() is None
            os.kill(SILENT, signal.SIGCONT)
        asyncio.run(main())
    """
    with Server() as second, Server() as third:
        play(server, source, f"import signal\nOTHERS, SILENT = {[second.url, third.url], third.process.pid!r}")


@pytest.mark.full
def test_a_silent_server_is_given_up(server):
    source = """
        async def main():
            lock = AsyncRedisLock(redis.asyncio.from_url(URL), "job")
            await lock.locked()
            os.kill(SILENT, signal.SIGSTOP)
            import freezegun  # after the loop's first use
            with freezegun.freeze_time("2020-01-01"):
                signal.alarm(10)
                [error] = await asyncio.gather(lock.try_acquire(), return_exceptions=True)
            os.kill(SILENT, signal.SIGCONT)
            assert isinstance(error, LockUnavailableError)
        asyncio.run(main())
    """
    play(server, source, f"import signal\nSILENT = {server.process.pid}")
