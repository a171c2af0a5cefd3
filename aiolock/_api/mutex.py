"""The lock."""

from typing import Never

from .._base.keywords import check_keywords, refuses_others
from .._base.modes import MUTEX
from .._base.options import Duration, Reentry, check_options, remembered_options
from .._net.libraries import Client
from .base import AsyncBaseLock
from .clients import check_client, check_name_on
from .driver import Driver


class AsyncRedisLock(AsyncBaseLock):
    """A fair, re-entrant lock on the Redis key `name`. Any number of tasks may share one object.

    Args:
        client: An asyncio client of redis-py, valkey-py or fakeredis: a plain one, a Sentinel's master_for(...) or a
            Cluster client. The lock opens its own connections with the client's settings, but its own timeouts and
            retries.
        name: The Redis key. No prefix is added.
        lease: How long the lock outlives a holder that died.
        wait: How long to queue. None: without limit. 0: one try.
        renew: Renew the lease each third of its length. False: a fixed lease.
        max_hold: The hold is lost this long after its grant. It caps the key's TTL too.
        cancel_on_loss: Interrupt an `async with` body when the lock is lost.
        reentry: "nested": a task may take the name again inside its own `async with`.
            "task": after a bare `acquire()` too.
        label: Shown to operators beside the host, pid and task name.
        replicas: A grant or renewal counts only once this many replicas acknowledge it.
            None: the healthy ones, however many there are. 0: none.
        min_hold: The name stays taken until this long after the grant, however soon it is released: by the server's
            clock, and 30 days at most. It may exceed `lease` and `max_hold`, and then keeps the name of a holder that
            died too. `force_release()` ends it.
        max_waiters: If the name is busy and this many wait already, a newcomer is told "busy" at once.
        warn_after: A hold that lasts longer logs one warning, with its owner's stack.
        group: The metrics' attribute `aiolock.group`: one of a few fixed words.

    Durations are seconds or a timedelta. Bad arguments raise TypeError or ValueError. The constructor needs no running
    loop. There is no `timeout`, because redis-py means the lease by that word and `threading` means the wait.

    Clients share connections if they have the same address or Sentinels, db, login or credential provider, TLS
    settings, `client_name`, protocol, encoding and connection class. Those follow a change of `connection_kwargs` once
    all of their clients have made it, and try each client's password after a refused login.

    A streaming credential provider is asked each second, or less often if it is slow. A provider's TimeoutError, or an
    error that reads like a proxy's "Connection refused", counts as a stall. It must not cancel its own task: that
    passes for the loop's end, and logins are then repeated with no pause.

    A connection class may change how it connects, but not how it sends or reads, and a Sentinel may override
    `discover_master()`. A method that is assigned to one client or pool counts as an override, even a tracer's.
    """

    @refuses_others
    def __init__(
        self,
        client: Client,
        name: str,
        *,
        lease: Duration = 30.0,
        wait: Duration | None = None,
        renew: bool = True,
        max_hold: Duration | None = None,
        cancel_on_loss: bool = True,
        reentry: Reentry = "nested",
        label: str | None = None,
        replicas: int | None = None,
        min_hold: Duration | None = None,
        max_waiters: int | None = None,
        warn_after: Duration | None = None,
        group: str | None = None,
        **misnamed: Never,
    ) -> None:
        if misnamed:
            check_keywords(self, misnamed)
        in_order = (
            lease,
            wait,
            renew,
            max_hold,
            cancel_on_loss,
            reentry,
            replicas,
            min_hold,
            max_waiters,
            warn_after,
            group,
        )
        try:
            options = remembered_options(*in_order)
        except TypeError:
            options = check_options(*in_order)
        if label is not None:
            options = options.labelled(label)
        self._driver = Driver(check_client(client), (check_name_on(client, name),), MUTEX, options)
