"""What a lock may decorate."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable

if sys.version_info >= (3, 14):  # there, an annotation may name a class that doesn't exist yet
    from annotationlib import Format

    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature

# As str.format reads a name, in which {{ is a brace. But "{item:42}" and "{item:hat}" are hash tags.
_SPEC = r"[^{}]*%[^{}]*|(?![1-9]\d*\})(?:[^{}]?[<>=^])?[-+ ]?z?#?\d*[,_]?(?:\.\d+)?[bcdeEfFgGnosxX]?"
_FIELD = re.compile(r"\{\{|\{(\w+)(?:[.\[!][^{}]*|:(?:" + _SPEC + r"))?\}")


def check_decorable(function: object, is_async: bool) -> None:
    """A generator's or a coroutine's body runs after the call has returned, and so would run outside the lock."""
    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    plain = inspect.isroutine(inner) and not isinstance(inner, (staticmethod, classmethod))
    yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
    if callable(inner) and not yields:  # as under @contextmanager
        inner = inspect.unwrap(inner, stop=inspect.iscoroutinefunction)
        yields = not is_async and (inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner))
    if not plain or yields or inspect.iscoroutinefunction(function if is_async else inner) != is_async:
        wanted = "an `async def`" if is_async else "a `def`"
        raise TypeError(f"this lock decorates {wanted} that does not yield, not {function!r}")


def refuse_templates(names: Iterable[str], function: Callable[..., object], jobs_class: str) -> None:
    """A name that looks like a template over the function's parameters would be locked as it is written."""
    for name in names:
        for field in filter(None, _FIELD.findall(name)):
            if field in _signature(function).parameters:
                raise TypeError(
                    f"lock {name!r} would not fill in the parameter {field!r}, so all calls would share one name:"
                    f" use @{jobs_class}(client).locked({name!r})"
                )
