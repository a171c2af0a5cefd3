"""Hand-overs, wait_released and warn_after, from threads."""

import redis

from aiolock.blocking import RedisReadWriteLock

from ..support.servers import HOST


def test_threads_hand_on_downgrade_wait_and_are_shown_when_overdue(server, warnings_logged):
    with redis.Redis(HOST, server.port) as sync:
        lock = RedisReadWriteLock(sync, "n", warn_after=0.05)
        with lock.write as first:
            token = first.detach()
        with lock.write.adopt(token) as second:
            second.downgrade()
            assert second.fence > first.fence and lock.read.owned() and not lock.read.wait_released(0.2)
        assert lock.read.wait_released() and lock.name == lock.read.name == "n"
    assert "in test_threads_hand_on" in warnings_logged()[-1]
