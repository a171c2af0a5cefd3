"""Refuses a function whose body would run after its call has returned, and so outside the lock."""

import inspect
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


def check_callback(argument: str, function: object, *, is_async: bool) -> None:
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if not callable(function) or yields or (not is_async and inspect.iscoroutinefunction(function)):
        wanted = "an `async def`" if is_async else "a `def`"
        raise TypeError(f"{argument} must be {wanted} that does not yield, not {function!r}")


# Only its result tells which kind a lambda is.


def awaitable(argument: str, result: Awaitable[T]) -> Awaitable[T]:
    if not inspect.isawaitable(result):
        raise TypeError(f"{argument} must return an awaitable, not {type(result).__name__}")
    return result


def finished(argument: str, result: T) -> T:
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError(f"{argument} returned a coroutine, which nothing here can await: use aiolock.AsyncLocks")
    return result
