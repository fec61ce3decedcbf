"""Wakes parked actions in the commit that frees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final

from ...ledger.events.catalogue import Type
from ...ledger.events.envelope import Draft, id_of
from ..actions.state import FINAL, MOVES, ActionState
from ..commands import Command, NotLoaded, SubjectCommand, View, Wants
from . import pause
from .base import WAKE_PAGE
from .registry import WAKERS

# A cancelled dependant may have dependants of its own. Each such step costs a load, so one commit
# takes only this many. What is left is listed in `Indexes.WAKING`, where workers find it.
_MAX_STEPS: Final = 10
_ENDINGS: Final = frozenset({Type.SUCCEEDED, Type.FAILED, Type.CANCELLED})


def may_free_others(view: View, events: Sequence[Draft]) -> bool:
    """It is asked about every command, and spares most of them the reaction."""
    for event in events:
        was = view.states.get(event.subject)
        if type(was) is ActionState and (was.line or was.lane or was.awaited):
            return True
    return False


class Waking:
    """The reaction. It follows from the states alone, so it works whatever the config says."""

    def is_caused_by(self, view: View, event: Draft) -> bool:
        was = view.before(event.subject)
        if type(was) is not ActionState:
            return False
        if was.lane == "awake" and event.type != Type.DISPATCHED:  # A dispatch does its own waking.
            return event.type == Type.PARKED or bool(MOVES[event.type].leads_to)
        return event.type in _ENDINGS and bool(was.line or view.state(event.subject).awaited)

    def commands(self, view: View, cause: Draft) -> Iterable[Command]:
        return [Wake(cause.subject, cause.actor)]


@dataclass(slots=True)
class Wake(SubjectCommand):
    """Frees what waits for an action that has changed."""

    actor: str

    def decide(self, view: View) -> Sequence[Draft]:
        events: list[Draft] = []
        changed = [self.subject] if view.state(self.subject) else []
        for step in range(_MAX_STEPS + 1):
            start, missed = len(events), []
            for subject in changed:
                for gate in WAKERS:
                    most = WAKE_PAGE - len(events) if step < _MAX_STEPS else 0
                    try:
                        view.assume(found := gate.wake(view, subject, self.actor, most))
                    except NotLoaded as miss:
                        missed.append(miss.want)
                    else:
                        events += found
            if missed:
                raise NotLoaded.together(missed)
            changed = [event.subject for event in events[start:] if event.type == Type.CANCELLED]
            if not changed:
                break
        return events


@dataclass(slots=True)
class WakeMore:
    """Goes on where a commit left off. `name` is from an item of `Indexes.WAKING`."""

    name: str
    actor: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        pass

    def decide(self, view: View) -> Sequence[Draft]:
        if self.name.startswith("pause:"):
            return pause.clear(view, id_of(self.name), self.actor)
        ended: ActionState | None = view.state(self.name)
        if ended is None or ended.status not in FINAL:
            return ()
        return Wake(self.name, self.actor).decide(view)
