"""What operators do to a name on independent servers."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from ..._base.info import LockInfo
from ..._base.modes import MUTEX
from ..._core.claim import GONE
from ..._store.content import Content, Form, word_of
from ..._store.inspect import Sighting, dismiss, evict, inspect
from ..._store.session import Session
from .vote import poll


async def majority_info(sessions: Sequence[Session], name: str) -> LockInfo | None:
    ballots = [inspect(session, name) for session in sessions]
    tally = await poll(len(ballots), ballots, lambda answer: _held(answer) is not None)
    if not tally.telling:
        raise tally.error(name)
    while True:
        answers = [ballot.result() for ballot in ballots if ballot.done()]
        held = list(filter(None, map(_held, answers)))
        held = [each for each in held if each[1].holders[0].owner] or held  # a flushed server can name nobody
        if not held:
            return None
        [(owner, votes)] = Counter(info.holders[0].owner for _, info in held).most_common(1)
        # A rival has a minority while it tries. Where servers disagree, only the rest can say who holds the lock.
        if votes >= tally.majority or votes == len(held) or len(answers) == len(ballots):
            break
        await asyncio.wait([each for each in ballots if not each.done()], return_when=asyncio.FIRST_COMPLETED)
    unknown = len(ballots) - sum(isinstance(answer, Sighting) for answer in answers)
    if votes + unknown < tally.majority:
        return None
    content, info = next(each for each in held if each[1].holders[0].owner == owner)
    if content.form is Form.SHARED:
        raise content.conflict(name)
    return LockInfo(name, info.holders, 0)


async def majority_force_release(sessions: Sequence[Session], name: str, owner: str | None) -> bool:
    info = await majority_info(sessions, name)
    holder = info.holders[0].owner if info else None
    if owner not in (None, holder):
        return False
    mutex = Content.read(word_of(MUTEX))
    ballots = [dismiss(each, name) if holder is None else evict(each, name, mutex, holder) for each in sessions]
    tally = await poll(len(ballots), ballots, lambda answer: answer is not GONE)
    if not tally.telling:
        raise tally.error(name)
    return bool(tally.ayes)


def _held(answer: object) -> tuple[Content, LockInfo] | None:
    if isinstance(answer, Sighting) and answer.info and answer.info.holders:
        return answer.content, answer.info
    return None
