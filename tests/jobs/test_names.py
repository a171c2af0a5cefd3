"""Prefixes, defaults and templates. Nothing here connects."""

import enum
import inspect
import itertools
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal, localcontext
from types import SimpleNamespace
from uuid import UUID

import pytest
import redis.asyncio

from aiolock import AsyncLocks, AsyncRedisLock
from aiolock._base.options import ServerOptions
from aiolock._jobs.arguments import AsyncMutexOptions, AsyncOptions
from aiolock._jobs.templates import namer
from aiolock.blocking import RedisLock

from ..support.servers import HOST, free_port


class Colour(str, enum.Enum):  # noqa: UP042  # its format() is "Colour.RED"
    RED = "red"


class Odd(enum.Enum):
    SET = frozenset("ab")


def disguised(kind):
    text = {name: lambda self, *_: str(id(self)) for name in ("__str__", "__repr__", "__format__")}
    return type("Disguised", (kind,), text)


def name(template, value):
    return namer(template, lambda value, width=4: None)([value], {})


@pytest.fixture
def idle(connect):
    return connect(f"redis://{HOST}:{free_port()}")


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{value}", "{width}", "{width}"),
        ("{{{value}}}:{width}", 7, "{7}:4"),
        ("{value:0{width}d}", 7, "0007"),
        ("{value}", True, "True"),
        ("{value:d}", False, "0"),
        ("{value}", Colour.RED, "red"),
        ("{value!r}", Colour.RED, "'red'"),
        ("{value!s}", disguised(str)("text"), "text"),
        ("{value}", disguised(int)(5), "5"),
        ("{value}", disguised(UUID)(int=1), str(UUID(int=1))),
        ("{value}", disguised(date)(2030, 1, 2), "2030-01-02"),
        ("{value}", disguised(datetime)(2030, 1, 2, 3), "2030-01-02 03:00:00"),
        ("{value}", datetime(2030, 1, 2, tzinfo=UTC), "2030-01-02 00:00:00+00:00"),
        ("{value:%d %H}", datetime(2030, 1, 2, tzinfo=timezone(timedelta(hours=2))), "01 22"),
        ("{value}", Decimal("1234.50"), "1234.5"),
        ("{value}", Decimal("1E+2"), "100"),
        ("{value}", Decimal("100.00"), "100"),
        ("{value}", Decimal("-0.0"), "0"),
        ("{value}", Decimal("1E-7"), "0.0000001"),
        ("{value.ids[1]}", SimpleNamespace(ids=[1, 2]), "2"),
        ("{value[id]}", {"id": 3}, "3"),
        (lambda value, width: f"{value}/{width}", 1.5, "1.5/4"),
        (lambda value: f"{value}", None, "None"),
        ("job:{}".format, 7, "job:7"),
    ],
    ids=itertools.count(),
)
def test_a_name_is_the_same_in_every_process(template, value, expected):
    with localcontext(prec=2):
        assert name(template, value) == expected


@pytest.mark.parametrize("template", ["{value}", "{value!r}", "{value!s:>9}", "{width:{value}}"])
def test_a_value_whose_text_may_differ_is_refused(template):
    for value in 1.0, None, b"x", {"a"}, ("a",), object(), Odd.SET:
        with pytest.raises(TypeError, match=r"\{value\} can't be part"):
            name(template, value)


def test_a_decimal_too_long_for_a_name_is_not_spelt_out():
    with pytest.raises(ValueError, match="too many digits"):
        name("{value}", Decimal("1E+999999999"))


async def test_a_bad_template_is_refused_as_the_function_is_decorated(twin, idle):
    locks, function = twin.kind(idle), twin.function(lambda day: None)
    for template in "{week}", "{}", "{0}", "{day:{width}}", "{days.first}", 7:
        with pytest.raises(TypeError, match="template"):
            locks.locked(template)(function)
    for template in "", "{day", "day}", "{day!x}":
        with pytest.raises(ValueError, match="template"):
            locks.skip_if_busy(template)(function)


async def test_generators_and_the_other_twins_functions_are_refused(twin, idle):
    def generator():
        yield

    async def async_generator():
        yield

    async def coroutine(): ...

    locks = twin.kind(idle)
    for function in generator, async_generator, 7, (lambda: None) if twin.kind is AsyncLocks else coroutine:
        for decorator in locks.locked("a"), locks.skip_if_busy("a"), locks.once_per(1, "a"):
            with pytest.raises(TypeError, match="does not yield"):
                decorator(function)
    for function in generator, async_generator, 7:
        with pytest.raises(TypeError, match="function must be"):
            await twin.call(locks.lead, "a", function)
        with pytest.raises(TypeError, match="build must be"):
            await twin.call(locks.single_flight, "a", pytest.fail, function)


async def test_bad_arguments_are_refused_at_once_without_asking_for_the_client(twin):
    def no_client_yet():
        pytest.fail("it was asked for")

    for bad in {"lease": -1}, {"timeout": 1}, {"min_hold": "1"}, {"permits": 0}, {"prefix": b"x"}:
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            twin.kind(no_client_yet, **bad)
    with pytest.raises(TypeError, match="client must be"):
        twin.kind("redis://")
    locks, function = twin.kind(no_client_yet), twin.function(lambda *_: None)
    with pytest.raises(ValueError, match="lease"):
        locks.locked("a", lease=0)(function)
    with pytest.raises(ValueError, match="wait"):
        await twin.call(locks.lead, "a", function, wait=-1)
    with pytest.raises(ValueError, match="wait"):
        await twin.call(locks.single_flight, "a", function, function, wait=-1)
    for period in 0, -1, float("nan"), float("inf"), True, "1", None:
        with pytest.raises((TypeError, ValueError), match="period"):
            locks.once_per(period, "a")


async def test_each_kind_gets_the_prefix_and_the_defaults_that_it_has(twin, idle):
    locks = twin.kind(idle, prefix="{p}:", lease=7, min_hold=3, permits=2)
    made = [locks("a"), locks.multi(iter("ba")), locks.read_write("a").write, locks.semaphore("a", 3)]
    assert [(each.name, each._driver.options.lease) for each in made] == [("{p}:a", 7)] * 4
    assert [each._driver.options.min_hold for each in made] == [3, 0, 0, 0]
    assert made[3]._driver.mode.permits == 2
    assert locks("a", lease=9)._driver.options.lease == 9
    for wrong in lambda: locks(""), lambda: locks(7), lambda: locks.multi("ab"), lambda: locks.multi("a", min_hold=1):
        with pytest.raises((TypeError, ValueError)):
            wrong()


def test_the_typed_options_are_the_locks_own():
    assert AsyncOptions.__annotations__ == ServerOptions.__annotations__
    assert {"client", "name", *AsyncMutexOptions.__annotations__} == set(inspect.signature(AsyncRedisLock).parameters)


async def test_a_plain_lock_refuses_to_decorate_with_a_template(twin, idle):
    kind, function = AsyncRedisLock if twin.kind is AsyncLocks else RedisLock, twin.function(lambda tenant: None)
    for template in "lock:{tenant}", "lock:{tenant.id}", "{tag}:{tenant!r}", "{{{tenant}}}", "}{tenant:>4}":
        with pytest.raises(TypeError, match=r"Locks\(client\)\.locked\("):
            kind(idle, template)(function)
    for tagged in "lock:{tenants}", "lock:{item:42}", "{{tenant}}", "tenant{":
        assert kind(idle, tagged)(function).__wrapped__ is function


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_may_name_a_class_that_does_not_exist_yet():
    client = redis.asyncio.Redis(host=HOST, port=free_port())

    class Shop:
        @AsyncLocks(client).locked("{other.id}")
        @AsyncRedisLock(client, "{tag}")
        async def merge(self, other: Shop): ...  # noqa: F821

    assert inspect.signature(Shop.merge).parameters["other"].annotation is Shop


async def test_a_hash_tag_may_start_with_a_parameters_name(twin, idle):
    kind, function = AsyncRedisLock if twin.kind is AsyncLocks else RedisLock, twin.function(lambda item: None)
    for tagged in "lock:{item:42}", "{item:hat}:stock", "{item:7:size}", "{item:eu-1}":
        assert kind(idle, tagged)(function).__wrapped__ is function
    for template in "{item:05}", "{item:d}", "{item:.2f}", "{item:%Y-%m}", "{item:*^9}", "{item.id:4}", "{item[0]}":
        with pytest.raises(TypeError, match="would not fill in"):
            kind(idle, template)(function)
