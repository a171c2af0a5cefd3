"""A server that stalls between two commands of a script. The clock of Redis 6 runs on meanwhile.

No key expires during a script even there. But TIME and PTTL are new readings, and an expiry that has passed deletes
its key at once. A prelude makes any server behave so, and lets the stall take minutes, as the rows' notation needs.
"""

from itertools import count

import pytest

from ..support.servers import Server
from .test_tables import READ, READS, WRITTEN, Table, mutex, queue, shared, turn, with_token

STALLING = b"""
local real, commands, stall = redis, 0, 0
local function now() local time = real.call('time') return time[1] * 1000 + math.floor(time[2] / 1000) end
local function stalling(call)
  return function(command, key, number, ...)
    commands = commands + 1
    if commands == %d then stall = %d real.call('set', 'stalled', '') end
    if command == 'time' then
      local time = call('time')
      return {tostring(time[1] + stall / 1000), time[2]}
    elseif command == 'pttl' then
      local left = call('pttl', key)
      return left < 0 and left or math.max(0, left - stall)
    elseif command == 'pexpire' and tonumber(number) then
      -- It reads the clock twice, and the second reading may be of the next millisecond.
      return call('pexpire', key, string.format('%%.0f', tonumber(number) > 1 and number + stall or 0))
    elseif command == 'pexpireat' and tonumber(number) <= now() + stall then
      return call('del', key)
    end
    return call(command, unpack({key, number, ...}))
  end
end
local redis = {call = stalling(real.call), pcall = stalling(real.pcall)}
"""


@pytest.fixture(scope="module")
def admin():
    with Server() as server:
        yield server.admin


def outcomes(admin, seconds, before, call, is_shared=True):
    """The reply and the new state, for a stall before each command in turn."""
    for position in count(1):
        outcome = Table(admin).run(before, call, is_shared, STALLING % (position, seconds * 1000))
        if not admin.exists("stalled"):
            assert position > 2
            return
        yield outcome


def crowd():
    """So many readers that the next script gives them an index."""
    state = shared("read-write")
    state["lock"] |= {f"0b9d4c1e-5a57-8f0b-9c53-2f6f1d8e7a10:{serial}": READS for serial in range(26)}
    return state


LONG_READ = shared("read-write", "9m", a=READS, b="@9 read 1 8 @-1 [0]")


@pytest.mark.parametrize(
    ("before", "call", "seconds"),
    [
        (LONG_READ, "renew a:1 3m 1 3m", 120),
        (LONG_READ, "renew a:1 0 2 3m", 120),
        (READ | queue("c:1 read P"), "release d:1 read", 179),  # which leaves the key less than the turn needs
    ],
)
def test_a_shared_key_outlasts_its_holders(admin, before, call, seconds):
    for _, after in outcomes(admin, seconds, before, call):
        assert int(after["ttl"][:-1]) >= int(before["ttl"][:-1])


@pytest.mark.parametrize(
    ("before", "call"),
    [
        (READ, "renew a:1 0 2 3m"),
        (READ, "renew a:1 3m 1 3m"),
        (WRITTEN, "downgrade a:1 write"),
        (crowd(), "acquire b:1 write 2m P 0 [1]"),
    ],
)
def test_holds_that_end_during_a_script_neither_break_it_nor_leave_a_key_for_ever(admin, before, call):
    for reply, _ in outcomes(admin, 240, before, call):
        assert isinstance(reply, str) and admin.pttl("n") != -1, reply


@pytest.mark.parametrize(
    ("before", "call"), [(with_token(), "token ab add 1 ef"), (mutex(about="7 @9 [0]"), "release a:1 mutex 1")]
)
def test_a_mutex_that_has_a_millisecond_left_is_not_kept_for_ever(admin, before, call):
    for reply, _ in outcomes(admin, 240, before, call, is_shared=False):
        assert reply in ("done", "held") and admin.pttl("n") != -1


def test_a_token_has_no_earlier_expiry_than_its_hold(admin):
    for reply, _ in outcomes(admin, 120, mutex(ttl="9m"), "detach a:1 mutex 1m", is_shared=False):
        assert int(reply.removeprefix("held @")) >= 9


def test_a_try_waits_out_a_force_release_whose_moment_ends_during_the_script(admin):
    evicted = b"""
        local time = redis.call('time')
        redis.call('zadd', KEYS[5], string.format('%.0f', -time[1] * 1e6 - time[2]), 'evicted')
        redis.call('pexpire', KEYS[1], 750)
    """
    for position in range(1, 30):
        prelude = evicted + STALLING % (position, 60_000)
        reply, _ = Table(admin).run(turn("a:1"), "acquire b:1 mutex 2m T 0 [1]", prelude=prelude)
        assert " undecided " in reply
