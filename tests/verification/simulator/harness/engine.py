"""fakeredis, made to keep virtual time and to speak RESP. All use of its private names is here."""

import pickle
from collections import defaultdict
from functools import cache
from hashlib import sha1
from math import floor, inf

from fakeredis import FakeServer
from fakeredis._helpers import NoResponse, SimpleError, SimpleString
from fakeredis._socket._fakesocket import FakeSocket
from fakeredis.commands_mixins.scripting_mixin import _convert_redis_arg
from lupa.lua51 import LuaError, LuaRuntime

# One interpreter for all servers: compiling a script anew for each call, as fakeredis does, takes most of its time.
_lua = LuaRuntime(encoding=None, unpack_returned_tuples=True)
_compile = cache(_lua.compile)
_run = _lua.execute("""
    setmetatable(_G, {__newindex = function(_, name) error('script sets the global ' .. name) end})
    return function(script, call, pcall, keys, arguments)
      rawset(_G, 'redis', {call = call, pcall = pcall})
      rawset(_G, 'KEYS', keys)
      rawset(_G, 'ARGV', arguments)
      return (script())
    end
""")


class Engine:
    """The data of one run of a server."""

    def __init__(self, clock, run_id, snapshot, age, replicas):
        self.clock = clock
        self.offset = 1  # of replication; it counts commands that wrote
        self.written = False  # by the command that is running
        self._started = clock.read() - age
        self._replicas = replicas
        self.fake = FakeServer(version=(7,))
        self.fake.run_id = run_id
        self.fake.subscribers = defaultdict(_Subscribers)
        self._db = self.fake.dbs[0]
        for key, item in pickle.loads(snapshot) if snapshot else ():
            self._db[key] = item
        self._notify_watch, self._db.notify_watch = self._db.notify_watch, self._note_write

    def session(self, send):
        return Session(self, send)

    def snapshot(self):
        return pickle.dumps(list(self._db._dict.items()))

    def microseconds(self):
        return floor(self.clock.read() * 1e6)

    def peek(self, key):
        """A key's bytes, list or dict, and the last millisecond of its life, which may have passed."""
        item = self._db._dict.get(key)
        if item is None:
            return None, -inf
        value = item.value if isinstance(item.value, (bytes, list)) else dict(item.value.items())
        return value, inf if item.expireat is None else round(item.expireat * 1000)

    def listeners(self, channel):
        return len(self.fake.subscribers.get(channel, ()))

    def info(self, section):
        """The fields of a section of INFO that fakeredis would take from real time, or lacks."""
        if section == b"server":
            uptime = floor(self.clock.read()) - floor(self._started)  # Redis subtracts whole seconds
            return {"run_id": self.fake.run_id, "server_time_usec": self.microseconds(), "uptime_in_seconds": uptime}
        if section == b"replication":
            lines = {f"slave{number}": replica.describe() for number, replica in enumerate(self._replicas)}
            return {"role": "master", "connected_slaves": len(lines), **lines, "master_repl_offset": self.offset}
        return {}

    def _note_write(self, key):
        self.written = True
        self._notify_watch(key)


class Session(FakeSocket):
    """The server's side of one connection. Replies and messages go to `send`, as bytes."""

    def __init__(self, engine, send):
        super().__init__(engine.fake, 0, client_class=None, client_info={"user": "default"})
        self._engine = engine
        self._send = send
        self._output = []
        self._executing = False
        self.offset = 0  # of its last write

    def execute(self, words):
        self._microseconds = self._engine.microseconds()
        # Redis aborts a transaction whose watched key has expired. fakeredis doesn't.
        self._keep_time()
        for key in list(self._db._watches):
            if key in self._db._dict and key not in self._db:
                with self._server.lock:
                    self._db.notify_watch(key)
        self._executing, self._engine.written = True, False
        self._process_command(words)
        if self._engine.written:
            self.offset = self._engine.offset = self._engine.offset + 1
        self._executing = False
        output, self._output = self._output, []
        for data in output:  # only now, since sending may end this session
            self._send(data)

    def end(self):
        """Stop counting as a subscriber at once, which fakeredis leaves to the garbage collector."""
        self.kill()
        for channel in [channel for channel, sessions in self._server.subscribers.items() if not sessions]:
            del self._server.subscribers[channel]

    def put_response(self, message):
        resp3 = self._client_info.protocol_version == 3
        if not isinstance(message, bytes):  # a reply is encoded already, so this is a push
            message = (b">" if resp3 else b"*") + _encode(message, resp3)[1:]
        (self._output.append if self._executing else self._send)(message)

    def time(self):
        return [b"%d" % part for part in divmod(self._microseconds, 1_000_000)]

    def eval(self, script, key_count, *words):
        self._server.script_cache[sha1(script).hexdigest().encode()] = script
        keys, arguments = _lua.table_from(words[:key_count]), _lua.table_from(words[key_count:])
        self._script_resp = 2
        try:
            result = _run(_compile(script), self._call, self._pcall, keys, arguments)
        except LuaError as error:
            raise SimpleError(f"ERR Error running script: {error}") from None
        finally:
            self._script_resp = None
        return self._convert_lua_result(result, nested=False)

    def _call(self, name, *arguments):
        function, signature = self._name_to_func(name.decode().lower())
        result = self._run_command(function, signature, [_convert_redis_arg(each) for each in arguments], True)
        return self._convert_redis_result(_lua, result)

    def _pcall(self, *words):
        try:
            return self._call(*words)
        except SimpleError as error:
            return _lua.table_from({b"err": error.value.encode()})

    def publish(self, channel, message):
        self._engine.written = True  # replicas get it too
        return super().publish(channel, message)

    def _info_fields(self, section):
        return super()._info_fields(section) | self._engine.info(section)

    def _keep_time(self):
        self._db.time = self._microseconds // 1000 / 1000  # Redis expires keys by whole milliseconds

    def _run_command(self, *arguments):
        self._keep_time()
        return super()._run_command(*arguments)

    def _expireat(self, key, timestamp, *arguments, **options):
        return super()._expireat(key, round(timestamp * 1000) / 1000, *arguments, **options)

    def _keyspace_notifications(self, *_):
        pass  # off, as in Redis by default

    def _blocking(self, *_, **__):
        raise SimpleError("ERR a blocking command would wait in real time")

    def _decode_result(self, result):
        return result if isinstance(result, NoResponse) else _encode(result, self._client_info.protocol_version == 3)


class _Subscribers(dict):
    """A set that keeps its order."""

    def add(self, session):
        self[session] = None

    def discard(self, session):
        self.pop(session, None)

    remove = discard

    def __iter__(self):
        return iter(list(self.keys()))  # a message may end the session that it is sent to


def _encode(value, resp3):
    match value:
        case bytes():
            return b"$%d\r\n%s\r\n" % (len(value), value)
        case int():
            return b":%d\r\n" % value
        case None:
            return b"_\r\n" if resp3 else b"$-1\r\n"
        case list() | tuple():
            return b"*%d\r\n" % len(value) + b"".join(_encode(each, resp3) for each in value)
        case dict():
            return b"%%%d\r\n" % len(value) + b"".join(_encode(each, resp3) for pair in value.items() for each in pair)
        case float():
            return b",%r\r\n" % value
        case str():
            return _encode(value.encode(), resp3)
        case SimpleString():
            return b"+%s\r\n" % value.value
        case SimpleError():
            return b"-%s\r\n" % " ".join(value.value.splitlines()).encode()
    raise TypeError(f"RESP has no form for {value!r}")
