"""The jobs, in asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar, Unpack, cast

import redis.asyncio

from .. import (
    AsyncRedisLock,
    AsyncRedisMultiLock,
    AsyncRedisReadWriteLock,
    AsyncRedisSemaphore,
    Hold,
    LockTimeoutError,
)
from .arguments import AsyncDefaults, AsyncMutexOptions, AsyncOptions, AsyncSemaphoreOptions, Call, Client, Duration
from .callbacks import awaitable, check_callback
from .calls import Inside, innermost_hold
from .campaign import QUEUE_WITHOUT_LIMIT, Campaign
from .maker import FREE_ON_RELEASE, Given, Kinds, Maker
from .patience import Patience
from .periods import Period, check_period
from .templates import Template
from .terms import error_of, serve

P = ParamSpec("P")
T = TypeVar("T")

_KINDS = Kinds(AsyncRedisLock, AsyncRedisSemaphore, redis.asyncio.Redis)


class AsyncLocks:
    """Locks with one prefix and one set of defaults, and the jobs that people take them for. It does no I/O.

    Args:
        client: As for AsyncRedisLock, or a function that returns one, which is called at each use.
        prefix: Goes before every name.

    The other options are the locks' defaults, each for the kinds that have it. Every member's options override them.
    """

    def __init__(
        self, client: Client | Callable[[], Client], *, prefix: str = "", **options: Unpack[AsyncDefaults]
    ) -> None:
        self._make = Maker(_KINDS, client, prefix, options)
        self._defaults = options

    def __call__(self, name: str, **options: Unpack[AsyncMutexOptions]) -> AsyncRedisLock:
        """The mutex `name`."""
        return self._make.mutex(name, options)

    def multi(self, names: Iterable[str], **options: Unpack[AsyncOptions]) -> AsyncRedisMultiLock:
        """The lock of all of `names`."""
        return self._make.multi(AsyncRedisMultiLock, names, options)

    def read_write(self, name: str, **options: Unpack[AsyncOptions]) -> AsyncRedisReadWriteLock:
        """The read-write lock `name`."""
        return self._make.read_write(AsyncRedisReadWriteLock, name, options)

    def semaphore(self, name: str, limit: int, **options: Unpack[AsyncSemaphoreOptions]) -> AsyncRedisSemaphore:
        """The semaphore `name`, of `limit` permits."""
        return self._make.semaphore(AsyncRedisSemaphore, name, limit, options)

    def locked(
        self, template: Template, **options: Unpack[AsyncMutexOptions]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Call[T]]]:
        """Decorates an `async def`: each call runs inside the lock that `template` names.

        That is `str.format` over the call's arguments, as in "tenant:{tenant.id}", or a function of them. An enum
        stands for its value, a decimal is normalised, and an aware datetime is put in UTC.
        """

        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Call[T]]:
            lock_for = self._make.for_calls(template, function, options)

            @wraps(function)
            async def call(*arguments: P.args, **keywords: P.kwargs) -> T:
                async with lock_for(*arguments, **keywords) as hold:
                    with Inside(self, hold):
                        return await function(*arguments, **keywords)

            return call

        return decorate

    def skip_if_busy(
        self, template: Template, **options: Unpack[AsyncMutexOptions]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Call[T | None]]]:
        """As `locked`, but a call returns None if the name from `template` is busy, even with the caller's own hold.

        It ignores the default `wait`. Annotate a FastAPI route's result as optional.
        """
        return lambda function: self._unless_busy(function, template, options, lambda _, run: run())

    def once_per(
        self, period: Duration, template: Template, **options: Unpack[AsyncMutexOptions]
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Call[T | None]]]:
        """As `skip_if_busy`, and also None once a run under the name from `template` has succeeded in this `period`.

        Periods count from the Unix epoch on the caller's clock. A run that raises or is interrupted doesn't count.
        One that succeeds uses up the period in which it began, and all earlier ones.
        """
        length = check_period(period)

        async def once(hold: Hold, run: Callable[[], Awaitable[T]]) -> T | None:
            present = Period(hold.name, length)
            with present.reading():
                async with hold.transaction() as read:
                    read.get(present.key)
            if present.is_done(*read.results):
                return None
            result = await run()
            with present.writing(hold.owner):
                async with hold.transaction() as write:
                    present.record(write)
            return result

        return lambda function: self._unless_busy(function, template, {**FREE_ON_RELEASE, **options}, once)

    def current_hold(self) -> Hold:
        """The hold of this object's innermost decorated call. Raises LockNotHeldError outside one."""
        return cast(Hold, innermost_hold(self))

    async def lead(
        self, name: str, function: Callable[[Hold], Awaitable[T]], **options: Unpack[AsyncMutexOptions]
    ) -> T:
        """Queue for `name` without limit, and call `function` with the hold, in a new task.

        It queues again after a loss or an outage. With the hold intact, it ends as the function does. A function
        that runs on after an interruption is cancelled again in 5 to 10 s.
        """
        check_callback("function", function, is_async=True)
        self._make.trial(name, options)
        campaign = Campaign()
        cancel_on_loss = options.get("cancel_on_loss", self._defaults.get("cancel_on_loss", True))

        async def term() -> T:
            async with self._make.mutex(name, {**options, **QUEUE_WITHOUT_LIMIT}) as hold:
                campaign.elected(hold)
                return await awaitable("function", function(hold))

        while True:
            campaign.stand()  # before `serve` looks, or it would take the last term's loss for this one's
            ended = await serve(term(), campaign, cancel_on_loss)
            if (pause := campaign.pause_after(error_of(ended))) is None:
                return ended.result()
            await asyncio.sleep(pause)

    async def single_flight(
        self,
        name: str,
        get: Callable[[], Awaitable[T | None]],
        build: Callable[[Hold], Awaitable[T]],
        **options: Unpack[AsyncMutexOptions],
    ) -> T:
        """What `get` returns, unless that is None. Then one caller locks `name`, and `build` stores and returns it.

        The others wait, for `wait` in all, and get it again. Raises LockTimeoutError if that ends first. They
        don't queue, and if the builder fails, one of them takes over. A builder tries `get` again inside the lock.
        """
        check_callback("get", get, is_async=True)
        check_callback("build", build, is_async=True)
        self._make.trial(name, options)
        lock = self._make.mutex(name, {**FREE_ON_RELEASE, **options, "wait": 0})
        patience = Patience(options.get("wait", self._defaults.get("wait")))
        while (value := await awaitable("get", get())) is None:
            hold = None
            try:
                async with lock as hold:
                    value = await get()  # a build may have ended since our miss
                    return await awaitable("build", build(hold)) if value is None else value
            except LockTimeoutError as error:
                if hold is not None:
                    raise
                busy = error
            await asyncio.sleep(patience.pause())
            if not await lock.wait_released(patience.left(busy)):
                raise patience.ended(busy)
        return value

    def _unless_busy(
        self,
        function: Callable[P, Awaitable[T]],
        template: Template,
        options: Given,
        job: Callable[[Hold, Callable[[], Awaitable[T]]], Awaitable[T | None]],
    ) -> Callable[P, Call[T | None]]:
        lock_for = self._make.for_calls(template, function, {"wait": 0, **options})

        @wraps(function)
        async def call(*arguments: P.args, **keywords: P.kwargs) -> T | None:
            lock, hold = lock_for(*arguments, **keywords), None
            if await lock.owned():  # it would re-enter
                return None
            try:
                async with lock as hold:
                    with Inside(self, hold):
                        return await job(hold, lambda: function(*arguments, **keywords))
            except LockTimeoutError:
                if hold is not None:  # it came from the function
                    raise
                return None

        return call
