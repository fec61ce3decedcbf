"""Reads actions by their ids, as they stand or once they have finished."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ...ledger.errors import NotFound, StoreUnavailable
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.envelope import Entry, id_of
from ...ledger.events.idempotency import idempotency_key
from ...ledger.formats.units import local_clock, to_datetime
from ...ledger.formats.values import id_problem
from .. import kinds
from ..actions.bills import Bill, bill_in, bill_of
from ..actions.indexes import Indexes
from ..actions.state import FINAL, STATUSES, ActionState, action_subject
from ..gates.base import Held
from ..ledger import TenantLedger
from . import holds
from .pages import (
    MAX_PAGE,
    Revision,
    count,
    load_revisions,
    not_found,
)
from .records import Action
from .stalls import Explainer, all_wait_for_people, needs_person

_FIRST_LOOK_SECONDS = 1  # A wait in which nothing happens for this long is looked into.
_LAST_LOOK_SECONDS = 16
# For this long, a wait folds the events that it hears of, and saves reading the state again. It is
# short, since a store that has lost events can give their seqs to other ones.
_FOLLOW_SECONDS = 0.5

_Found = dict[str, Revision[ActionState]]  # The keys are subjects.


def no_such_action(action_id: str) -> NotFound:
    return not_found("action", action_id)


def subject_of(action_id: str) -> str:
    """Raises NotFound for an id from outside that no action could have."""
    if id_problem(action_id := str(action_id), "action_id"):
        raise no_such_action(action_id)
    return action_subject(action_id)


def record(
    tenant: str,
    action_id: str,
    revision: int,
    action: ActionState,
    request: Mapping[str, Any],
    outcome: Mapping[str, Any],
    bill: Bill | None,
    held: Held | None,
    *,
    replayed: bool = False,
) -> Action:
    """`request` and `outcome` are the contents of the action's two bodies.

    A record that is made without a bill must go through `with_bills`.
    """
    succeeded, approvals = action.status == "succeeded", action.approvals
    explained_at_admission = action.status in ("refused", "awaiting_approval")
    receipt = None
    if succeeded:
        receipt_id = action.receipt_or_pending_id
        receipt = {"id": receipt_id, "origin": action.origin, "output": outcome.get("output")}
    return Action.model_validate(
        {
            "action_id": action_id,
            "tenant": tenant,
            "capability": action.capability,
            "args": request.get("args"),
            "digest": action.digest,
            "run": action.run or None,
            "status": action.status,
            "reason": action.reason or None,
            "detail": (request if explained_at_admission else outcome).get("detail"),
            "attempts": action.attempts,
            "replayed": replayed,
            "receipt": receipt,
            "pending_id": None if succeeded else action.receipt_id or None,
            "contradicted": bool(action.contradicted),
            "requested_by": action.requester,
            "decided_by": action.decided_by or None,
            "created_at": to_datetime(action.created_us),
            "next_attempt_at": to_datetime(action.due_us) if action.due_us else None,
            "watchdog": action.watchdog or None,
            "warnings": request.get("warnings", ()),
            "rule_trace": request.get("rule_trace", ()),
            "revision": revision,
            "idempotency_key": idempotency_key(tenant, action_id, action.key_number),
            "config_digest": request.get("config"),
            "not_before": to_datetime(action.not_before_us) if action.not_before_us else None,
            "after": action.after,
            "approved_by": approvals,
            "amended": bool(action.amended_us),
            **(_billed(bill, approvals) if bill else {}),
            **(holds.record_fields(held) if held else {}),
        }
    )


def content(body: Body | None) -> dict[str, Any]:
    return body.content() if body else {}


async def _states(tenant: TenantLedger, subjects: Sequence[str]) -> _Found:
    found: _Found = {}
    for start in range(0, len(subjects), MAX_PAGE):
        found |= await load_revisions(tenant, subjects[start : start + MAX_PAGE])
    for subject in subjects:
        if subject not in found:
            raise no_such_action(id_of(subject))
    return found


async def _records_of(tenant: TenantLedger, found: _Found) -> list[Action]:
    every = [(id_of(subject), revision) for subject, revision in found.items()]
    return [action for action, _ in await records_with_requests(tenant, every)]


async def records_with_requests(
    tenant: TenantLedger, every: Sequence[tuple[str, Revision[ActionState]]]
) -> list[tuple[Action, dict[str, Any]]]:
    """Takes ids with their states. Each record comes with the content of its request's body."""
    result = []
    for start in range(0, len(every), MAX_PAGE):
        page = every[start : start + MAX_PAGE]
        keys = [key for _, (_, action) in page for key in (action.request, action.outcome) if key]
        seqs = [seq for _, (seq, action) in page if bill_in(action) is None]
        bodies, found = await asyncio.gather(tenant.log.bodies(keys), tenant.log.chains(seqs))
        chains = dict(zip(seqs, found, strict=True))
        erased = [seq for _, (seq, a) in page if not bodies[a.request] and seq not in chains]
        chains |= zip(erased, await tenant.log.chains(erased), strict=True)
        waits = await holds.held_among(tenant, [action for _, (_, action) in page])
        for (id_, (seq, action)), held in zip(page, waits, strict=True):
            request = content(bodies[action.request]) or {"config": _config_in(chains[seq], action)}
            outcome = content(bodies.get(action.outcome))
            bill = bill_in(action) or bill_of(chains[seq])
            made = record(tenant.name, id_, seq, action, request, outcome, bill, held)
            result.append((made, request))
    return result


def _config_in(chain: Sequence[Entry], action: ActionState) -> str | None:
    """An action's events still name its config after the body of its request has been erased."""
    own = (e.fact for e in chain if body_key(e.fact.body_digest) == action.request)
    return next((fact.data.get("config") for fact in own), None)


async def with_bills(tenant: TenantLedger, actions: Sequence[Action]) -> list[Action]:
    """Completes the records that were made without reading their events."""
    seqs = [action.revision for action in actions if action.final and not action.finished_at]
    if not seqs:  # Nearly every submit comes this way.
        return list(actions)
    bills = dict(zip(seqs, map(bill_of, await tenant.log.chains(seqs)), strict=True))
    return [
        action.model_copy(update=_billed(bills[action.revision], action.approved_by))
        if action.final and not action.finished_at
        else action
        for action in actions
    ]


def _billed(bill: Bill, approvals: Sequence[str]) -> dict[str, Any]:
    finished_at = to_datetime(bill.finished_us) if bill.finished_us else None
    approved_by = list(approvals or filter(None, [bill.approver]))
    return {"cost": bill.cost(), "finished_at": finished_at, "approved_by": approved_by}


async def get_action(tenant: TenantLedger, action_id: str) -> Action:
    return (await get_actions(tenant, [action_id]))[0]


async def get_actions(tenant: TenantLedger, action_ids: Sequence[str]) -> list[Action]:
    """Returns one record for each distinct id, in order."""
    return await _records_of(tenant, await _states(tenant, list(map(subject_of, action_ids))))


async def count_by_status(tenant: TenantLedger) -> dict[str, int]:
    sizes = await count(tenant, [Indexes.status(status) for status in STATUSES])
    return dict(zip(STATUSES, sizes, strict=True))


async def wait_for(
    tenant: TenantLedger,
    action_ids: Sequence[str],
    timeout: float | None,
    *,
    stop_for_person: bool = False,
    tell: Callable[[str], None] | None = None,
) -> list[Action]:
    """Returns the actions once all are final, or as they stand at the timeout.

    If a gate holds the wait up, `tell` gets a sentence about it.
    """
    states = await await_states(
        tenant, action_ids, timeout, stop_for_person=stop_for_person, tell=tell
    )
    return await _records_of(tenant, states)


def _followed(states: _Found, heard: Mapping[str, Sequence[Entry]]) -> _Found:
    """Gives the new state of each action whose events follow on from its old one with no gap."""
    found: _Found = {}
    for subject, entries in heard.items():
        seq, action = states[subject]
        for entry in entries:
            if entry.prev == seq:
                seq, action = entry.seq, kinds.evolve(action, entry.fact)
        if entries and seq == entries[-1].seq > states[subject].seq:
            found[subject] = Revision(seq, action)
    return found


async def await_states(
    tenant: TenantLedger,
    action_ids: Sequence[str],
    timeout: float | None,
    *,
    stop_for_person: bool,
    progress: Callable[[int, int], None] | None = None,
    tell: Callable[[str], None] | None = None,
) -> _Found:
    def unfinished(states: _Found) -> set[str]:
        return {
            subject
            for subject, (_, action) in states.items()
            if action.status not in FINAL
            and not (stop_for_person and needs_person(action, tenant.config))
        }

    async def changes() -> dict[str, list[Entry]]:
        """Gives none if only people can take the actions further."""
        seconds = _FIRST_LOOK_SECONDS
        while explainer or stop_for_person:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await watch.changes()
            seconds = min(2 * seconds, _LAST_LOOK_SECONDS)
            held = {subject: one.state for subject, one in states.items() if subject in waiting}
            with suppress(StoreUnavailable):
                if stop_for_person and await all_wait_for_people(tenant, held):
                    return {}
                if explainer:
                    await explainer.explain(tenant, list(held))
        return await watch.changes()

    explainer = Explainer(tell) if tell else None
    subjects = list(dict.fromkeys(map(subject_of, action_ids)))
    async with tenant.tail.watch(subjects) as watch:
        follow_until = local_clock() + _FOLLOW_SECONDS
        states = await _states(tenant, subjects)
        waiting = unfinished(states)
        try:
            async with asyncio.timeout(timeout):
                while waiting:
                    if progress:
                        progress(len(subjects) - len(waiting), len(subjects))
                    if not (changed := await changes()):
                        break
                    fresh = _followed(states, changed) if local_clock() < follow_until else {}
                    try:
                        fresh |= await _states(tenant, list(changed.keys() - fresh.keys()))
                    except StoreUnavailable:
                        continue  # Once the store is back, the watch reports every subject again.
                    states |= fresh
                    waiting -= changed.keys()
                    waiting |= unfinished(fresh)
        except TimeoutError:
            states |= await _states(tenant, list(waiting))
    return states
