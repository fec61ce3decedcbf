"""What a worker works out from one read: which due actions to try, and when to look again."""

import pytest

from counterfoil.ledger.formats.units import SECOND
from counterfoil.ledger.store.indexes import Item
from counterfoil.ledger.store.log import Snapshot
from counterfoil.projections.engine.writer import MAX_COMMANDS
from counterfoil.projections.queries.due import gate_fields, may_start_by, next_room_us, startable

HOURLY = {"rate": {"limit": 1, "per": "1h"}}
HOUR = 3_600 * SECOND
OVERDUE = Item(1, "a")


def read(scene):
    capability = scene.dispatcher.capability
    return capability, scene.run(scene.tenant.read(gate_fields(capability)))


def after_one_start(scene):
    scene.submit("first")
    scene.turn()
    return read(scene)


def test_an_action_that_its_batch_dated_just_ahead_of_the_clock_is_tried(scene):
    capability = scene().dispatcher.capability
    due = [Item(1_000 + MAX_COMMANDS, "a"), Item(1_001 + MAX_COMMANDS, "b")]
    assert startable(capability, Snapshot(1_000, 1, {"pause:all": None}, {}, []), due) == due[:1]


@pytest.mark.parametrize(
    ("paused", "notifies", "is_tried"),
    [("tenant", True, True), ("tenant", False, False), ("capability", True, False)],
)
def test_a_capability_that_notifies_passes_the_tenants_pause_but_not_its_own(
    scene, paused, notifies, is_tried
):
    scene = scene()
    scene.pause(scene.name if paused == "capability" else None)
    notifying = [scene.name] if notifies else []
    assert bool(startable(*read(scene), [OVERDUE], notifying)) == is_tried
    assert may_start_by(*read(scene), OVERDUE, notifying, 2**62) == is_tried


def test_a_capability_that_notifies_still_keeps_to_its_rate(scene):
    scene = scene(**HOURLY)
    assert startable(*after_one_start(scene), [OVERDUE], [scene.name]) == []


def test_an_action_may_start_once_it_is_due_and_a_rate_has_room_for_one(scene):
    scene = scene(**HOURLY)
    due = Item(500, "a")
    assert [may_start_by(*read(scene), due, (), by) for by in (499, 500)] == [False, True]
    assert next_room_us(*read(scene), [due, Item(900, "b")]) == 500

    capability, snapshot = after_one_start(scene)
    room_us = next_room_us(capability, snapshot, [due])
    assert room_us == pytest.approx(snapshot.now_us + HOUR, abs=HOUR / 10)
    answers = [may_start_by(capability, snapshot, due, (), by) for by in (room_us - 1, room_us)]
    assert answers == [False, True]


def test_no_time_is_given_without_a_rate_or_an_action_or_while_a_gate_has_no_end(scene):
    plain, limited = scene(), scene(**HOURLY)
    assert next_room_us(*read(plain), [OVERDUE]) == next_room_us(*read(limited), []) == 0
    limited.pause()
    assert next_room_us(*read(limited), [OVERDUE]) == 0
