"""The part of admission that needs state: is it a repeat, and does a budget have room?"""

import os
from collections.abc import Sequence
from typing import Any

from ..ledger import values
from ..ledger.bodies import SALT_BYTES, Body, action_digest
from ..ledger.config import Budget
from ..ledger.events import Draft, Fact, Type
from ..projections import actions, budgets
from ..projections.action_queries import content, record
from ..projections.actions import ActionState
from ..projections.ledger import TenantLedger
from ..projections.records import Action
from ..projections.view import View, Wants
from ..projections.writer import MAX_COMMANDS, Decided
from .refusals import Refusal
from .screening import Screened

_STEP = 8 * MAX_COMMANDS


class Submit:
    __slots__ = ("_actor", "_budgets", "_salt", "_screened", "subject")

    def __init__(self, screened: Screened, covering: Sequence[Budget], actor: str) -> None:
        self.subject = actions.subject(screened.action_id)
        self._screened = screened
        self._budgets = covering
        self._actor = actor
        self._salt = os.urandom(SALT_BYTES)

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.likely_new(self.subject)
        budgets.want(wants, budgets.lines(self._budgets, about_now_us))

    def decide(self, view: View) -> list[Draft]:
        screened = self._screened
        existing: ActionState | None = view.state(self.subject)
        if existing is not None and existing.status != "refused":
            refusal = self._differs_from(view, existing)
            return [self._refused(view, refusal)] if refusal else []
        if screened.refusal:
            return [self._refused(view, screened.refusal)]
        lines = budgets.lines(self._budgets, view.now_us)
        if shortfall := budgets.shortfall(view, lines, screened.cost):
            return [self._refused(view, Refusal("budget_exceeded", shortfall))]
        return [self._admitted(view, budgets.hold(lines, screened.cost))]

    def _differs_from(self, view: View, existing: ActionState) -> Refusal | None:
        screened = self._screened
        if screened.args is None:
            return screened.refusal
        body = view.body(existing.request)
        if existing.outcome:
            view.body(existing.outcome)  # For the answer.
        if body is None:  # Erased. Nothing can be compared, so nothing may run.
            return None
        if action_digest(body.salt, screened.capability_id, screened.args) == existing.digest:
            return None
        changed = _changed_fields(body.content()["args"], screened.args)
        if existing.capability != screened.capability_id:
            changed = ["capability"]
        return Refusal(
            "arguments_changed",
            f"Action {screened.action_id!r} already exists ({existing.status}) with other values "
            f"for {values.storable(', '.join(changed), 300)}. Nothing new was started. Send the "
            "original arguments to read its outcome, or use a new action id for a second action.",
        )

    def _content(self, detail: str | None) -> dict[str, Any]:
        content: dict[str, Any] = {"args": self._screened.args}
        if self._screened.about:
            content["about"] = self._screened.about
        if detail:
            content["detail"] = detail
        return content

    def _draft(self, view: View, type_: str, terms: dict[str, Any], detail: str | None) -> Draft:
        screened = self._screened
        data = {
            "capability": screened.capability_id,
            "digest": action_digest(self._salt, screened.capability_id, screened.args or {}),
            "time": view.now_us,
            **terms,
        }
        if screened.run:
            data["run"] = screened.run
        body = Body.of(self._content(detail), self._salt)
        return Draft(type_, self.subject, self._actor, data, body)

    def _refused(self, view: View, refusal: Refusal) -> Draft:
        return self._draft(view, Type.REFUSED, {"reason": refusal.reason}, refusal.detail)

    def _admitted(self, view: View, holds: dict[str, int]) -> Draft:
        screened, capability = self._screened, self._screened.capability
        if capability is None:
            raise RuntimeError("An undeclared capability passed screening.")
        wait_us = capability.approval_ttl_us if screened.asks else capability.start_within_us
        optional = {
            "key_ttl": capability.effect != "once" and capability.key_ttl_us,
            "start_within": capability.start_within_us,
            "approval": bool(screened.asks),
            "expires": wait_us and view.now_us + wait_us,
            "cost": screened.cost,
            "counts": holds,
        }
        terms = {"effect": capability.effect} | {k: v for k, v in optional.items() if v}
        return self._draft(view, Type.ADMITTED, terms, screened.asks)

    def answer(self, tenant: str, decided: Decided) -> Action:
        view, action_id = decided.view, self._screened.action_id
        action: ActionState = view.states[self.subject]
        if not decided.events:
            request = content(view.body(action.request))
            outcome = content(view.body(action.outcome)) if action.outcome else {}
            return record(tenant, action_id, action, request, outcome, replayed=True)
        event = decided.events[0]
        if event.type == Type.ADMITTED:
            return record(tenant, action_id, action, self._content(self._screened.asks), {})
        # A refusal answers for itself, even where the id belongs to an action that goes on.
        refusal = actions.evolve(None, Fact(event.type, event.subject, event.actor, event.data, ""))
        return record(tenant, action_id, refusal, content(event.body), {})


def _changed_fields(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [
        name
        for name in {**before, **after}
        if name not in before
        or name not in after
        or values.canonical(before[name]) != values.canonical(after[name])
    ]


def command_for(tenant: TenantLedger, screened: Screened, actor: str) -> Submit:
    covering = tenant.config.budgets_over(tenant.name, screened.capability_id)
    return Submit(screened, covering, actor)


async def submit(tenant: TenantLedger, requests: Sequence[Screened], actor: str) -> list[Action]:
    """One answer for each request, in order. Each is committed before it is answered."""
    answers: list[Action] = []
    for start in range(0, len(requests), _STEP):
        commands = [command_for(tenant, item, actor) for item in requests[start : start + _STEP]]
        answers += [
            command.answer(tenant.name, decided)
            for command, decided in zip(commands, await tenant.run_all(commands), strict=True)
        ]
    return answers
