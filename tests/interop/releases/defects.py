"""Locks that behave as an incompatible version's would."""

import asyncio
import dataclasses


class Wrapper:
    """Passes on whatever a subclass doesn't spoil."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    @classmethod
    def around(cls, make, *args, **options):
        return cls(make(*args, **options))


def other_keys(make, client, name, **options):
    return make(client, f"v2:{name}", **options)


class NoQueue(Wrapper):
    """Polls, as a version that can't join the other's queue would."""

    async def acquire(self):
        while not (hold := await self.inner.try_acquire()):
            await asyncio.sleep(0.05)
        return hold


class OtherFences(Wrapper):
    """Counts fences in milliseconds."""

    async def acquire(self):
        hold = Wrapper(await self.inner.acquire())
        hold.fences = {name: fence // 1000 for name, fence in hold.inner.fences.items()}
        return hold


class NoLabels(Wrapper):
    """Can't read a holder's label."""

    async def info(self):
        info = await self.inner.info()
        holders = tuple(dataclasses.replace(holder, label=None) for holder in info.holders) if info else ()
        return info and dataclasses.replace(info, holders=holders)


class NoEviction(Wrapper):
    """Reports a forced release that did nothing."""

    async def force_release(self, owner):
        return any(owner in (None, holder.owner) for holder in (await self.inner.info()).holders)


DEFECTS = {
    "other keys": other_keys,
    "no queue": NoQueue.around,
    "other fences": OtherFences.around,
    "no labels": NoLabels.around,
    "no eviction": NoEviction.around,
}
