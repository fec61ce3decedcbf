"""An action with all that a person needs in order to decide about it."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from ...ledger.events import Entry, Type
from ...ledger.log import parse_state
from ...projections import fold
from ...projections.action_queries import needs_person, no_such_action, records, subject_of
from ...projections.actions import WAITING, ActionState
from ...projections.config_queries import config_of
from ...projections.event_queries import event_records
from ...projections.ledger import TenantLedger
from ...projections.records import Action, Event
from .visit import Visit

_LATEST_EVENTS: Final = 5  # A day of look-ups is over a thousand, and the timeline has them all.


class Case(NamedTuple):
    action: Action
    state: ActionState
    description: str
    needs_person: bool
    evidence: list[Event]  # The latest, while its outcome is unknown.

    @property
    def verbs(self) -> list[str]:
        """What is worth offering. The ledger has the last word."""
        state = self.state
        if state.status == "awaiting_approval":
            return ["approve", "deny"]
        if state.status == "unknown" or state.pending:
            return ["resolve"]
        if state.status == "failed" and not state.contradicted:
            return ["retry"]
        return ["cancel"] if state.status in WAITING else []


async def cases_of(visit: Visit, tenant: TenantLedger, ids: Sequence[str]) -> list[Case]:
    config, cases = await config_of(tenant), []
    bodies = visit.may("read bodies or the config")
    stored = (await tenant.read(list(map(subject_of, ids)))).fields
    for action_id, (subject, found) in zip(ids, stored.items(), strict=True):
        if found is None:
            raise no_such_action(action_id)
        # The digest and the args come from one reading, so that what is approved is what is shown.
        seq, payload = parse_state(found)
        state: ActionState = fold.decode(subject, payload)
        (action,) = await records(tenant, [(action_id, state)])
        entries = await _latest(tenant, seq) if state.status == "unknown" else []
        capability = config.by_id.get(state.capability)
        cases.append(
            Case(
                action,
                state,
                capability.description if capability else "",
                needs_person(state, config),
                await event_records(tenant, entries, bodies=bodies),
            )
        )
    return cases


async def _latest(tenant: TenantLedger, seq: int) -> list[Entry]:
    entries: list[Entry] = []
    while seq and len(entries) < _LATEST_EVENTS:
        (entry,) = await tenant.log.entries(seq - 1, 1)
        if entry.fact.type in (Type.ADMITTED, Type.APPROVED):
            break
        entries.insert(0, entry)
        seq = entry.prev
    return entries
