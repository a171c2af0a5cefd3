"""Where a task or a thread is, outermost frame first."""

import asyncio
import gc
import sys
from types import FrameType


def frames_up_to(innermost: FrameType | None) -> list[FrameType]:
    frames = []
    while innermost is not None:
        frames.append(innermost)
        innermost = innermost.f_back
    return frames[::-1]


def frames_of(task: asyncio.Task[object]) -> list[FrameType]:
    """Task.get_stack() gives only the outermost frame of a task that is waiting."""
    if task is asyncio.current_task():
        return frames_up_to(sys._getframe(1))
    frames = []
    step: object = task.get_coro()
    while step is not None:
        frames += [frame] if (frame := getattr(step, "cr_frame", None) or getattr(step, "ag_frame", None)) else []
        if type(step).__name__.startswith("async_generator_a"):  # it has no attribute for its generator
            step = gc.get_referents(step)[0]
        else:
            step = getattr(step, "cr_await", None) or getattr(step, "ag_await", None)
    return frames
