"""What a person can decide about an action: approve, deny, cancel, retry, resolve."""

import asyncio
import getpass
from dataclasses import dataclass
from typing import Any, Literal

from ..ledger import values
from ..ledger.config import Config
from ..ledger.errors import Conflict, InputError
from ..ledger.events import Draft, Type
from ..ledger.evidence import Evidence
from ..ledger.units import SECOND, format_time
from ..projections import budgets, run_limits, runs, transitions
from ..projections.action_queries import get_action, no_such_action, subject_of
from ..projections.actions import WAITING, ActionState
from ..projections.config_queries import config_of
from ..projections.ledger import TenantLedger
from ..projections.outcomes import Judge
from ..projections.records import Action
from ..projections.view import View, Wants
from .requests import text_field

Verb = Literal["approve", "deny", "cancel", "retry", "resolve"]

_MAX_NOTE_CHARS = 10_000
_WORTH_WAITING_US = 3 * SECOND


class OwnAction(Conflict):
    """An approval by whoever asked."""


class _TooEarly(Conflict):
    def __init__(self, message: str, wait_us: int) -> None:
        super().__init__(message)
        self.wait_us = wait_us


@dataclass(frozen=True)
class Decision:
    verb: Verb
    action_id: str
    by: str | None = None
    note: str | None = None
    digest: str | None = None  # approve
    outcome: str | None = None  # resolve
    receipt: str | None = None  # resolve


async def apply(tenant: TenantLedger, decision: Decision) -> Action:
    """The action afterwards. Raises Conflict, saying who decided what, if it does not apply."""
    decision = _checked(decision)
    command = _Decide(decision, tenant.name, await config_of(tenant))
    try:
        decided = await tenant.run(command)
    except _TooEarly as early:
        if early.wait_us > _WORTH_WAITING_US:
            raise Conflict(str(early)) from None
        await asyncio.sleep(early.wait_us / SECOND)
        decided = await tenant.run(command)
    if decided.events and decided.events[0].data.get("reason") == "expired":
        raise Conflict(f"Action {decision.action_id!r} had expired, and is now cancelled.")
    return await get_action(tenant, decision.action_id)


def _checked(decision: Decision) -> Decision:
    texts: dict[str, Any] = {name: text_field(vars(decision), name) for name in vars(decision)}
    texts["action_id"] = texts["action_id"] or ""
    decision = Decision(**texts)
    for name, text in (("by", decision.by), ("receipt", decision.receipt)):
        if text is not None and (problem := values.id_problem(text, name)):
            raise InputError(problem)
    if decision.note and values.storable(decision.note, _MAX_NOTE_CHARS) != decision.note:
        raise InputError(f"A note is valid Unicode of at most {_MAX_NOTE_CHARS} characters.")
    if decision.verb == "resolve":
        if decision.outcome not in ("succeeded", "failed"):
            raise InputError("An action is resolved as `succeeded` or as `failed`.")
        if not (decision.note or "").strip():
            raise InputError("Resolving needs a note that says how the outcome is known.")
        if decision.receipt and decision.outcome == "failed":
            raise InputError("What did not happen has no receipt. Leave the receipt out.")
    return decision


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "operator"


class _Decide:
    def __init__(self, decision: Decision, tenant: str, config: Config) -> None:
        self._decision = decision
        self._subject = subject_of(decision.action_id)
        self._by = decision.by or login_name()
        self._tenant = tenant
        self._config = config

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self._subject)

    def decide(self, view: View) -> list[Draft]:
        action: ActionState | None = view.state(self._subject)
        if action is None:
            raise no_such_action(self._decision.action_id)
        rules = {
            "approve": self._approve,
            "deny": self._deny,
            "cancel": self._cancel,
            "retry": self._retry,
            "resolve": self._resolve,
        }
        return rules[self._decision.verb](view, action)

    def _conflict(self, action: ActionState, rule: str) -> Conflict:
        history = ""
        if action.status == "cancelled":
            how = {"approval_denied": "denied", "cancelled": "cancelled"}.get(action.reason)
            history = f" ({how} by {action.decided_by})" if how else f" ({action.reason})"
        elif action.decided_by:
            history = f" (approved by {action.decided_by})"
        return Conflict(
            f"Action {self._decision.action_id!r} is {action.status}{history}. {rule} "
            "Nothing was changed."
        )

    def _approve(self, view: View, action: ActionState) -> list[Draft]:
        digest = self._decision.digest
        if digest is not None and digest != action.digest:
            raise self._conflict(action, "That is not its digest; read the action again.")
        if action.status != "awaiting_approval":
            if action.decided_by == self._by and action.status != "cancelled":
                return []  # The same approval, sent again.
            raise self._conflict(action, "Only an action that awaits approval can be approved.")
        if self._by == action.requester:
            raise OwnAction(
                str(self._conflict(action, "Whoever asked for an action cannot approve it."))
            )
        if transitions.has_expired(action, view.now_us):
            return [transitions.expired(self._subject, action, self._by)]
        data = {"digest": action.digest} | transitions.queueing(
            action, view.now_us, action.expires_us
        )
        return [self._event(Type.APPROVED, data)]

    def _deny(self, view: View, action: ActionState) -> list[Draft]:
        if action.reason == "approval_denied" and action.decided_by == self._by:
            return []
        if action.status != "awaiting_approval":
            raise self._conflict(action, "Only an action that awaits approval can be denied.")
        return [self._cancelled(action, "approval_denied", "Denied")]

    def _cancel(self, view: View, action: ActionState) -> list[Draft]:
        if action.reason == "cancelled" and action.decided_by == self._by:
            return []
        if action.status not in WAITING:
            raise self._conflict(action, "Only an action that is still waiting can be cancelled.")
        return [self._cancelled(action, "cancelled", "Cancelled")]

    def _cancelled(self, action: ActionState, reason: str, done: str) -> Draft:
        note = self._decision.note
        detail = f"{done} by {self._by}" + (f": {note}" if note else ".")
        return transitions.cancelled(self._subject, action, self._by, reason, detail, note)

    def _retry(self, view: View, action: ActionState) -> list[Draft]:
        if action.status != "failed":
            advice = (
                " Find out what happened, and resolve it." if action.status == "unknown" else ""
            )
            raise self._conflict(action, f"Only a failed action can be retried.{advice}")
        if action.contradicted:
            raise self._conflict(action, "Later evidence says that it happened after all.")
        if view.body(action.request) is None:
            raise self._conflict(action, "Its arguments were erased. Submit it under a new id.")
        if action.capability not in self._config.by_id:  # Its budgets could not be known.
            raise self._conflict(action, self._config.undeclared(action.capability))
        covering = self._config.budgets_over(self._tenant, action.capability)
        lines = budgets.lines(covering, view.now_us)
        if shortfall := budgets.shortfall(view, lines, action.cost):
            raise self._conflict(action, shortfall)
        counts = budgets.hold(lines, action.cost) | self._run_holds(view, action)
        data = transitions.queueing(action, view.now_us)
        return [self._event(Type.RETRIED, data | {"counts": counts})]

    def _run_holds(self, view: View, action: ActionState) -> dict[str, int]:
        """Only what the action costs is weighed: a person asks for this, and not the agent."""
        run = view.state(runs.subject(action.run)) if action.run else None
        if run is None:
            return {}
        limits = run_limits.limits_of(run, self._config.runs.limits)
        limits = {name: limit for name, limit in limits.items() if action.cost.get(name)}
        if shortfall := run_limits.shortfall(view, action.run, run, limits, action.cost):
            raise self._conflict(action, shortfall)
        return run_limits.hold(action.run, action.cost)

    def _resolve(self, view: View, action: ActionState) -> list[Draft]:
        decision = self._decision
        if action.status != "unknown" and not action.pending:
            raise self._conflict(action, "Only an unknown or a pending action can be resolved.")
        if decision.outcome == "succeeded":
            evidence = Evidence("happened", receipt_id=decision.receipt or "", note=decision.note)
        else:
            self._require_quiet(view, action)
            detail = f"Resolved as failed by {self._by}: {decision.note}"
            evidence = Evidence("failed", "resolved_failed", detail, note=decision.note)
        judge = Judge(self._subject, action, evidence, self._by, view.now_us)
        return [judge.from_outside("operator")]

    def _require_quiet(self, view: View, action: ActionState) -> None:
        if (action.worker or action.reason == "timeout") and view.now_us < action.quiet_us:
            until = format_time(action.quiet_us + SECOND)
            rule = f"Its last attempt could still take effect until {until}; check again then."
            raise _TooEarly(str(self._conflict(action, rule)), action.quiet_us - view.now_us)

    def _event(self, type_: str, data: dict[str, object]) -> Draft:
        return transitions.event(
            type_, self._subject, self._by, data, {"note": self._decision.note}
        )
