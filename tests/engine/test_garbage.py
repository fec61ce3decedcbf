"""A worker collects garbage rarely, so the write path must free its rounds without a collection."""

import gc
import weakref

import pytest

from counterfoil.ledger.store.log import Snapshot
from counterfoil.producers.actions.repeats import read_together
from counterfoil.projections import kinds
from counterfoil.projections.commands import RoundState
from counterfoil.projections.engine.rounds import PendingCommand, Round


class Reads:
    def __init__(self, read):
        self.decide = read


@pytest.mark.parametrize(
    "read",
    [lambda view: view.state("action:a"), lambda view: read_together(view.body, ["k", "l"])],
    ids=["one state", "several bodies"],
)
def test_a_command_that_is_put_off_for_a_load_does_not_keep_its_round_alive(read):
    request = PendingCommand(Reads(read), future=None)
    round_ = Round(RoundState(kinds, Snapshot(0, 0, {}, {}, [])), started=0)
    gc.disable()
    try:
        round_.decide(request)
        assert round_.again == [request]
        remembered = weakref.ref(round_)
        del round_
        assert remembered() is None
    finally:
        gc.enable()
