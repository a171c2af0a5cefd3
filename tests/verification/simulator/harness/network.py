"""The way from clients to a server, and what can go wrong on it."""

from math import inf

import redis.asyncio


class Proxy:
    """A port that leads to `server`, and misbehaves on demand as tests.support.proxy does."""

    host = "simulated.invalid"

    def __init__(self, server):
        self.server = server
        self.world = server.world
        self.port = 7000 + len(self.world.ports)
        self.url = f"redis://{self.host}:{self.port}"
        self.latency = 0.0001  # each way
        self.jitter = 0.0  # the most that chance adds to it
        self.request_delay = 0.0
        self.reply_delay = 0.0
        self.fragmenting = False  # replies arrive in two pieces
        self.silent = False  # drops everything; a connection that lost data stays dead
        self.refusing = False  # closes new connections
        self.swallow = None  # requests that contain these bytes vanish
        self.lose_reply_to = None  # the next request with these bytes runs, then its connection is cut
        self.replies_lost = 0
        self.recording = None  # a list that gets each chunk of requests
        self.opened = []  # every connection that it has had
        self.world.ports[self.port] = self

    @property
    def links(self):
        """The connections that their clients have open. It compares as a set does, but has an order."""
        return {link: None for link in self.server.links if link.proxy is self and not link.closed}.keys()

    def client(self, **settings):
        """A real redis-py client. If a process makes it, it is closed when that process ends."""
        client = redis.asyncio.Redis(host=self.host, port=self.port, **settings)
        if self.world.current is not None:
            self.world.current.clients.append(client)
        return client

    def cut(self):
        """Reset every open connection."""
        for link in list(self.server.links):
            if link.proxy is self:
                link.abort()

    def freeze(self, only_subscribers=False):
        """Make the open connections die silently, as a NAT does. New ones work."""
        for link in self.links:
            link.dead |= link.subscribed or not only_subscribers

    def connect(self, transport):
        if not self.server.running:
            raise ConnectionRefusedError(111, "Connection refused")
        link = Link(self, transport)
        self.opened.append(link)
        self.server.accept(link)
        if self.refusing:
            link.abort()
        return link


class Link:
    """One connection. Each direction keeps its order, and what was sent before a close still arrives."""

    def __init__(self, proxy, transport):
        self.proxy = proxy
        self.process = transport.process
        self.dead = False  # nothing passes, not even a close
        self.closed = False  # by the client
        self.closed_at = inf
        self.subscribed = False
        self._transport = transport
        self._doomed = False
        self._aborted = False
        self._last_request = self._last_reply = 0.0  # when each arrives

    def send_request(self, data):
        proxy = self.proxy
        self.dead |= proxy.silent
        if self.dead or self.closed or (proxy.swallow and proxy.swallow in data):
            return
        if proxy.recording is not None:
            proxy.recording.append(data)
        self.subscribed |= b"subscribe\r\n" in data.lower()
        if proxy.lose_reply_to and proxy.lose_reply_to in data:
            proxy.lose_reply_to, self._doomed = None, True
        self._to_server(proxy.server.receive, self, data)

    def send_reply(self, data):
        self.dead |= self.proxy.silent
        if self.dead or self._aborted:
            return
        if self._doomed:
            self.proxy.replies_lost += 1
            self.abort()
            return
        # One draw and two pieces, whatever the length: that depends on the real host's name and our pid.
        middle = 1 + int(self.proxy.world.random.random() * (len(data) - 1)) if self.proxy.fragmenting else 0
        for piece in filter(None, (data[:middle], data[middle:])):
            self._last_reply = self._carry(self._last_reply, self.proxy.reply_delay, self._transport.receive, piece)

    def close(self):
        if not self.closed and not self.dead and not self.proxy.silent:
            self._to_server(self.proxy.server.hang_up, self)
        self.closed, self.closed_at = True, min(self.closed_at, self.proxy.world.now)

    def abort(self):
        """Reset both ends now. What is on its way is lost."""
        self._aborted = True
        self.proxy.server.hang_up(self)
        self._transport.receive_reset()

    def _to_server(self, action, *arguments):
        self._last_request = self._carry(self._last_request, self.proxy.request_delay, action, *arguments)

    def _carry(self, not_before, delay, action, *arguments):
        world = self.proxy.world
        when = max(not_before, world.now + self.proxy.latency + delay + world.random.uniform(0, self.proxy.jitter))
        world.at(when, self._arrive, action, arguments)
        return when

    def _arrive(self, action, arguments):
        if not self._aborted:
            action(*arguments)
