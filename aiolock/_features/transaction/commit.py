"""Applies a transaction: WATCH the lock and check its owner, then MULTI and EXEC, on the same connection."""

from __future__ import annotations

from collections import deque
from enum import Enum, auto
from math import inf

from ..._base import clock
from ..._base.errors import outcome_unknown
from ..._net.connection import Connection, Urgency, pack_command
from ..._net.lane import Lane
from ..._net.link import ClosedByUs, Reply
from ..._net.refusals import BY_CODE, Remedy, code_of, remedy_for
from ..._net.request import Request
from ..._net.routed import Routed
from ..._net.topology import Address
from ..._store.requests import Renewal

RESTARTS = 10  # Redis has nothing that would keep touching the lock, so more means that this server differs
_MULTI, _EXEC = pack_command((b"MULTI",)), pack_command((b"EXEC",))


class Step(Enum):
    """How far a commit has come."""

    CHECKING = auto()
    CHECKED = auto()  # the hold is ours, and the writes are next
    IN_DOUBT = auto()  # EXEC has been written, and not answered


class CommitQueue:
    """A connection has one set of watched keys, so its commits take turns."""

    def __init__(self) -> None:
        self.commits: deque[Commit] = deque()
        self._watched: bytes | None = None
        self._held_back: list[Routed] = []

    def watch(self, connection: Connection, key: bytes) -> None:
        self._watched = key
        connection.attachment(Lane).gates.append(self._hold_back)

    def unwatch(self, connection: Connection) -> list[Routed]:
        if self._watched is not None:
            connection.attachment(Lane).gates.remove(self._hold_back)
        held_back, self._held_back, self._watched = self._held_back, [], None
        return held_back

    def _hold_back(self, request: Routed) -> bool:
        """Keep a renewal of the watched lock, which would make the commit start again, until the writes are sent."""
        if held := isinstance(request, Renewal) and request.key == self._watched:
            self._held_back.append(request)
        return held


class Commit(Request[list[Reply] | Exception | None]):
    """Its script is a renewal that changes nothing. The result is None if the hold is gone, else EXEC's reply or
    the error for which Redis refused it.

    Whatever touches the lock after the check makes EXEC do nothing, and the commit starts again. An EXEC that was
    written is never sent a second time.
    """

    owner_id: str
    writes: list[bytes]
    urgency = Urgency.AHEAD  # as renewals are, which must not overtake it
    takes_turns = True
    may_have_run = False
    _step = Step.CHECKING
    _restarts = 0
    _time_left: float | None = None  # while it waits for its turn

    def read(self, reply: list[Reply] | Exception | None) -> list[Reply] | Exception | None:
        return reply

    def start(self, connection: Connection) -> None:
        commits = connection.attachment(CommitQueue).commits
        commits.append(self)
        self._step = Step.CHECKING
        if len(commits) == 1:
            self.begin_turn(connection)
        elif self._time_left is None:  # waiting for a turn is not Redis's silence
            self._time_left, self.reply_by = self.reply_by - clock.now(), inf

    def begin_turn(self, connection: Connection) -> None:
        if self._time_left is not None:
            self.reply_by = clock.now() + self._time_left
            self._time_left = None
        connection.attachment(CommitQueue).watch(connection, self.key)
        connection.send(self)

    def pack(self, connection: Connection) -> bytes | None:
        if not self.wanted():
            self._end_turn(connection)
            return None
        if self._step is Step.CHECKED:
            self._step, self.may_have_run = Step.IN_DOUBT, True
            self.replies = len(self.writes) + 3
            # EXISTS ties the writes to the lock's Cluster slot.
            return b"".join((_MULTI, pack_command((b"EXISTS", self.key)), *self.writes, _EXEC))
        self.replies = 1
        check = super().pack(connection)
        self.replies = 4
        # The empty transaction clears earlier watches, and shows that MULTI is allowed: else the writes would run.
        return check and _MULTI + _EXEC + pack_command((b"WATCH", self.key)) + check

    def answer(self, connection: Connection, reply: Reply) -> None:
        error = next((part for part in reply if isinstance(part, Exception)), None)
        if self._step is Step.CHECKING and error is None and reply[-1] == b"held":
            self._step = Step.CHECKED
            renewals = connection.attachment(CommitQueue).unwatch(connection)
            connection.send(self)
            self._send(renewals)
            return
        wrote = self._step is Step.IN_DOUBT
        if wrote and not _is_clear(reply):
            self.abort(error or ValueError("EXEC's reply doesn't match the commands"))
            reason = ClosedByUs("it may still be inside MULTI, where no later command would run")
            connection.close(reason)
            self.fail(connection, reason)
            return
        self._step = Step.CHECKING
        self._end_turn(connection)
        if error is not None and wrote and not _is_worth_retrying(error, reply):
            self.settle(self._refusal(error))
        elif error is not None:
            self.refused(connection, error)
        elif not wrote:
            self.settle(None)
        elif reply[-1] is None:
            self._restart()
        else:
            self.settle(reply[-1][1:])

    def settle(self, reply: list[Reply] | Exception | None) -> None:
        self.router.open.pop(self, None)
        if not self.future.done():
            self.future.set_result(self.read(reply))

    def follow(self, address: Address, asking: bool) -> None:
        self.retry_later()  # MOVED has corrected the map, and a migrating slot is waited for

    def fail(self, connection: Connection, error: Exception) -> None:
        queue = connection.attachment(CommitQueue)
        others, queue.commits = queue.commits, deque()
        self._unwatch(connection)
        if self._step is Step.IN_DOUBT or (self._time_left is not None and isinstance(error, TimeoutError)):
            self.abort(error)
        else:
            super().fail(connection, error)
        for other in others:
            if other is not self:
                other.fail(connection, error)

    def abort(self, cause: Exception) -> None:
        if self._step is Step.IN_DOUBT and not self.future.done():
            self.future.set_result(outcome_unknown(self.name, self.owner_id, cause))
        super().abort(cause)

    def _restart(self) -> None:
        self._restarts += 1
        if self._restarts == RESTARTS:
            why = f"EXEC was aborted {RESTARTS} times in a row: this server may not allow a script after WATCH"
            self.abort(NotImplementedError(why))
        elif self._restarts > 2:
            self.retry_later()
        else:
            self.router.route(self)

    def _end_turn(self, connection: Connection) -> None:
        commits = connection.attachment(CommitQueue).commits
        commits.popleft()
        self._unwatch(connection)
        if commits:
            commits[0].begin_turn(connection)

    def _unwatch(self, connection: Connection) -> None:
        self._send(connection.attachment(CommitQueue).unwatch(connection))

    def _send(self, renewals: list[Routed]) -> None:
        for renewal in renewals:
            self.router.route(renewal)

    def _refusal(self, error: Exception) -> Exception:
        if code_of(error) not in ("MOVED", "ASK", "CROSSSLOT"):
            return error
        cross_slot: type[Exception] = self.router.topology.library.errors.ClusterCrossSlotError
        return cross_slot(f"every key of the transaction must be in the slot of lock {self.name!r}")


def _is_clear(replies: list[Reply]) -> bool:
    """Whether the replies from MULTI to EXEC show that all of the writes ran, or none.

    Redis aborts a transaction for one refused command. A proxy may run the rest, or lose the server's reply.
    """
    opening, *queued, execution = replies
    refused = [isinstance(reply, Exception) for reply in queued]
    if isinstance(execution, list):
        return not isinstance(opening, Exception) and not any(refused) and len(execution) == len(queued)
    if isinstance(opening, Exception) and not all(refused[1:]):  # the writes ran on their own
        return False
    return execution is None or (isinstance(execution, Exception) and code_of(execution) in BY_CODE)


def _is_worth_retrying(error: Exception, replies: list[Reply]) -> bool:
    """Whether Redis refused for a state of its own, or of the lock's slot, rather than because of a write."""
    if code_of(error) == "MOVED":
        return error is replies[1] or error is replies[-1]
    return remedy_for(error) is not Remedy.GIVE_UP
