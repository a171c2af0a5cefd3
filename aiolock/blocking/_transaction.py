"""Writes that Redis applies only while a thread's hold is ours."""

import sys
from types import TracebackType
from typing import Literal, Self

from redis.commands import CoreCommands

from .._core.runtime import current_runtime
from .._features import transaction
from .._net.link import Reply
from ._block import Block, WatchedExit, block_around, block_for
from ._bridge import run


class Transaction(CoreCommands):
    """Buffers redis-py commands, and applies them when its `with` block ends without an exception.

    `results` then has their replies. Leaving the block raises LockLostError or LockUnavailableError if nothing was
    written, and LockOutcomeUnknownError if the reply was lost.
    """

    _is_async_client: Literal[False]  # only for type checkers, which choose redis-py's overloads by it

    def __init__(self, on_engine: transaction.Transaction) -> None:
        self._on_engine = on_engine

    @property
    def results(self) -> list[Reply]:
        """The commands' replies, once the block has ended."""
        return self._on_engine.results

    def execute_command(self, *args: object, **options: object) -> transaction.Untyped:
        """Buffer any command. Raises ValueError for one that would change the connection, and for EVALSHA."""
        return self._on_engine.execute_command(*args, **options)

    def get_encoder(self) -> transaction.Untyped:
        """The encoder of the lock's client."""
        return self._on_engine.get_encoder()

    def __enter__(self) -> Self:
        run(self._enter, block_for(self, sys._getframe(1)), undo=lambda _: self._discard())
        return self

    @WatchedExit
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        replies = run(self._exit, block_around(self), error)
        self._on_engine._take_results(replies)  # noqa: SLF001  # here, where a slow callback holds up no renewal

    async def _enter(self, block: Block) -> None:
        await self._on_engine.__aenter__()
        block.if_skipped(lambda: current_runtime().background.spawn(self._discard(), "call"))

    async def _discard(self) -> None:
        await self._on_engine.__aexit__(None, GeneratorExit(), None)

    async def _exit(self, block: Block | None, error: BaseException | None) -> list[Reply] | None:
        if block is not None:
            block.disarm()
        return await self._on_engine._leave(error)  # noqa: SLF001
