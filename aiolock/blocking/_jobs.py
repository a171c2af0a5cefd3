"""The jobs, for threads. Like their asyncio twins, they use only what the package exports."""

import sys
import time
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar, Unpack, cast

import redis

from .. import LockTimeoutError
from .._jobs.arguments import Defaults, Duration, MutexOptions, Options, SemaphoreOptions, SyncClient
from .._jobs.callbacks import check_callback, finished
from .._jobs.calls import Inside, innermost_hold
from .._jobs.campaign import QUEUE_WITHOUT_LIMIT, Campaign
from .._jobs.maker import FREE_ON_RELEASE, Given, Kinds, Maker
from .._jobs.patience import Patience
from .._jobs.periods import Period, check_period
from .._jobs.templates import Template
from ._hold import Hold
from ._kinds import RedisLock, RedisMultiLock, RedisReadWriteLock, RedisSemaphore

P = ParamSpec("P")
T = TypeVar("T")

_KINDS = Kinds(RedisLock, RedisSemaphore, redis.Redis)


class Locks:
    """Locks with one prefix and one set of defaults, and the jobs that people take them for. It does no I/O.

    Args:
        client: As for RedisLock, or a function that returns one, which is called at each use.
        prefix: Goes before every name.

    The other options are the locks' defaults, each for the kinds that have it. Every member's options override them.
    """

    def __init__(
        self, client: SyncClient | Callable[[], SyncClient], *, prefix: str = "", **options: Unpack[Defaults]
    ) -> None:
        self._make = Maker(_KINDS, client, prefix, options)
        self._defaults = options

    def __call__(self, name: str, **options: Unpack[MutexOptions]) -> RedisLock:
        """The mutex `name`."""
        return self._make.mutex(name, options)

    def multi(self, names: Iterable[str], **options: Unpack[Options]) -> RedisMultiLock:
        """The lock of all of `names`."""
        return self._make.multi(RedisMultiLock, names, options)

    def read_write(self, name: str, **options: Unpack[Options]) -> RedisReadWriteLock:
        """The read-write lock `name`."""
        return self._make.read_write(RedisReadWriteLock, name, options)

    def semaphore(self, name: str, limit: int, **options: Unpack[SemaphoreOptions]) -> RedisSemaphore:
        """The semaphore `name`, of `limit` permits."""
        return self._make.semaphore(RedisSemaphore, name, limit, options)

    def locked(self, template: Template, **options: Unpack[MutexOptions]) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorates a `def`: each call runs inside the lock that `template` names.

        That is `str.format` over the call's arguments, as in "tenant:{tenant.id}", or a function of them.
        """

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            lock_for = self._make.for_calls(template, function, options)

            @wraps(function)
            def call(*arguments: P.args, **keywords: P.kwargs) -> T:
                with lock_for(*arguments, **keywords) as hold, Inside(self, hold):
                    return finished("the function", function(*arguments, **keywords))

            return call

        return decorate

    def skip_if_busy(
        self, template: Template, **options: Unpack[MutexOptions]
    ) -> Callable[[Callable[P, T]], Callable[P, T | None]]:
        """As `locked`, but a call returns None if the name from `template` is busy, even with the caller's own hold.

        It ignores the default `wait`.
        """
        return lambda function: self._unless_busy(function, template, options, lambda _, run: run())

    def once_per(
        self, period: Duration, template: Template, **options: Unpack[MutexOptions]
    ) -> Callable[[Callable[P, T]], Callable[P, T | None]]:
        """As `skip_if_busy`, and also None once a run under the name from `template` has succeeded in this `period`.

        Periods count from the Unix epoch on the caller's clock. A run that raises or is interrupted doesn't count.
        """
        length = check_period(period)

        def once(hold: Hold, run: Callable[[], T]) -> T | None:
            present = Period(hold.name, length)
            with present.reading(), hold.transaction() as read:
                read.get(present.key)
            if present.is_done(*read.results):
                return None
            result = run()
            with present.writing(hold.owner), hold.transaction() as write:
                present.record(write)
            return result

        return lambda function: self._unless_busy(function, template, {**FREE_ON_RELEASE, **options}, once)

    def current_hold(self) -> Hold:
        """The hold of this object's innermost decorated call. Raises LockNotHeldError outside one."""
        return cast(Hold, innermost_hold(self))

    def lead(self, name: str, function: Callable[[Hold], T], **options: Unpack[MutexOptions]) -> T:
        """Queue for `name` without limit, and call `function` with the hold.

        It queues again after a loss or an outage. With the hold intact, it ends as the function does.
        """
        check_callback("function", function, is_async=False)
        self._make.trial(name, options)
        campaign, handling = Campaign(), sys.exception()
        while True:
            campaign.stand()
            try:
                with self._make.mutex(name, {**options, **QUEUE_WITHOUT_LIMIT}) as hold:
                    campaign.elected(hold)
                    result = finished("function", function(hold))
            except Exception as error:
                if campaign.deposed and (stop := _displaced_stop(error, handling)):
                    campaign.called_off(error)
                    raise stop from None
                if (pause := campaign.pause_after(error)) is None:
                    raise
            else:
                if (pause := campaign.pause_after(None)) is None:
                    return result
            time.sleep(pause)

    def single_flight(
        self,
        name: str,
        get: Callable[[], T | None],
        build: Callable[[Hold], T],
        **options: Unpack[MutexOptions],
    ) -> T:
        """What `get` returns, unless that is None. Then one caller locks `name`, and `build` stores and returns it.

        The others wait, for `wait` in all, and get it again. Raises LockTimeoutError if that ends first.
        """
        check_callback("get", get, is_async=False)
        check_callback("build", build, is_async=False)
        self._make.trial(name, options)
        lock = self._make.mutex(name, {**FREE_ON_RELEASE, **options, "wait": 0})
        patience = Patience(options.get("wait", self._defaults.get("wait")))
        while (value := finished("get", get())) is None:
            hold = None
            try:
                with lock as hold:
                    value = get()  # a build may have ended since our miss
                    return finished("build", build(hold)) if value is None else value
            except LockTimeoutError as error:
                if hold is not None:
                    raise
                busy = error
            time.sleep(patience.pause())
            if not lock.wait_released(patience.left(busy)):
                raise patience.ended(busy)
        return value

    def _unless_busy(
        self,
        function: Callable[P, T],
        template: Template,
        options: Given,
        job: Callable[[Hold, Callable[[], T]], T | None],
    ) -> Callable[P, T | None]:
        lock_for = self._make.for_calls(template, function, {"wait": 0, **options})

        @wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> T | None:
            lock, hold = lock_for(*arguments, **keywords), None
            if lock.owned():  # it would re-enter
                return None
            try:
                with lock as hold, Inside(self, hold):
                    return job(hold, lambda: finished("the function", function(*arguments, **keywords)))
            except LockTimeoutError:
                if hold is not None:  # it came from the function
                    raise
                return None

        return call


def _displaced_stop(error: BaseException, handling: BaseException | None) -> BaseException | None:
    """The signal's exception in whose cleanup `error` was raised, unless the caller was `handling` that already."""
    chain = [error]
    while (earlier := chain[-1].__context__) is not None and earlier is not handling and earlier not in chain:
        chain.append(earlier)
    return next((each for each in chain if isinstance(each, (KeyboardInterrupt, SystemExit))), None)
