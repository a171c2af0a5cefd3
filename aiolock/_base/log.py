"""The package's logger. On a sheltered thread it only notes what to log, and a courier does the rest."""

import logging
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import TracebackType

from .hooks import here

_Raised = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]


class _Log(logging.LoggerAdapter[logging.Logger]):
    """Even the level is checked elsewhere, since that can take a lock which the application holds."""

    def log(
        self,
        level: int,
        msg: object,
        *args: object,
        exc_info: BaseException | _Raised | bool | None = None,
        extra: Mapping[str, object] | None = None,
        **_: object,
    ) -> None:
        if shelter := here.shelter:
            if isinstance(exc_info, BaseException):
                exc_info = type(exc_info), exc_info, exc_info.__traceback__
            elif exc_info is True:
                exc_info = sys.exc_info()
            path, line, function = logging.Logger.findCaller(self.logger, stacklevel=2)[:3]
            facts = self.logger.name, level, path, line, msg, args, exc_info or None, function, extra
            shelter.logs.post(partial(self._log_late, time.time(), level, partial(self.logger.makeRecord, *facts)))
        else:
            self.logger.log(level, msg, *args, exc_info=exc_info, stacklevel=2, extra=extra)

    def _log_late(self, created: float, level: int, make_record: Callable[[], logging.LogRecord]) -> None:
        if self.logger.isEnabledFor(level):
            record = make_record()
            record.relativeCreated -= (record.created - created) * 1000
            record.created, record.msecs = created, created % 1 * 1000 // 1
            self.logger.handle(record)


def divert(record: logging.LogRecord) -> bool:
    """A filter for the loggers of the libraries that run on a sheltered thread."""
    if shelter := here.shelter:
        shelter.logs.post(lambda: logging.getLogger(record.name).handle(record))
    return shelter is None


log = _Log(logging.getLogger("aiolock"))
