"""What history's tables answer, on both databases."""

import asyncio

import pytest

from counterfoil.ledger.errors import LogDamaged, StoreError
from counterfoil.ledger.history.database import Database
from counterfoil.ledger.history.tables import Projections, Standing, Step, TenantTables
from counterfoil.ledger.store.indexes import Range, member
from counterfoil.ledger.store.log import FIELDS


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def tables(run, history_url, tmp_path):
    database = Database(history_url, tmp_path)
    yield TenantTables(database, "default")
    run(database.close())


def event(seq, type_=b"action.succeeded"):
    values = [b"1", b"%d" % seq, b"0", type_, b"action:a", b"me", b"{}", b""]
    return b"%d-0" % seq, [part for pair in zip(FIELDS, values, strict=True) for part in pair]


def test_each_range_of_one_read_keeps_its_own_order_and_limit(run, tables):
    members = {member(index, time, index): True for index in "ab" for time in (1, 2, 3)}
    run(tables.append(Standing(), Step(projections=Projections(members=members))))
    ranges = [Range("b", 2), Range("a", 2, reverse=True), Range("c", 2), Range("a", 2), Range("b")]
    assert run(tables.read(ranges=ranges)).ranges == [
        [(1, "b"), (2, "b")],
        [(3, "a"), (2, "a")],
        [],
        [(1, "a"), (2, "a")],
        [(1, "b")],
    ]


def test_changes_that_are_written_twice_are_counted_once(run, tables):
    run(tables.append(Standing(), Step()))
    spare, members = run(tables.new_generation()), [member("s:a", n, "x") for n in range(1_300)]
    for changes in (dict.fromkeys(members, True), dict.fromkeys(members[:700], False)):
        for _ in range(2):
            run(spare.write(Projections(members=changes, tallied=("s:",))))
    assert run(spare.swap_in(0))
    assert run(tables.sizes([Range("s:a")], ("s:",))) == (0, [600])


def test_eviction_reads_neither_past_a_gap_nor_an_event_of_a_newer_release(run, tables):
    run(tables.append(Standing(), Step([event(1), event(3), event(4, b"action.new")])))
    with pytest.raises(LogDamaged, match="missing events"):
        run(tables.links(0, 3))
    with pytest.raises(StoreError, match="Upgrade"):
        run(tables.links(2, 4))
