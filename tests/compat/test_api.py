"""The released public API is still there."""

import shutil

import pytest

from .release import RELEASES, WORKING_TREE
from .surface import breaks

ANNOUNCED = ["AsyncRedisLock has the default replicas=0"]  # in CHANGELOG.md


@pytest.mark.parametrize("version", RELEASES)
def test_nothing_that_was_released_is_gone_unannounced(released, version):
    assert breaks(released[version], WORKING_TREE) == ANNOUNCED


@pytest.fixture
def first(released):
    return released["0.1"]


@pytest.fixture
def edited(first, tmp_path):
    """edited(old, new) is a copy of the first release, with that replacement in every file."""

    def edit(old, new):
        files = list(shutil.copytree(first / "aiolock", tmp_path / "aiolock").rglob("*.py"))
        assert any(old in file.read_text() for file in files)
        for file in files:
            file.write_text(file.read_text().replace(old, new))
        return tmp_path

    return edit


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ('    "scan",\n', "", "scan exists"),
        ("def locked(", "def is_locked(", "AsyncRedisSemaphore.locked exists"),
        ("def locked(", "def is_locked(", "AsyncRedisReadWriteLock.read.locked exists"),
        ("async def locked(", "def locked(", "AsyncRedlock.locked is async"),
        ("self.results", "self.replies", "Hold.transaction.results exists"),
        ("lease: Duration = 30.0", "lease: Duration = 10.0", "AsyncRedisLock has the default lease=30.0"),
        ("def extend(self, ", "def extend(self, *, ", "Hold.extend takes lease in place 0"),
        ("def check(self)", "def check(self, strictly)", "Hold.check works without strictly"),
        ("    replicas: int\n", "    copies: int\n", "AsyncRedisMultiLock takes replicas="),
        ("(LockError, TimeoutError)", "(LockError)", "LockTimeoutError is a TimeoutError"),
        ("    pid: int | None = None\n", "", "Holder.pid exists"),
    ],
)
def test_a_break_is_caught(first, edited, old, new, lost):
    assert lost in breaks(first, edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [("ServerLock", "Face"), ("_Default", "Unset"), ("def check(self)", "def check(self, strictly=False)")],
)
def test_a_private_rename_or_an_addition_is_no_break(first, edited, old, new):
    assert breaks(first, edited(old, new)) == []


def test_a_move_is_no_break(first, edited):
    copy = edited("._locks.mutex ", "._locks.moved ")
    (copy / "aiolock/_locks/mutex.py").rename(copy / "aiolock/_locks/moved.py")
    assert breaks(first, copy) == []


def test_a_type_alias_is_no_break(first, edited):
    copy = edited("-> Coroutine[Any, Any, bool]", "-> Answer")
    with (copy / "aiolock/_locks/base.py").open("a") as file:
        file.write("Answer = Coroutine[Any, Any, bool]\n")
    assert breaks(first, copy) == []
