"""Whether a worker may start an attempt. Only the one whose dispatch commits runs the handler."""

from dataclasses import dataclass
from typing import Final

from ...ledger.config.capabilities import Capability
from ...ledger.events.bodies import Body
from ...ledger.events.catalogue import Dispatched, Effect, Type, Unsettled
from ...ledger.events.envelope import Draft, id_of
from ..commands import View, Wants
from ..limits import circuits
from . import gates, transitions
from .state import WAITING, ActionState

_CAUTION: Final[dict[Effect, int]] = {"none": 0, "idempotent": 1, "once": 2}


@dataclass(slots=True)
class Dispatch:
    subject: str
    request: str  # The key of the body with the args, if it is known. It then loads with the state.
    capability: Capability
    worker: str
    grace_us: int
    jitter: float  # A random factor near 1, by which the backoff is multiplied.

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self.subject)
        if self.request:
            wants.bodies.add(self.request)
        gates.want(wants, self.capability)

    def decide(self, view: View) -> list[Draft]:
        action: ActionState | None = view.state(self.subject)
        if action is None or not (action.due_us or action.status in WAITING):
            return []  # Tokens repeat; a repeat must change nothing.
        if ending := self._instead(view, action):
            return [ending]
        if not 0 < action.due_us <= view.now_us or not gates.let_through(view, self.capability):
            return []
        terms = self._terms(view, action)
        events = [Type.DISPATCHED.draft(self.subject, self.worker, terms)]
        if self.capability.circuit:
            until_us = terms["deadline"] + self.grace_us
            events += circuits.probe(
                view, self.capability.id, id_of(self.subject), self.worker, until_us
            )
        return events

    def _instead(self, view: View, action: ActionState) -> Draft | None:
        """If no attempt may be made any more, this gives the event that says why."""
        if action.status == "unknown":
            if why := self._why_not_again(view, action):
                data: Unsettled = {"time": view.now_us, "reason": action.reason}
                detail = f"It may have happened, and is not sent again: {why}."
                return Type.UNKNOWN.draft(
                    self.subject, self.worker, data, Body.if_any(detail=detail)
                )
            return None
        if transitions.has_expired(action, view.now_us):
            return transitions.expired(self.subject, action, self.worker)
        if not self.capability.enabled:
            reason, detail = "capability_disabled", "Its capability was disabled while it waited."
        elif action.due_us and view.body(action.request) is None:
            reason, detail = "arguments_lost", "Its arguments are no longer in the store."
        else:
            return None
        return transitions.cancelled(self.subject, action, self.worker, reason, detail)

    def _why_not_again(self, view: View, action: ActionState) -> str | None:
        if not self.capability.enabled:
            return "its capability is disabled"
        if self.capability.effect == "once":
            return "its capability is no longer declared idempotent"
        if view.now_us >= action.key_expires_us:
            return "the receiver may have forgotten its idempotency key (key_ttl)"
        if view.body(action.request) is None:
            return "its arguments are no longer in the store"
        return None

    def _terms(self, view: View, action: ActionState) -> Dispatched:
        """The event holds all that another worker needs to end the attempt, should this one die."""
        capability, retry = self.capability, self.capability.retry
        data: Dispatched = {
            "attempt": action.attempts + 1,
            "time": view.now_us,
            "deadline": view.now_us + capability.timeout_us,
            "grace": self.grace_us,
        }
        tries = action.attempts + 1 - action.attempts_before_retry
        if tries < retry.attempts:
            backoff_us = min(retry.backoff_us << min(tries - 1, 40), retry.max_backoff_us)
            data["backoff"] = int(backoff_us * self.jitter)
        # A later config can make old work less repeatable, never more.
        if _CAUTION[capability.effect] > _CAUTION[action.effect]:
            data["effect"] = capability.effect
        if capability.concurrency:
            data["counts"] = {transitions.slots(capability.id): 1}
        return data
