"""A simulated server that answers as a troubled one, or a proxy, would."""

import contextlib
from unittest import mock


@contextlib.contextmanager
def intercepting(server, reply_to):
    """`reply_to(link, words)` gives the bytes of a reply, or None to have the server run the command."""
    execute = server.execute

    def answer(link, session, words):
        if link is None or (reply := reply_to(link, words)) is None:
            execute(link, session, words)
        else:
            link.send_reply(reply)

    with mock.patch.object(server, "execute", answer):
        yield


@contextlib.contextmanager
def answering(server, error, only=None):
    """Refuse every script, or those on the links `only`. Yields the list of those that were refused."""
    refused = []

    def refuse(link, words):
        if not words[0].startswith(b"EVAL") or (only is not None and link not in only):
            return None
        refused.append(words)
        return f"-{error}\r\n".encode()

    with intercepting(server, refuse):
        yield refused
