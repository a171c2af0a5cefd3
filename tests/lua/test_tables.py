"""Each script by itself. A row is what the server has, a call, the reply, and what the server has then.

Times are whole minutes, so that a slow machine changes none. `3m` is that long in ms. `@3` is the server's time three
minutes from now in ms, and `#3` the same in microseconds, as in a new fence. `-` is a nil in a reply.
"""

import re
from pathlib import Path

import pytest

import aiolock
from aiolock._store.keys import keys_of, redisson_channel
from aiolock._store.scripts import load

from ..support.servers import Server

FILES = {path.stem: path for path in Path(aiolock.__file__).parent.rglob("*.lua")}
KEYS = {"lock": "n"} | {word: f"n{{n}}:aiolock:{word}" for word in ("queue", "vanished", "dibs")}
HOLDER = "aiolock:holder"
SAME = object()


def mutex(owner="a:1", ttl="3m", count=1, about="7 @-1 [0]"):
    return {"lock": {owner: str(count), HOLDER: about}, "ttl": ttl}


def turn(owner):
    return {"lock": {"aiolock:turn": owner}, "ttl": "0m"}


def shared(kind, ttl="3m", **entries):
    fields = {f"{client}:1": entry for client, entry in entries.items()}
    return {"lock": {"aiolock:kind": kind, "mode": "- - 0 aiolock", **fields}, "ttl": ttl}


def with_token(ttl="3m", added="", before="[0"):
    return mutex(ttl=ttl, about=f'7 @-1 {before},{{"token":"ab","added":"{added}"}}]')


def queue(entry="b:1 mutex P", ticket="5"):
    return {"queue": {entry: ticket}}


def kept_for(ticket):
    return {"dibs": {"ticket": str(ticket)}}


FREE, HELD = {}, mutex()
STRING = {"lock": "secret", "ttl": "3m"}
DATA = {"lock": {"field": "value"}, "ttl": "3m"}
REDISSON = {"lock": {"0b9d4c1e-5a57-4f0b-9c53-2f6f1d8e7a10:1": "1"}, "ttl": "3m"}
READS, WRITES, PERMIT = "@3 read 1 7 @-1 [0]", "@3 write 1 7 @-1 [0]", "@3 semaphore:1 1 7 @-1 [0]"
READ, WRITTEN, FULL = shared("read-write", a=READS), shared("read-write", a=WRITES), shared("semaphore:1", a=PERMIT)
EXPIRED = shared("read-write", a="@-1 read 1 7 @-2 [0]", b=READS)
OFFERED = turn("b:1") | queue(ticket="-5")
LINGERS = {"vanished": {"a:1": "#3"}}
EVICTED = {"vanished": {"a:1": "0", "evicted": "-#0", "asked": "-#0"}}
TAKEN = mutex("b:1", "2m", about="#0 @0 [1]")

# fmt: off
MUTEX_ROWS = [
    (FREE, "acquire b:1 mutex 2m P 0 [1]", "granted #0 0", TAKEN),
    (FREE | {"fence": "#5"}, "acquire b:1 mutex 2m P 0 [1]", "granted #5 0", mutex("b:1", "2m", about="#5 @0 [1]")),
    (HELD, "acquire a:1 mutex 5m P 0 [1]", "granted 7 0", mutex(ttl="5m")),
    (HELD, "acquire b:1 mutex 2m P 0 [1]", "busy mutex 3m #0 0 - - sure 0 -1", HELD | queue(ticket="#0")),
    (HELD, "acquire b:1 mutex 2m T 0 [1]", "busy mutex 3m #0 0 a:1 7 @-1 [0] sure 0 -1", SAME),
    (HELD, "acquire b:1 mutex 2m P 5 [1]", "busy mutex 3m 5 1 - - sure 0 1", HELD | queue()),
    (HELD | queue(), "acquire b:1 mutex 2m L 5 [1]", "busy mutex 3m 5 0 - - sure 0 1", HELD | queue("b:1 mutex L")),
    (HELD | queue(), "acquire c:1 mutex 2m P 0 [1] 1", "busy mutex 3m #0 0 a:1 7 @-1 [0] sure 1 -1", SAME),
    (OFFERED, "acquire b:1 mutex 2m P 5 [1]", "granted #0 0", TAKEN),
    (queue(), "acquire c:1 mutex 2m T 0 [1]", "busy nothing 0m #0 0 - - sure 0 -1", OFFERED),
    (LINGERS, "acquire b:1 mutex 2m T 0 [1]", "busy nothing 0m #0 0 a:1 - asked 0 -1", SAME),
    (STRING, "acquire b:1 mutex 2m T 0 [1]", "busy string 3m #0 0 - - sure 0 -1", SAME),
    (REDISSON, "acquire b:1 mutex 2m P 0 [1]", "busy redisson 3m #0 0 - - sure 0 -1", REDISSON | queue(ticket="#0")),
    (READ, "acquire b:1 mutex 2m P 0 [1]", "conflict read-write", SAME),
    (DATA, "acquire b:1 mutex 2m P 0 [1]", "conflict a hash with fields that are no lock's", SAME),

    (HELD, "release a:1 mutex", "held", FREE),
    (HELD, "release b:1 mutex", "gone", SAME),
    (STRING, "release a:1 mutex", "gone", SAME),
    (HELD | queue(), "release a:1 mutex", "held", OFFERED),
    (HELD | queue(), "release b:1 mutex", "gone", HELD),
    (OFFERED, "release b:1 mutex", "gone", FREE),
    (HELD, "release a:1 mutex 3m", "held", mutex(ttl="2m", count=0)),
    (HELD, "release a:1 mutex 1", "held", FREE),
    (LINGERS, "release a:1 mutex", "gone", FREE),

    (mutex(ttl="1m"), "renew a:1 3m 1 3m", "held", HELD),
    (mutex(ttl="9m"), "renew a:1 3m 1 3m", "held", HELD),  # the clock has stepped back
    (HELD, "renew a:1 0 2 3m", "held", mutex(count=2)),
    (HELD, "renew a:1 9m 1 3m", "held", mutex(ttl="9m", about='7 @-1 [0,{"longest":9m}]')),
    (mutex(ttl="8m", about='7 @-1 [0,{"longest":9m}]'), "renew a:1 3m 1 3m", "held", SAME),
    (HELD, "renew b:1 5m 1 5m", "gone", SAME),
    (mutex(count=0), "renew a:1 5m 1 5m", "gone", SAME),
    (FREE, "renew a:1 5m 1 5m", "gone", SAME),

    (HELD, "force_release a:1 mutex", "held", turn("a:1") | EVICTED),
    (LINGERS, "force_release a:1 mutex", "held", EVICTED),
    (HELD, "force_release b:1 mutex", "gone", SAME),

    (FREE, "linger a:1 3m 7", "recorded 3m", LINGERS),
    ({"vanished": {"a:1": "0", "evicted": "-#1"}}, "linger a:1 3m 7", "evicted 1m", SAME),
    ({"vanished": {"a:1": "1"}}, "linger a:1 3m 7", "released 0", SAME),
    ({"vanished": {"dismissed": "-7"}}, "linger a:1 3m 7", "evicted 0", SAME),

    (LINGERS, "dismiss", "held", {"vanished": {"dismissed": "-#0"}}),
    (HELD, "dismiss", "gone", SAME),

    (FREE, "inspect", "nothing -2 0 @0 () -1 () 0", SAME),
    (STRING, "inspect", "string 3m 0 @0 () -1 () 0", SAME),
    (HELD | queue(ticket="#1"), "inspect", "mutex 3m 1 @0 (a:1 1 aiolock:holder 7 @-1 [0]) 0 () 0", SAME),
    (LINGERS, "inspect", "nothing -2 0 @0 () -1 (a:1 #3) 0", SAME),

    (HELD, "detach a:1 mutex 5m", "held @5", mutex(ttl="5m", about='7 @-1 [0,{"longest":5m}]')),
    (HELD, "detach b:1 mutex 5m", "gone", SAME),
    (HELD | queue(), "adopt c:1 mutex a:1 2m [1] 0", "granted #0", mutex("c:1", "2m", about="#0 @-1 [1]") | queue()),
    (HELD, "adopt b:1 mutex a:1 2m [1] 6m", "granted #0", mutex("b:1", "5m", about="#0 @-1 [1]")),
    (HELD, "adopt a:1 mutex b:1 2m [1] 0", "granted 7", SAME),
    (HELD, "adopt b:1 mutex c:1 2m [1] 0", "gone", SAME),
    (mutex("b:1", "2m", about="8 @-1 [0]"), "put_back b:1 mutex a:1 @3 7", "held", HELD),
    (HELD, "put_back b:1 mutex c:1 @3 7", "gone", SAME),

    (HELD | queue(), "give_back a:1 mutex 7", "held", OFFERED),
    (HELD, "give_back a:1 mutex 6", "gone", SAME),

    (HELD, "release_elsewhere a:1 mutex", "held", {"vanished": {"a:1": "1"}}),
    (HELD, "release_elsewhere b:1 mutex", "gone", SAME),
    (with_token(), "token ab find", "owner a:1 0", SAME),
    (with_token(before='[0,"listens"'), "token ab find", "owner a:1 1", SAME),
    (with_token(), "token cd find", "gone", SAME),
    (STRING, "token ab find 0 0 secret", "done", FREE),
    (STRING, "token ab find 0 0 other", "gone", SAME),
    (with_token(), "token ab raise 5m", "done", with_token("5m")),
    (with_token(), "token ab raise 1m", "done", SAME),
    (with_token(), "token ab add 2m ef", "done", with_token("5m", "ef ")),
    (with_token(added="ef "), "token ab add 2m ef", "done", SAME),

    (STRING, "probe", "string secret", SAME),
    (HELD, "probe", "neither", SAME),

    (FREE, "vote b:1 2m [1] 0 new", "granted #0 0", TAKEN),
    (HELD, "vote a:1 2m [1] 0 new", "granted 7 0", SAME),
    (HELD, "vote b:1 2m [1] 0 new", "busy mutex 3m #0 0 a:1 7 @-1 [0] sure 0 -1", SAME),
    (HELD | kept_for(6), "vote b:1 2m [1] 5 starving", "busy mutex 3m #0 0 a:1 7 @-1 [0] sure 0 1", HELD | kept_for(5)),
    (kept_for(5), "vote b:1 2m [1] 0 new", "busy nothing 0m #0 0 - - sure 0 -1", SAME),
    (kept_for(5), "vote b:1 2m [1] 6 starving", "busy nothing 0m #0 0 - - sure 0 -1", SAME),
    (kept_for(5) | {"fence": "7"}, "vote b:1 2m [1] 5 starving", "granted #0 0", TAKEN | kept_for(5)),
    (kept_for(5), "vote b:1 2m [1] 0 holder", "granted #0 0", TAKEN | kept_for(5)),
    (queue(), "vote c:1 2m [1] 0 new", "busy mutex 0m #0 0 - - sure 0 -1", OFFERED),
    (READ, "vote b:1 2m [1] 0 new", "conflict read-write", SAME),
    (HELD, "undo_vote a:1 mutex", "held", FREE),
    (HELD, "undo_vote b:1 mutex", "gone", SAME),
    (HELD, "write_fence a:1 9", "held", mutex(about="9 @-1 [0]")),
    (HELD, "write_fence b:1 9", "gone", SAME),
    (kept_for(5), "drop_priority 5", "held", FREE),
    (kept_for(5), "drop_priority 6", "gone", SAME),
]

SHARED_ROWS = [
    (FREE, "acquire b:1 write 2m P 0 [1]", "granted #0 0", shared("read-write", "2m", b="@2 write 1 #0 @0 [1]")),
    (READ, "acquire b:1 read 5m P 0 [1]", "granted #0 0", shared("read-write", "5m", a=READS, b="@5 read 1 #0 @0 [1]")),
    (READ, "acquire b:1 write 2m P 0 [1]", "busy read-write 3m #0 0 - - sure 0 -1", READ | queue("b:1 write P", "#0")),
    (READ | queue("b:1 write P"), "acquire c:1 read 2m T 0 [1]",
     "busy read-write 3m #0 0 a:1 7 @-1 [0] sure 0 -1", SAME),
    (WRITTEN, "acquire b:1 read 2m T 0 [1]", "busy read-write 3m #0 0 a:1 7 @-1 [0] sure 0 -1", SAME),
    (FULL, "acquire b:1 semaphore:1 2m T 0 [1]", "busy semaphore:1 3m #0 0 a:1 7 @-1 [0] sure 0 -1", SAME),
    (FULL, "acquire b:1 semaphore:2 2m T 0 [1]", "conflict semaphore:1", SAME),
    (FULL, "acquire b:1 semaphore:2 2m T 0 [1] 9 1", "granted #0 0",
     shared("semaphore:1", a=PERMIT, b="@2 semaphore:2 1 #0 @0 [1]")),
    (HELD, "acquire b:1 read 2m P 0 [1]", "conflict mutex", SAME),

    (READ, "release a:1 read", "held", FREE),
    (shared("read-write", "5m", a=READS, b="@5 read 1 8 @-1 [0]"), "release b:1 read", "held", READ),
    (EXPIRED, "release a:1 read", "gone", shared("read-write", b=READS)),
    (READ | queue("b:1 write P"), "release a:1 read", "held",
     shared("read-write", "0m", b="@0 write 0 ") | queue("b:1 write P", "-5")),

    (READ, "renew a:1 5m 2 5m", "held", shared("read-write", "5m", a="@5 read 2 7 @-1 [0]")),
    (EXPIRED, "renew a:1 5m 1 5m", "gone", SAME),
    (READ, "force_release a:1 read", "held", shared("read-write", "0m", a="@0 read 0 ") | EVICTED),

    (WRITTEN, "downgrade a:1 write", "held", READ),
    (WRITTEN | queue("b:1 read P"), "downgrade a:1 write", "held",
     shared("read-write", a=READS, b="@0 read 0 ") | queue("b:1 read P", "-5")),
    (WRITTEN, "downgrade b:1 write", "gone", SAME),

    (READ, "detach a:1 read 5m", "held @5", shared("read-write", "5m", a='@5 read 1 7 @-1 [0,{"longest":5m}]')),
    (READ, "adopt b:1 read a:1 2m [1] 0", "granted #0", shared("read-write", "2m", b="@2 read 1 #0 @-1 [1]")),
    (shared("read-write", "2m", b="@2 read 1 8 @-1 [0]"), "put_back b:1 read a:1 @3 7", "held", READ),

    (EXPIRED, "probe a:1 b:1", "holder 2", SAME),
    (EXPIRED, "probe a:1 c:1", "neither", SAME),
]
# fmt: on
ROWS = [(False, *row) for row in MUTEX_ROWS] + [(True, *row) for row in SHARED_ROWS]


class Table:
    """An empty server, which is written and read in the rows' notation."""

    def __init__(self, admin):
        self.admin = admin
        admin.flushall()
        self.now = admin.time()[0] * 1000

    def run(self, before, call, is_shared=False, prelude=b""):
        """Returns the reply and the new state. It is one transaction, so nothing expires on the way."""
        steps = self.admin.pipeline()
        self._write(steps, before)
        script, *arguments = self._numbers(call).split()
        folder = FILES[script].parent.name
        source = load(script, None if folder == "lua" else f"aiolock._features.{folder}", is_shared, False, 0).source
        keys = keys_of(b"n", is_shared)
        keys = {"renew": keys.to_renew, "token": ["n"], "probe": ["n"]}.get(script, keys.all)
        keys = (*keys, KEYS["dibs"]) if folder == "redlock" else keys
        steps.eval(prelude + source, len(keys), *keys, *arguments)
        steps.pttl("n").get("n").hgetall("n").hgetall(KEYS["dibs"])
        steps.zrange(KEYS["queue"], 0, -1, withscores=True).zrange(KEYS["vanished"], 0, -1, withscores=True)
        *_, reply, ttl, string, fields, dibs, waiters, vanished = steps.execute(raise_on_error=False)
        lock = string if isinstance(string, str) else fields
        after = {
            "lock": lock,
            "ttl": ttl != -2 and ttl,
            "dibs": dibs,
            "queue": dict(waiters),
            "vanished": dict(vanished),
        }
        words = " ".join(map(self._words, reply)) if isinstance(reply, list) else reply
        return words, {part: self._words(value) for part, value in after.items() if value}

    def _write(self, steps, state):
        for part, value in state.items():
            if part == "ttl":
                steps.pexpire("n", int(self._numbers(value)) or 2000)
            elif part == "fence":
                steps.set("n{n}:aiolock:fence", self._numbers(value))
            elif isinstance(value, str):
                steps.set(KEYS[part], value)
            elif part in ("queue", "vanished"):
                steps.zadd(KEYS[part], {member: self._numbers(score) for member, score in value.items()})
            else:
                steps.hset(KEYS[part], mapping={field: self._numbers(text) for field, text in value.items()})
            if part in ("queue", "vanished", "dibs"):
                steps.pexpire(KEYS[part], 6000)

    def _numbers(self, text):
        text = re.sub(r"\b(\d+)m\b", lambda found: str(int(found[1]) * 60_000), text)
        text = re.sub(r"#(-?\d+)", r"@\1~", text)
        return re.sub(r"@(-?\d+)", lambda found: str(self.now + int(found[1]) * 60_000), text).replace("~", "000")

    def _words(self, value):
        if isinstance(value, dict):
            return {key: self._words(each) for key, each in value.items()}
        if isinstance(value, list):
            return f"({' '.join(map(self._words, value))})"
        if isinstance(value, float):
            value = int(value)
        return "-" if value is None else re.sub(r"\b\d{2,}\b", self._minutes, str(value))

    def _minutes(self, found):
        number, digits = int(found[0]), len(found[0])
        if digits < 13:
            return f"{round(number / 60_000)}m"
        sign, ms = ("@", number) if digits == 13 else ("#", number / 1000)
        return f"{sign}{round((ms - self.now) / 60_000)}"


@pytest.fixture(scope="module")
def admin():
    with Server() as server:
        yield server.admin


@pytest.mark.parametrize(("is_shared", "before", "call", "reply", "after"), ROWS, ids=[row[2] for row in ROWS])
def test_row(admin, is_shared, before, call, reply, after):
    assert Table(admin).run(before, call, is_shared) == (reply, before if after is SAME else after)


@pytest.mark.parametrize(
    ("before", "call", "wakes"),
    [
        (HELD, "release a:1 mutex", True),
        (HELD, "release a:1 mutex 3m", False),
        (HELD, "release b:1 mutex", False),
        (HELD, "give_back a:1 mutex 7", True),
        (HELD, "release_elsewhere a:1 mutex", True),
        (HELD, "force_release a:1 mutex", True),
        (HELD, "undo_vote a:1 mutex", False),
        (kept_for(5), "drop_priority 5", True),
        (HELD | kept_for(5), "drop_priority 5", False),
    ],
)
def test_who_wakes_the_waiters_of_a_redlock_and_of_redisson(admin, before, call, wakes):
    with admin.pubsub() as listener:
        listener.subscribe(channel := redisson_channel(b"n"))
        messages = listener.listen()
        next(messages)
        Table(admin).run(before, call)
        admin.publish(channel, "nothing came")
        assert next(messages)["data"] == ("0" if wakes else "nothing came")


@pytest.mark.parametrize(("age_ms", "how_sure"), [(100, "undecided"), (2000, "sure")])
def test_the_moment_after_a_force_release_is_told_by_its_age_alone(admin, age_ms, how_sure):
    """The clock of Redis 6 runs on during a script, so a TTL and the time that it reads need not agree."""
    admin.flushall()
    keys, acquire = keys_of(b"n").all, load("acquire", None, False, False, 0).source
    after_a_stall = b"""
        local time = redis.call('time')
        redis.call('zadd', KEYS[5], string.format('%.0f', ARGV[7] * 1000 - time[1] * 1e6 - time[2]), 'evicted')
        redis.call('hset', KEYS[1], 'aiolock:turn', 'a:1')
        redis.call('pexpire', KEYS[1], 740)
    """
    reply = admin.eval(after_a_stall + acquire, len(keys), *keys, "b:1", "mutex", 60_000, "T", 0, "[1]", age_ms)
    assert (reply[0], reply[7]) == ("busy", how_sure)


def test_every_script_has_rows():
    scripts = {name for name, path in FILES.items() if "-- gives:" not in path.read_text("utf-8")}
    assert {row[2].split()[0] for row in ROWS} == scripts
