"""Makes a lock's name from a call's arguments, the same in every process."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from string import Formatter
from uuid import UUID

if sys.version_info >= (3, 14):  # there, an annotation may name a class that doesn't exist yet
    from annotationlib import Format

    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature

Template = str | Callable[..., str]
Namer = Callable[[Sequence[object], Mapping[str, object]], str]

_MOST_DIGITS = 4096  # no name is longer, and 1E+999999999 would take a gigabyte


def namer(template: Template, function: Callable[..., object]) -> Namer:
    signature = _signature(function)

    def bind(arguments: Sequence[object], keywords: Mapping[str, object]) -> inspect.BoundArguments:
        call = signature.bind(*arguments, **keywords)
        call.apply_defaults()
        return call

    if isinstance(template, str):
        _check_fields(template, signature)
        return lambda arguments, keywords: _FORMATTER.vformat(template, (), bind(arguments, keywords).arguments)
    if not callable(template) or inspect.iscoroutinefunction(template):
        raise TypeError(f"template must be a str, or a plain function that returns the name, not {template!r}")
    try:
        takes = _signature(template)
    except ValueError:  # a builtin, such as "job:{}".format
        takes = signature

    def ask(arguments: Sequence[object], keywords: Mapping[str, object]) -> str:
        call = bind(arguments, keywords)
        try:
            takes.bind(*call.args, **call.kwargs)
        except TypeError:  # it wants only some of them, as `lambda tenant, **_:` does
            return template(*arguments, **keywords)
        return template(*call.args, **call.kwargs)

    return ask


def _check_fields(template: str, signature: inspect.Signature) -> None:
    if not template:
        raise ValueError("template must not be empty")
    try:
        fields = list(_fields(template))
    except ValueError as error:
        raise ValueError(f"template {template!r} is malformed: {error}") from None
    for field in fields:
        if re.split(r"[.\[]", field)[0] not in signature.parameters:
            raise TypeError(
                f"template {template!r} has the field {{{field}}}, which is none of the function's parameters"
                f" ({', '.join(signature.parameters)}); for a hash tag, write {{{{ and }}}}"
            )


def _fields(template: str) -> Iterator[str]:
    for _, field, spec, conversion in _FORMATTER.parse(template):
        if field is not None:
            _FORMATTER.convert_field("", conversion)  # refuses an unknown one
            yield field
            yield from _fields(spec or "")


class _StableFormatter(Formatter):
    """Conversions and format specs apply to the canonical value, so they can't bring a `repr` back in."""

    def get_field(self, field_name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> tuple[object, str]:
        value, parameter = super().get_field(field_name, args, kwargs)
        return _canonical(field_name, value), parameter

    def format_field(self, value: object, format_spec: str) -> str:
        return format(value, format_spec or ("f" if isinstance(value, Decimal) else ""))


_FORMATTER = _StableFormatter()


def _canonical(field: str, value: object) -> object:
    """An equal value of the plain type, since a subclass may have a text of its own."""
    match value:
        case Enum():
            return _canonical(field, value.value)
        case str():
            return str.__str__(value)
        case bool():  # "True", as in a name that an f-string makes
            return value
        case int():
            return int.__int__(value)
        case UUID():
            return UUID(int=value.int)
        case Decimal():
            return _normalised(field, Decimal(value))
        case datetime():
            plain = datetime.combine(value.date(), value.timetz())
            return plain if plain.utcoffset() is None else plain.astimezone(UTC)
        case date():
            return date(value.year, value.month, value.day)
    raise TypeError(
        f"{{{field}}} can't be part of a lock's name: a {type(value).__name__} is not text, an integer, a UUID, an enum"
        " of those, a decimal, a date or a datetime, so its text may differ between processes. Name an attribute,"
        f" as in {{{field}.id}}, or pass a function that returns the name"
    )


def _normalised(field: str, number: Decimal) -> Decimal:
    """Decimal.normalize() rounds by the thread's context, and turns 100 into 1E+2."""
    if not number.is_finite():
        return number
    if not number:
        return Decimal(0)
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise ValueError(f"{{{field}}} has too many digits for a lock's name")
    text = format(number, "f")
    return Decimal(text.rstrip("0") if "." in text else text)
