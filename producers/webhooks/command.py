"""The command that stores a webhook, with the call facts, settlements and actions it brings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...ledger.events.bodies import Body
from ...ledger.events.envelope import Draft, Type
from ...projections.actions import transitions
from ...projections.actions.evidence import Witness, weigh
from ...projections.actions.state import ActionState, action_subject
from ...projections.commands import View, Wants
from ...projections.webhooks import calls
from ...projections.webhooks.state import WebhookState
from ..actions.admission import Submit
from .deliveries import CallFacts
from .triggers import Settlement


@dataclass(slots=True)
class StoreWebhook:
    subject: str
    source: str
    facts: dict[str, Any]
    body: Body
    call: CallFacts | None
    occurred_us: int | None
    settlements: Sequence[Settlement]
    submits: Sequence[Submit]
    held: bool  # Store it, and leave its settlements and actions for later.

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.likely_new(self.subject)
        if self.call:
            wants.state(calls.subject(self.call.call_id))
        for settlement in self.settlements:
            wants.state(action_subject(settlement.action_id))
        for submit in self.submits:
            submit.wants(wants, about_now_us)

    def decide(self, view: View) -> list[Draft]:
        seen: WebhookState | None = view.state(self.subject)
        if seen is not None and (self.held or not seen.held):
            return []
        data = self.facts | {"time": view.now_us}
        if self.held:
            pending = bool(self.settlements or self.submits)
            return self._received(view, data | {"held": pending or None})
        if seen is None and not self.settlements and not self.submits:
            return self._received(view, data)
        received_us = seen.received_us if seen else view.now_us
        settled = [
            event for item in self.settlements for event in self._settle(view, item, received_us)
        ]
        started = [event for submit in self.submits for event in self._trigger(view, submit)]
        data |= {"settled": _action_ids(settled) or None, "triggered": _action_ids(started) or None}
        if seen is None:
            return [*self._received(view, data), *settled, *started]
        if not settled and not started:
            return []
        return [self._event(Type.WEBHOOK_RECEIVED, self.subject, data), *settled, *started]

    def _event(self, type_: str, subject: str, data: dict[str, Any]) -> Draft:
        return transitions.event(type_, subject, f"source:{self.source}", data)

    def _received(self, view: View, data: dict[str, Any]) -> list[Draft]:
        events = [self._event(Type.WEBHOOK_RECEIVED, self.subject, data)._replace(body=self.body)]
        if self.call:
            facts = {
                "source": self.source,
                "event": self.facts["event"],
                "phase": self.call.phase,
                "transfers": self.call.transfers or None,
                "webhook": self.subject,
                "time": view.now_us,
            }
            events.append(self._event(Type.CALL_REPORTED, calls.subject(self.call.call_id), facts))
        return events

    def _settle(self, view: View, settlement: Settlement, received_us: int) -> list[Draft]:
        subject = action_subject(settlement.action_id)
        action: ActionState | None = view.state(subject)
        if action is None or action.capability != settlement.capability:
            return []
        actor = f"source:{self.source}"
        witness = Witness("webhook", actor, received_us, self.occurred_us, settlement.receipt_id)
        event = weigh(subject, action, settlement.evidence, witness, view.now_us)
        if not isinstance(event, Draft):
            return []
        event.data["webhook"] = self.subject
        view.assume([event])
        return [event]

    def _trigger(self, view: View, submit: Submit) -> Sequence[Draft]:
        events = submit.decide(view)
        view.assume(events)
        return events


def _action_ids(events: Sequence[Draft]) -> list[str]:
    subjects = dict.fromkeys(event.subject.partition(":") for event in events)
    return [id_ for kind, _, id_ in subjects if kind == "action"]
