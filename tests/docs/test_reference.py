"""docs/api.md and the docstrings cover every export, public member and keyword.

docs/troubleshooting.md covers every error, reason for a loss and log message, but for those that explain themselves.
"""

import ast
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import pytest
import redis
import redis.asyncio

import aiolock
from aiolock import blocking, compat
from aiolock._core.lease import Loss

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text()
TROUBLESHOOTING = (ROOT / "docs/troubleshooting.md").read_text()
EXPORTS = [(module, name) for module in (aiolock, blocking, compat) for name in module.__all__]
PROTOCOLS = {"__call__": "@lock"}
# These name their cause and what follows, so they need no row. One that is reworded must be judged again.
SELF_EXPLANATORY = {
    "renewal failed and will be retried: %s",
    "still can't stand for leader, and will keep trying: %s",
    "the leader of %r failed as it was cancelled",  # the function's traceback follows
}

every_export = pytest.mark.parametrize(
    ("module", "name"), EXPORTS, ids=[f"{module.__name__}.{name}" for module, name in EXPORTS]
)


def is_ours(thing):
    return thing.__module__.partition(".")[0] == "aiolock"


def twin_of(module, name):
    """The name of the asyncio export whose description a blocking one shares."""
    return f"Async{name}" if module is blocking and name not in aiolock.__all__ else name


def attributes_of(kind):
    """Those that only an instance has. Making a lock does no I/O."""
    if kind in (aiolock.AsyncRedisReadWriteLock, compat.AsyncLock):
        return vars(kind(redis.asyncio.Redis(), "name"))
    if kind in (blocking.RedisReadWriteLock, compat.Lock):
        return vars(kind(redis.Redis(), "name"))
    return ["results"] if kind is aiolock.Transaction else []


def members_of(export):
    """Each public member that aiolock defines: the function or property, or None for plain data."""
    if not inspect.isclass(export):
        return {}
    found = dict.fromkeys(attributes_of(export))
    for base in filter(is_ours, reversed(export.__mro__)):
        found |= {name: value if hasattr(value, "__get__") else None for name, value in vars(base).items()}
    if dataclasses.is_dataclass(export):
        found |= dict.fromkeys(field.name for field in dataclasses.fields(export))
    return {name: value for name, value in found.items() if not name.startswith("_") or name in PROTOCOLS}


def keywords_of(function, spelt_out=True):
    """Each named parameter and its default, with `**options` if `spelt_out`."""
    found = {}
    for parameter in inspect.signature(function).parameters.values():
        if spelt_out and typing.get_origin(parameter.annotation) is typing.Unpack:
            [options] = typing.get_args(parameter.annotation)
            defaults = keywords_of(aiolock.AsyncRedisLock) | {"permits": None, "resizable": False}
            found |= {option: defaults[option] for option in options.__annotations__}
        elif parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and parameter.name != "self":
            found[parameter.name] = parameter.default
    return found


def arguments_of(name, export):
    """The keywords of a function, or of a class that users construct."""
    constructed = name.endswith(("Lock", "Locks", "Semaphore", "Redlock")) and "Base" not in name
    return keywords_of(export) if constructed or inspect.isfunction(export) else {}


def methods_of(export):
    return {name: value for name, value in members_of(export).items() if inspect.isfunction(value) and name[0] != "_"}


def spelling(keyword, default):
    """A pattern for a keyword, with its default if that is a plain value."""
    plain = default is None or isinstance(default, (int, float, str))
    return rf"\b{keyword}=" + re.escape(repr(default).replace("'", '"')) if plain else rf"\b{keyword}\b"


def code_under(page, *words):
    """The code spans of the sections whose heading has one of `words`. Examples don't count."""
    prose = re.sub(r"^```.*?^```", "", page, flags=re.MULTILINE | re.DOTALL)
    sections = [section.partition("\n") for section in re.split(r"^#+ ", prose, flags=re.MULTILINE)]
    wanted = re.compile(rf"\b({'|'.join(map(re.escape, words))})s?\b")
    return [span for heading, _, text in sections if wanted.search(heading) for span in re.findall("`([^`]+)`", text)]


def missing_from_page(page, module, name):
    export, twin = getattr(module, name), twin_of(module, name)
    headings = [twin] if module is aiolock else [module.__name__] if module is compat else [module.__name__, twin]
    own = code_under(page, *headings, *["Error"] * name.endswith("Error"))
    shared = isinstance(export, type) and module is not compat and re.search("(Locks?|Semaphore|Redlock)$", name)
    spans = own + (code_under(page, "AsyncBaseLock", "Option") if shared else [])
    spans += code_under(page, "AsyncRedisSemaphore") if name.endswith("Locks") else []

    def said(pattern, among=spans):
        return any(re.search(pattern, span) for span in among)

    missing = [] if said(rf"^{name}\b", own) or f"# {name}\n" in page else [name]
    missing += [key for key, default in arguments_of(name, export).items() if not said(spelling(key, default))]
    for member in members_of(export):
        if not said(PROTOCOLS.get(member) or rf"(^|\.){member}\b"):
            missing.append(member)
    for member, method in methods_of(export).items():
        calls = [span for span in spans if re.search(rf"\b{member}\(", span)]
        missing += [
            f"{member}({key})"
            for key, value in keywords_of(method, False).items()
            if not said(spelling(key, value), calls)
        ]
    return missing


def missing_from_docstrings(module, name):
    """A class may leave its arguments to its twin and to AsyncRedisLock, and its data to its bases."""
    export = getattr(module, name)
    lineage = [each for each in getattr(export, "__mro__", [export]) if is_ours(each)]
    if module is not compat and arguments_of(name, export):
        lineage += [getattr(aiolock, twin_of(module, name)), aiolock.AsyncRedisLock]
        lineage += [aiolock.AsyncRedisSemaphore] if name.endswith("Locks") else []
    elif module is compat:
        lineage.append(compat.AsyncLock)
    text = "\n".join(each.__doc__ or "" for each in lineage)

    def described(word, docstring):
        return re.search(rf"`{word}\b|^ +{word}:", docstring or "", re.MULTILINE)

    missing = [] if export.__doc__ else [name]
    missing += [key for key in arguments_of(name, export) if not described(key, text)]
    for member, value in members_of(export).items():
        if not (described(member, text) if value is None else value.__doc__):
            missing.append(member)
    for member, method in methods_of(export).items():
        missing += [f"{member}({key})" for key in keywords_of(method, False) if not described(key, method.__doc__)]
    return missing


@every_export
def test_the_page_covers(module, name):
    assert missing_from_page(PAGE, module, name) == []


@every_export
def test_the_docstrings_cover(module, name):
    assert missing_from_docstrings(module, name) == []


@pytest.mark.parametrize(
    ("old", "new", "module", "name", "gap"),
    [
        ("`await hold.downgrade()`", "", aiolock, "Hold", "downgrade"),
        ("`lease=30.0`", "`lease=60.0`", aiolock, "AsyncRedisLock", "lease"),
        ("`group=None`", "", aiolock, "AsyncRedlock", "group"),
        ("`info.longest_wait`", "", aiolock, "LockInfo", "longest_wait"),
        ("wait_lost(wait=None)", "wait_lost()", blocking, "Hold", "wait_lost(wait)"),
        ("`Redlock(", "`(", blocking, "Redlock", "Redlock"),
        ("`do_reacquire()`", "", compat, "Lock", "do_reacquire"),
    ],
)
def test_a_gap_in_the_page_is_caught(old, new, module, name, gap):
    assert missing_from_page(PAGE.replace(old, new), module, name) == [gap]


def test_a_gap_in_a_docstring_is_caught(monkeypatch):
    monkeypatch.setattr(aiolock.Hold.release, "__doc__", None)
    monkeypatch.setattr(aiolock.Hold.extend, "__doc__", "Extend it.")
    monkeypatch.setattr(aiolock.AsyncRedisLock, "__doc__", aiolock.AsyncRedisLock.__doc__.replace("group:", ""))
    assert missing_from_docstrings(aiolock, "Hold") == ["release", "extend(lease)"]
    assert missing_from_docstrings(blocking, "Redlock") == ["group"]


def log_messages():
    for path in sorted(ROOT.glob("aiolock/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Call(
                    ast.Attribute(ast.Name("log")) | ast.Attribute(_, "warn_once" | "_warn_once"),
                    [ast.Constant(text), *_],
                ):
                    yield text
                case ast.Assign(targets=[ast.Name("warning")], value=ast.Constant(text)):
                    yield text


def unexplained(page):
    """A table's row explains a message if its first cell quotes a part of it."""
    quotes = [
        quote for cell in re.findall(r"^\| (.*?) \|", page, re.MULTILINE) for quote in re.findall("`(.+?)`", cell)
    ]
    exempt = {"%s", *SELF_EXPLANATORY}
    messages = [text for text in (*log_messages(), *(loss.value for loss in Loss)) if text not in exempt]
    errors = [name for name in aiolock.__all__ if name.endswith("Error") and name != "LockError"]
    return [text for text in messages if not any(quote in text for quote in quotes)] + [
        name for name in errors if f"# {name}\n" not in page
    ]


def test_troubleshooting_covers_every_error_and_message():
    assert unexplained(TROUBLESHOOTING) == []
    assert set(log_messages()) >= SELF_EXPLANATORY


@pytest.mark.parametrize(
    "words", ["has been held for over", "nothing refers to", "reached max_hold", "LockNotHeldError"]
)
def test_a_gap_in_troubleshooting_is_caught(words):
    [gap] = unexplained(TROUBLESHOOTING.replace(words, "something else"))
    assert words in gap
