"""Whether a worker may start an attempt. Only the one whose dispatch commits runs the handler."""

from dataclasses import dataclass
from typing import Any, Final

from ...ledger.config.capabilities import Capability, Effect
from ...ledger.events.envelope import Draft, Type
from ..commands import View, Wants
from ..limits import circuits
from . import transitions
from .state import WAITING, ActionState

_CAUTION: Final[dict[Effect, int]] = {"none": 0, "idempotent": 1, "once": 2}


@dataclass(slots=True)
class Dispatch:
    subject: str
    request: str
    capability: Capability
    worker: str
    grace_us: int
    jitter: float  # Around 1.

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(self.subject)
        if self.request:
            wants.bodies.add(self.request)
        if self.capability.circuit:
            wants.state(circuits.subject(self.capability.id))
        if self.capability.concurrency:
            wants.counter(transitions.slots(self.capability.id))

    def decide(self, view: View) -> list[Draft]:
        action: ActionState | None = view.state(self.subject)
        if action is None or not (action.due_us or action.status in WAITING):
            return []  # Tokens repeat; a repeat must change nothing.
        if ending := self._instead(view, action):
            return [ending]
        if not 0 < action.due_us <= view.now_us:
            return []
        capability = self.capability
        circuit = circuits.load(view, capability.id) if capability.circuit else None
        if circuit and circuit.holds_back(view.now_us):
            return []
        slots = transitions.slots(capability.id)
        if capability.concurrency and not view.fits(1, capability.concurrency, slots):
            return []
        data = self._terms(view, action)
        events = [Draft(Type.DISPATCHED, self.subject, self.worker, data)]
        if circuit and circuit.position != "CLOSED":
            probe = {
                "action_id": self.subject.partition(":")[2],
                "until": data["deadline"] + self.grace_us,
            }
            events.append(
                Draft(Type.CIRCUIT_PROBED, circuits.subject(capability.id), self.worker, probe)
            )
        return events

    def _instead(self, view: View, action: ActionState) -> Draft | None:
        """What happens in place of an attempt, if one must not be made."""
        if action.status == "unknown":
            if why := self._why_not_again(view, action):
                data = {"time": view.now_us, "reason": action.reason}
                detail = f"It may have happened, and is not sent again: {why}."
                return transitions.event(
                    Type.UNKNOWN, self.subject, self.worker, data, {"detail": detail}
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

    def _terms(self, view: View, action: ActionState) -> dict[str, Any]:
        """All that any worker needs in order to wind the attempt up, should this one die."""
        capability, retry = self.capability, self.capability.retry
        data: dict[str, Any] = {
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
