"""The part of admission that needs state: is it a repeat, is it cached, and is there room?"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ...ledger.config.capabilities import Capability
from ...ledger.config.schema import Config
from ...ledger.events.bodies import SALT_BYTES, Body, action_digest
from ...ledger.events.catalogue import Admitted, Gated, Requested, RequestRefused, Succeeded, Type
from ...ledger.events.envelope import Draft
from ...ledger.formats import values
from ...ledger.runtime import tracing
from ...ledger.runtime.garbage_collector import rare_collections
from ...projections import people
from ...projections.actions import cache, reservations
from ...projections.actions.bills import bill_in
from ...projections.actions.evolution import evolve
from ...projections.actions.state import ActionState, action_subject
from ...projections.commands import View, Wants
from ...projections.engine.rounds import Decided
from ...projections.engine.writer import MAX_COMMANDS
from ...projections.gates import dependency, pause
from ...projections.gates import registry as gates
from ...projections.gates.base import Entrant
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import content, record, with_bills
from ...projections.queries.holds import held_in
from ...projections.queries.records import Action
from ..refusals import Refusal, Refused
from . import amendments, gate_terms, repeats, run_checks
from .budget_checks import Coverage
from .origins import Origins
from .reentry import Reentry
from .run_checks import RunFindings
from .series import first_id_of
from .validation import Validated
from .withdrawals import note_repeats

_STEP = 8 * MAX_COMMANDS
_NO_RUN = RunFindings([], None, {}, [])


class Submit:
    """The command that admits or refuses one request. A repeat of one gives no event."""

    __slots__ = (
        "_actor",
        "_budgets",
        "_config",
        "_found",
        "_is_hashed",
        "_made",
        "_runs",
        "_salt",
        "_tenant",
        "_validated",
        "subject",
    )

    def __init__(self, validated: Validated, tenant: str, config: Config, actor: str) -> None:
        self.subject = action_subject(validated.action_id)
        self._validated = validated
        self._found = validated.action_id  # The id under which `decide` last found the request.
        self._budgets = Coverage(
            config, tenant, validated.capability_id, validated.args, validated.run
        )
        self._runs = config.runs
        self._tenant, self._config = tenant, config
        id_, prefix = validated.action_id, validated.capability_id[:200]
        self._is_hashed = id_.startswith(prefix) and bool(first_id_of(id_))
        self._actor = actor
        self._salt = os.urandom(SALT_BYTES)
        # The last body that `decide` made is kept with its content, which spares parsing it.
        self._made: tuple[Body | None, dict[str, Any]] = (None, {})

    def wants(self, wants: Wants, about_now_us: int) -> None:
        validated = self._validated
        wants.likely_new(self.subject)
        if self._is_hashed:
            wants.likely_new(reservations.subject(validated.action_id))
        self._budgets.want(wants, about_now_us)
        if validated.about:
            wants.people_key()
        if validated.capability:
            gates.want(wants, validated.capability)  # The answer says which gate holds it.
            if validated.gates is not gate_terms.NOTHING:
                gates.want_entry(wants, validated.capability, validated.gates.terms)
        if validated.run:
            run_checks.want(wants, validated, self._runs)
        if validated.cache_key:
            cache.want(wants, validated.capability_id, validated.cache_key)
        if validated.search:
            validated.search.wants(wants)

    def decide(self, view: View) -> list[Draft]:
        validated = self._validated
        existing: ActionState | None = view.state(self.subject)
        if (is_gated := validated.gates is not gate_terms.NOTHING) and not validated.refusal:
            self._keep_the_batch_in_order(view)
        if validated.search or self._is_hashed:
            existing = self._search(view, existing)
        if existing is not None and existing.status != "refused":
            refusal = self._differs_from(view, existing)
            return self._corrected_or_refused(view, existing, refusal) if refusal else []
        invalid = validated.refusal
        if is_gated and not invalid:
            invalid = gate_terms.missing_dependency(view, validated.gates.terms)
        hit = self._cached(view)
        for cost in ({},) if hit else (validated.cost, *validated.cheaper):
            run = _NO_RUN
            if validated.run:
                run = run_checks.check(view, validated, cost, self._runs, self._actor)
            refusal = invalid or run.refusal
            if not (refusal or hit):
                refusal = self._budgets.refusal(view, cost)
            if not refusal or refusal.reason != "budget_exceeded":
                break
        if refusal:
            return [*run.events, self._refused(view, refusal, run)]
        counts, windows = ({}, []) if hit else self._budgets.hold(view, cost, self._actor)
        counts |= run.counts
        pause.load(view)  # So the answer is not given from a guess that a pause has outdated.
        if is_gated and not hit:
            return [*run.events, *self._admitted_to_gates(view, cost, counts, run), *windows]
        admitted = self._admitted(view, cost, counts, run, {})
        return [*run.events, admitted, *([self._from_cache(view, hit)] if hit else windows)]

    def _keep_the_batch_in_order(self, view: View) -> None:
        terms = self._validated.gates.terms
        line = [] if terms.order_key is None else [f"line:{terms.order_key}"]
        view.take_turn([*line, *map(action_subject, terms.after)])

    def _admitted_to_gates(
        self, view: View, cost: dict[str, int], counts: dict[str, int], run: RunFindings
    ) -> list[Draft]:
        validated, terms = self._validated, self._validated.gates.at(view.now_us)
        # It ends as it would have done if its dependency had failed a moment later.
        if failed := dependency.first_failed(view, terms.after):
            admitted = self._admitted(view, cost, counts, run, {"not_before": terms.not_before_us})
            action, (id_, ended) = evolve(None, admitted.fact()), failed
            return [
                admitted,
                dependency.cancelled(self.subject, action, self._actor, id_, ended.status),
            ]
        entrant = Entrant(self._capability(), terms, self._actor, bool(validated.approval_reason))
        gated, events = gates.enter(view, entrant)
        return [self._admitted(view, cost, counts, run, gated), *events]

    def _capability(self) -> Capability:
        if (capability := self._validated.capability) is None:
            raise RuntimeError("An undeclared capability passed validation.")
        return capability

    def _search(self, view: View, own: ActionState | None) -> ActionState | None:
        """Finds the same call's action. That has another id if it was amended to these args, or
        if the tool had other defaults."""
        own_id, search = self._validated.action_id, self._validated.search
        self._found = own_id
        if own is None or own.status == "refused":
            reserved = self._is_hashed and reservations.holder(view, own_id)
            self._found = reserved or (search and search.earlier(view)) or own_id
        found: ActionState | None = view.state(action_subject(self._found))
        return found

    def _corrected_or_refused(
        self, view: View, existing: ActionState, refusal: Refusal
    ) -> list[Draft]:
        validated, actor = self._validated, self._actor
        is_comparable = self._found == validated.action_id and view.body(existing.request)
        if is_comparable and amendments.is_correctable(existing, validated, actor):
            at = Reentry(view, self.subject, existing, actor, self._tenant, self._config)
            try:
                return amendments.amend(at, validated, "correction")
            except Refused as refused:
                refusal = Refusal(*refused.args)
        return [self._refused(view, refusal, _NO_RUN)]

    def _cached(self, view: View) -> cache.Hit | None:
        validated, capability = self._validated, self._validated.capability
        if not (validated.cache_key and capability and capability.cache):
            return None
        terms, delay_us = validated.gates
        if validated.approval_reason or terms.after or terms.not_before_us or delay_us:
            return None
        return cache.look_up(view, capability.id, validated.cache_key, capability.cache)

    def _from_cache(self, view: View, hit: cache.Hit) -> Draft:
        data: Succeeded = {
            "origin": "cache",
            "receipt": hit.entry.receipt_id,
            "cached_from": hit.entry.action_id,
            "time": view.now_us if self._validated.run else 0,
        }
        return Type.SUCCEEDED.draft(self.subject, self._actor, data, Body.if_any(output=hit.output))

    def _differs_from(self, view: View, existing: ActionState) -> Refusal | None:
        validated = self._validated
        if validated.args is None:
            return validated.refusal
        body = view.body(existing.request)
        if existing.outcome:
            view.body(existing.outcome)  # This loads it, since `answer` needs it.
        if existing.capability != validated.capability_id:
            changed = ["capability"]
        else:
            if body is None:  # The args were erased and cannot be compared, so nothing may run.
                return self._cannot_be_compared()
            if action_digest(body.salt, validated.capability_id, validated.args) == existing.digest:
                return None
            origins = validated.origins or Origins()
            keys = existing.earlier_requests if amendments.answers_to_earlier_args(existing) else ()
            for earlier in repeats.read_together(view.body, keys):
                if earlier and not repeats.changes(earlier.content(), validated.args, origins):
                    return None  # It was amended since, and its answer says so.
            places = repeats.changes(body.content(), validated.args, origins)
            if not (changed := list(dict.fromkeys(str(place[0]) for place in places))):
                return None
        second = ", or use a new action id for a second action."
        if validated.id_template:
            second = (
                f". The id is made from the template {validated.id_template!r}, so all the "
                "requests that fill it in alike are one action."
            )
        return Refusal(
            "arguments_changed",
            f"Action {self._found!r} already exists ({existing.status}) with other values "
            f"for {values.storable(', '.join(changed), 300)}. Nothing new was started. Send the "
            f"original arguments to read its outcome{second}",
        )

    def _cannot_be_compared(self) -> Refusal | None:
        origins, own = self._validated.origins, self._found == self._validated.action_id
        if not origins or repeats.is_known_by_its_id(origins, under_own_id=own):
            return None
        return Refusal(
            "arguments_changed",
            f"This may repeat action {self._found!r}, whose arguments were erased. Nothing new "
            "was started. If it is a second action, make the call in a new run.",
        )

    def _requested(self, view: View) -> Requested:
        validated = self._validated
        return {
            "capability": validated.capability_id,
            "digest": action_digest(self._salt, validated.capability_id, validated.args or {}),
            "time": view.now_us,
            "run": validated.run,
            "about": people.hashed(view.people_key, validated.about) if validated.about else (),
            "after": validated.gates.terms.after,
            # No config would have admitted it, so `what_if` need not judge it again.
            "foregone": not validated.by_config,
            "rules": validated.rules.rules if validated.rules else (),
        }

    def _body(self, view: View, detail: str | None, warnings: Sequence[str] = ()) -> Body:
        request = self._validated.stored(view.config_digest, detail, warnings)
        self._made = (body := Body.of(request, self._salt)), request
        return body

    def _refused(self, view: View, refusal: Refusal, run: RunFindings) -> Draft:
        data: RequestRefused = {
            **self._requested(view),
            "reason": refusal.reason,
            "watchdog": run.watchdog,
        }
        return Type.REFUSED.draft(self.subject, self._actor, data, self._body(view, refusal.detail))

    def _admitted(
        self,
        view: View,
        cost: dict[str, int],
        counts: dict[str, int],
        run: RunFindings,
        gated: Gated,
    ) -> Draft:
        validated, capability = self._validated, self._capability()
        needs_approval = bool(validated.approval_reason)
        wait_us = capability.approval_ttl_us if needs_approval else capability.start_within_us
        expires_us = wait_us and view.now_us + wait_us
        if gated and wait_us and not needs_approval:  # `start_within` counts from when it is free.
            free_us = max(view.now_us, gated.get("not_before", 0))
            expires_us = 0 if gated.get("waits_for") else free_us + wait_us
        data: Admitted = {
            **self._requested(view),
            **gated,
            "effect": capability.effect,
            "key_ttl": 0 if capability.effect == "once" else capability.key_ttl_us,
            "start_within": capability.start_within_us,
            "approval": needs_approval,
            "approvers": validated.approvers,
            "expires": expires_us,
            "cost": cost,
            "cache_key": validated.cache_key,
            "counts": counts,
            "watchdog": run.watchdog,
            "loop": run.loop,
            "fingerprint": run.fingerprint,
        }
        body = self._body(view, validated.approval_reason, run.warnings)
        return Type.ADMITTED.draft(self.subject, self._actor, data, body)

    def answer(self, tenant: str, decided: Decided) -> Action:
        view, subject = decided.view, self.subject
        own = [event for event in decided.events if event.subject == subject]
        if not own:  # It is a repeat, and the first request may have had another id.
            self._validated.action_id, subject = self._found, action_subject(self._found)
        action_id = self._validated.action_id
        action: ActionState = view.states[subject]
        if own and own[0].type == Type.REFUSED:
            # The caller gets the refusal, and not the existing action that may have the same id.
            action = evolve(None, own[0].fact())
        body = (own[0].body if own else None) or view.body(action.request)
        request = self._made[1] if body is self._made[0] else content(body)
        outcome = content(view.body(action.outcome)) if action.outcome else {}
        revision, bill = decided.revision(subject), bill_in(action)
        capability = self._validated.capability
        held = held_in(view, capability, action) if capability else None
        return record(
            tenant, action_id, revision, action, request, outcome, bill, held, replayed=not own
        )


def commands_for(tenant: TenantLedger, requests: Sequence[Validated], actor: str) -> list[Submit]:
    if trace := tracing.current():
        for validated in requests:
            validated.trace = trace
    return [Submit(item, tenant.name, tenant.config, actor) for item in requests]


async def submit(tenant: TenantLedger, requests: Sequence[Validated], actor: str) -> list[Action]:
    """Returns one answer for each request, in order, once that request is committed."""
    answers: list[Action] = []
    with rare_collections() if len(requests) > MAX_COMMANDS else nullcontext():
        for start in range(0, len(requests), _STEP):
            commands = commands_for(tenant, requests[start : start + _STEP], actor)
            answers += [
                command.answer(tenant.name, decided)
                for command, decided in zip(commands, await tenant.run_all(commands), strict=True)
            ]
    return await completed(tenant, answers)


async def completed(tenant: TenantLedger, answers: Sequence[Action]) -> list[Action]:
    """Every answer of a `Submit` goes through this before its caller gets it."""
    await note_repeats(tenant, answers)
    return await with_bills(tenant, answers)
