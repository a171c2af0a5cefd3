"""The checks tell a broken promise from a history that only looks like one."""

from itertools import count
from types import SimpleNamespace

import pytest

from .seeded.checks.servers import ServerChecks
from .seeded.checks.vigils import Vigil
from .seeded.ledger import Entry, Ledger, View


class Script:
    """A stage with one name on one server, whose keys the test writes."""

    def __init__(self):
        self.broken = []
        self.healthy = False
        self.serials = count()
        self.world = SimpleNamespace(now=0)
        self.trace = SimpleNamespace(note=lambda *_: None)
        self.servers, self.on_command, self.replicas = [self], [], []
        self.kinds = [SimpleNamespace(names=["name"], servers=1, queues=True, title="name")]
        self.ledger = Ledger(self)

    def require(self, kept, check, detail):
        self.broken += [] if kept else [check]

    def store(self, now, **entries):
        self.world.now = now
        self.ledger._see(self, "name", View(entries, {}))


@pytest.mark.parametrize(("reserved_until", "broken"), [(1, []), (3, ["exclusion"])])
def test_a_reservation_takes_room_until_it_expires(reserved_until, broken):
    script = Script()
    script.world.now = 2
    before = {"nobody": Entry(reserved_until, 0, None, "semaphore:2")}
    after = {"first": Entry(3, 0, None, "semaphore:1"), "nobody": Entry(3, 0, None, "semaphore:2")}
    ServerChecks(script)._check_each_fits("name", View(before, {}), View(after, {}))
    assert script.broken == broken


def test_an_owner_whose_entry_had_expired_must_fit_again():
    script = Script()
    script.world.now = 2
    holder = Entry(3, 1, 2, "semaphore:1")
    before = {"holder": holder, "late": Entry(1, 1, 1, "semaphore:1")}
    after = {"holder": holder, "late": Entry(3, 1, 3, "semaphore:1")}
    ServerChecks(script)._check_each_fits("name", View(before, {}), View(after, {}))
    assert script.broken == ["exclusion"]


def until(moment):
    return Entry(moment, 1, 1)


@pytest.mark.parametrize(
    ("history", "has_left"),
    [
        pytest.param([{"holder": until(2)}, {"holder": until(9)}], False, id="renewed"),
        pytest.param([{"holder": until(2)}, {"heir": until(9)}], False, id="adopted"),
        pytest.param([{"holder": until(2)}, {"heir": until(3)}, {"heir": until(9)}], False, id="heir renewed"),
        pytest.param([{"holder": until(0.7)}, {"holder": until(9)}], True, id="expired and granted again"),
        pytest.param([{"holder": until(9)}, {}, {"holder": until(9)}], True, id="removed and granted again"),
        pytest.param([{"holder": until(0.7)}, {"holder": until(9)}, {"heir": until(9)}], True, id="then adopted"),
        pytest.param([{"holder": until(9)}, {"other": until(9)}, {"holder": until(9)}], True, id="another between"),
    ],
)
def test_a_holder_has_left_once_its_hold_ends_even_if_its_owner_is_granted_again(history, has_left):
    script = Script()
    script.ledger.moves.append(("holder", "heir"))
    script.store(-2, holder=until(-1))  # an end before the call doesn't count
    script.store(0, **history[0])
    script.world.now = 0.5
    vigil = Vigil(script, None, SimpleNamespace(name="p0"), script.kinds[0], None)
    for now, entries in enumerate(history[1:], start=1):
        script.store(now, **entries)
    vigil.answered(True)
    assert script.broken == ([] if has_left else ["wait_released"])
