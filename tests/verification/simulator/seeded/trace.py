"""The history of one seed, as text."""

import contextlib
import logging
import re

_UUID = re.compile(r"\b([0-9a-f]{4})[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Trace(logging.Handler):
    """One line for each event, and for each message that aiolock logs."""

    def __init__(self, world):
        super().__init__()
        self.closed = False
        self._world = world
        self._lines = []

    def note(self, who, text):
        if not self.closed:
            self._lines.append(f"{self._world.now:11.6f}  {who:<9} {text}")

    def text(self):
        return shorten_ids("\n".join(self._lines))

    def emit(self, record):
        self.note(self._world.current.name if self._world.current else "", f"logs: {record.getMessage()}")

    @contextlib.contextmanager
    def capturing_logs(self):
        logger = logging.getLogger("aiolock")
        level, propagate = logger.level, logger.propagate
        logger.setLevel(logging.INFO)
        logger.propagate = False
        logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(level)
            logger.propagate = propagate


def shorten_ids(text):
    return _UUID.sub(r"\1", text)


def command_in_words(words):
    """Without a script's source, or a holder's description, which has this machine's name and our pid."""
    name = words[0].upper()
    if name in (b"EVAL", b"EVALSHA"):
        words = [name, words[3], *words[3 + int(words[2]) :]]
    return b" ".join(word for word in words if not word.startswith(b'["')).decode()
