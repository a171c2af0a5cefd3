"""A look into a simulated server from outside time."""

import hiredis
import redis


class Admin(redis.Redis):
    """A synchronous client whose commands run at once, even on a paused server. It has no pipeline or pub/sub."""

    def __init__(self, server):
        super().__init__(host="simulated.invalid", decode_responses=True, protocol=2)
        self._server = server

    def execute_command(self, name, *arguments, **options):
        if not self._server.running:
            raise redis.ConnectionError(f"{self._server.name} is down")
        reader = hiredis.Reader(encoding="utf-8", replyError=redis.ResponseError)
        session = self._server.engine.session(reader.feed)
        try:
            words = [bytes(self.get_encoder().encode(word)) for word in (*name.split(), *arguments)]
            self._server.execute(None, session, words)
        finally:
            session.end()
        if isinstance(reply := reader.gets(), Exception):
            raise reply
        options.pop("keys", None)  # for redis-py's cache, and unknown to its parsers
        parse = self.response_callbacks.get(name)
        return reply if parse is None else parse(reply, **options)

    def pipeline(self, *_, **__):
        raise NotImplementedError("it would open a real socket")

    pubsub = monitor = client = pipeline
