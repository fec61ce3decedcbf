"""The events that several rules share, each with the counters that it must move."""

from typing import Any

from ...ledger.events.bodies import Body
from ...ledger.events.envelope import Draft, Type
from ..limits import budgets
from .state import ActionState

_NOTHING: tuple[object, ...] = (None, "", {})


def slots(capability: str) -> str:
    """The counter of attempts under way, for a capability with a concurrency limit."""
    return f"running:{capability}"


def event(
    type_: str, subject: str, actor: str, data: dict[str, Any], body: dict[str, Any] | None = None
) -> Draft:
    """A draft without the entries that say nothing."""
    kept = {key: value for key, value in data.items() if value or value not in _NOTHING}
    content = body and {key: value for key, value in body.items() if value is not None}
    return Draft(type_, subject, actor, kept, Body.of(content) if content else None)


def free_slot(action: ActionState) -> dict[str, int]:
    return {slots(action.capability): -1} if action.has_slot else {}


def queueing(action: ActionState, due_us: int, expires_us: int = 0) -> dict[str, Any]:
    """The facts of being queued: when it is due, and by when it must have started."""
    limits = [expires_us, action.start_within_us and due_us + action.start_within_us]
    return {"due": due_us, "expires": min(filter(None, limits), default=None)}


def releasing(action: ActionState) -> dict[str, Any]:
    """The facts of giving up the holds. If it was ever dispatched, it keeps their `lines`."""
    lines = list(action.holds) if action.attempts else []
    return {"counts": budgets.release(action.holds), "lines": lines or None}


def cancelled(
    subject: str, action: ActionState, actor: str, reason: str, detail: str, note: str | None = None
) -> Draft:
    data = {"reason": reason} | releasing(action)
    return event(Type.CANCELLED, subject, actor, data, {"detail": detail, "note": note})


def has_expired(action: ActionState, now_us: int) -> bool:
    return 0 < action.expires_us <= now_us


def expired(subject: str, action: ActionState, actor: str) -> Draft:
    missed = "approved" if action.status == "awaiting_approval" else "started"
    detail = f"It was not {missed} in time, and did not happen. Submit it under a new action id."
    return cancelled(subject, action, actor, "expired", detail)
