"""The released public API is still there, as griffe sees it."""

import shutil

import griffe
import pytest

from .release import RELEASES, WORKING_TREE

ANNOUNCED = [  # in CHANGELOG.md
    "AsyncRedisLock.__init__: PARAMETER_CHANGED_DEFAULT replicas",
    "LockOutcomeUnknownError: CLASS_REMOVED_BASE LockUnavailableError",
]
RENAMED_MARKER = "AsyncBaseLock.acquire: PARAMETER_CHANGED_DEFAULT wait"  # the private value for "not given"
# Only aiolock makes these, or derives from them.
NOT_MADE_BY_USERS = {"Hold", "HoldFacts", "Transaction", "AsyncBaseLock", "BaseLock"}


def breaks(old_folder, new_folder):
    """What a program for the old package may rely on and not find in the new one."""
    old, new = (
        griffe.load("aiolock", search_paths=[folder], try_relative_path=False, allow_inspection=False)
        for folder in (old_folder, new_folder)
    )
    assert old.filepath.is_relative_to(old_folder) and new.filepath.is_relative_to(new_folder)
    return sorted({describe(each) for each in griffe.find_breaking_changes(old, new) if concerns_users(each, old)})


def concerns_users(breakage, old):
    if breakage.kind is griffe.BreakageKind.CLASS_REMOVED_BASE:
        # griffe knows a base by its module, so it also reports one that has only moved.
        [base] = breakage.old_value
        public = base.canonical_name in old.exports or not base.canonical_path.startswith("aiolock.")
        public = public and base.canonical_path != "abc.ABC"  # which only a subclass could rely on
        ancestors = {each.canonical_name for cls in (breakage.obj, *breakage.obj.mro()) for each in cls.bases}
        return public and base.canonical_name not in ancestors
    return not (breakage.obj.name in ("__init__", "__new__") and breakage.obj.parent.name in NOT_MADE_BY_USERS)


def describe(breakage):
    """Without the module, which is private."""
    path = breakage.obj.path.removeprefix(f"{breakage.obj.parent.module.path}.")
    what = breakage.old_value or breakage.new_value
    detail = what[0] if isinstance(what, list) else getattr(what, "name", what)
    return f"{path}: {breakage.kind.name} {detail}"


@pytest.mark.parametrize("version", RELEASES)
def test_nothing_that_was_released_is_gone_unannounced(released, version):
    found = breaks(released[version], WORKING_TREE)
    assert [each for each in found if (version, each) != ("0.1", RENAMED_MARKER)] == ANNOUNCED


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
    ("old", "new", "found"),
    [
        ("from ._locks.scan import scan\n", "", "scan: OBJECT_REMOVED scan"),
        ("def locked(", "def is_locked(", "AsyncRedisSemaphore.locked: OBJECT_REMOVED locked"),
        (
            "lease: Duration = 30.0",
            "lease: Duration = 10.0",
            "AsyncRedisLock.__init__: PARAMETER_CHANGED_DEFAULT lease",
        ),
        ("def extend(self, ", "def extend(self, *, ", "Hold.extend: PARAMETER_CHANGED_KIND lease"),
        ("def check(self)", "def check(self, strictly)", "Hold.check: PARAMETER_ADDED_REQUIRED strictly"),
        ("(LockError, TimeoutError)", "(LockError)", "LockTimeoutError: CLASS_REMOVED_BASE TimeoutError"),
        ("    pid: int | None = None\n", "", "Holder.pid: OBJECT_REMOVED pid"),
    ],
)
def test_a_break_is_caught(first, edited, old, new, found):
    assert found in breaks(first, edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("ServerLock", "Face"), ("def check(self)", "def check(self, strictly=False)")]
)
def test_a_private_rename_or_an_addition_is_no_break(first, edited, old, new):
    assert breaks(first, edited(old, new)) == []


def test_a_move_is_no_break(first, edited):
    copy = edited("._errors ", "._moved ")
    (copy / "aiolock/_errors.py").rename(copy / "aiolock/_moved.py")
    assert breaks(first, copy) == []
