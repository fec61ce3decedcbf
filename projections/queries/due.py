"""Which due actions are worth dispatching. This only saves effort: `Dispatch` has the last word."""

from collections.abc import Sequence

from ...ledger.config.capabilities import Capability
from ...ledger.store.indexes import Item
from ...ledger.store.log import Snapshot
from .. import kinds
from ..actions import gates
from ..commands import RoundState, View, Wants
from ..engine.writer import MAX_COMMANDS


def gate_fields(capability: Capability) -> list[str]:
    """Names the fields that `startable` needs in its snapshot."""
    gates.want(wants := Wants(), capability)
    return [*wants.fields, *wants.counters]


def startable(capability: Capability, snapshot: Snapshot, due: Sequence[Item]) -> list[Item]:
    view = View(RoundState(kinds, snapshot), snapshot.now_us)
    # The commands of a batch are dated a microsecond apart, so the last can be ahead of the clock.
    latest_us = snapshot.now_us + MAX_COMMANDS
    return [
        item
        for count, item in enumerate(due, 1)
        if item.time_us <= latest_us and gates.let_through(view, capability, count)
    ]
