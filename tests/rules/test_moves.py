"""The table of an action's legal moves, which the write path checks and the manual draws."""

import asyncio
from collections import defaultdict
from pathlib import Path

import pytest

from counterfoil.ledger.events.catalogue import TYPES, Type
from counterfoil.projections import kinds
from counterfoil.projections.actions.state import MOVES, NEW, IllegalMove
from counterfoil.projections.commands import RoundState, SubjectCommand
from counterfoil.projections.engine.rounds import PendingCommand, Round
from rules.steps import decide, dispatch, report, submit
from rules.story import given

TERMS = {"attempt": 2, "time": 1, "deadline": 2, "grace": 1}
HISTORIES = {
    "running": [submit(), dispatch()],
    "succeeded": [submit(), dispatch(), report("happened")],
    "failed": [submit(), dispatch(), report("failed")],
    "cancelled": [submit(), decide("cancel")],
    "refused": [submit("r", {"amount": 1_000})],
}


class DispatchRegardless(SubjectCommand):
    def decide(self, view):
        return [Type.DISPATCHED.draft(self.subject, "w9", TERMS)]


def decided_by_the_writer(story, command):
    async def decide_it():
        round_ = Round(RoundState(kinds, story.snapshot([command.subject])), 0)
        round_.decide(pending := PendingCommand(command, asyncio.Future()))
        return round_.changes, pending.future.done() and pending.future.exception()

    return asyncio.run(decide_it())


def diagram():
    arrows = defaultdict(list)
    for type_, move in MOVES.items():
        for before in [NEW] if type_ == Type.REFUSED else move.follows:
            for after in move.leads_to:
                if after != before:
                    arrows[before.replace(NEW, "[*]"), after].append(type_.removeprefix("action."))
    lines = [f"    {a} --> {b}: {', '.join(names)}" for (a, b), names in arrows.items()]
    return "\n".join(["stateDiagram-v2", *lines])


def test_every_event_of_an_action_has_its_moves():
    assert MOVES.keys() == {name for name in TYPES if name.startswith("action.")} | {Type.ERASED}


@pytest.mark.parametrize("status", HISTORIES)
def test_the_write_path_refuses_an_illegal_move_and_commits_none_of_it(status):
    changes, error = decided_by_the_writer(
        given(*HISTORIES[status]), DispatchRegardless("action:r")
    )
    assert changes == [] and isinstance(error, IllegalMove)
    assert str(error) == f"action.dispatched cannot follow the status {status} of action:r."


def test_the_write_path_takes_a_legal_move():
    changes, error = decided_by_the_writer(given(submit()), DispatchRegardless("action:r"))
    assert len(changes) == 1 and not error


def test_a_replay_takes_whatever_a_release_wrote():
    action = given(*HISTORIES["failed"]).action()
    (event,) = DispatchRegardless("action:r").decide(None)
    assert kinds.evolve(action, event.fact()).status == "running"


def test_the_manual_draws_the_table():
    page = (Path(__file__).parents[2] / "docs/guarantees.md").read_text()
    assert f"```mermaid\n{diagram()}\n```" in page, f"Paste this into the page:\n{diagram()}"
