"""What comes out of a block says what may have happened."""

import asyncio
import pickle
import traceback

import anyio
import pytest

from aiolock import LockLostError, LockOutcomeUnknownError, LockUnavailableError

from .rig import SOON
from .test_loss import lose


def test_an_unknown_outcome_is_a_loss_and_no_outage():
    assert issubclass(LockOutcomeUnknownError, LockLostError)
    assert not issubclass(LockOutcomeUnknownError, LockUnavailableError)


def loss_of(hold):
    with pytest.raises(LockLostError) as caught:
        hold.check()
    return caught.value


async def test_the_traceback_shows_where_the_body_was_interrupted(rig):
    rig.needs("interruptible")
    with pytest.raises(LockLostError) as caught:
        async with rig.lock() as hold:
            rig.spawn(lose(rig, hold))
            await asyncio.sleep(SOON)  # just here
    assert "# just here" in "".join(traceback.format_exception(caught.value))
    assert pickle.loads(pickle.dumps(caught.value)).owner == hold.owner


@pytest.mark.parametrize("interrupted", [False, True])
async def test_a_loss_that_task_groups_wrap_comes_out_alone(rig, interrupted):
    if interrupted:
        rig.needs("interruptible")

    async def check_at_the_end(hold):
        try:
            await hold.wait_lost()
        finally:
            hold.check()

    with pytest.raises(LockLostError, match="no longer has it"):
        async with rig.lock(cancel_on_loss=interrupted) as hold, asyncio.TaskGroup() as outer:
            outer.create_task(check_at_the_end(hold))
            async with anyio.create_task_group() as inner:
                inner.start_soon(check_at_the_end, hold)
                rig.spawn(lose(rig, hold))
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize("other", ["an error", "another hold's loss", "a cancellation"])
async def test_any_other_group_goes_on_unchanged(rig, other):
    earlier = await rig.lock().acquire()
    await lose(rig, earlier)
    leaf = {"an error": KeyError(), "another hold's loss": loss_of(earlier), "a cancellation": asyncio.CancelledError()}
    with pytest.raises(BaseExceptionGroup) as caught:
        async with rig.lock(cancel_on_loss=False) as hold:
            await lose(rig, hold)
            raise (group := BaseExceptionGroup("", [loss_of(hold), BaseExceptionGroup("", [leaf[other]])]))
    assert caught.value is group
