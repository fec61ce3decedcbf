"""Task packets, which ask for one action of a run, and the result packets that answer them."""

import hashlib
import re
import uuid
from datetime import UTC
from functools import cache
from itertools import islice
from typing import Any, Final, NamedTuple

from ...ledger.config.runs import by_dimension
from ...ledger.formats import values
from ...ledger.formats.names import NAME_PATTERN
from ...ledger.formats.units import to_millionths
from ...projections.actions.state import Status
from ...projections.queries.records import Action
from ..refusals import Refusal
from ..requests import Request

INVALID_REASON: Final = "task_packet_invalid"
INVALID_DETAIL: Final = "task packet fails task_packet.schema.json"

_TEXT = {"type": "string"}
_REQUIRED: dict[str, Any] = {
    "protocol_version": _TEXT,
    "execution_id": _TEXT,
    "task_id": _TEXT,
    "capability": _TEXT,
    "objective": _TEXT,
    "stop_condition": _TEXT,
    "inputs": {"type": "object"},
    "budget": {"type": "object"},
    "acceptance": {"type": "array", "minItems": 1, "items": _TEXT},
}
_OPTIONAL = {"permitted_outputs": {"type": "array", "items": _TEXT}, "checkpoint_path": _TEXT}
_PACKET_KEYS = frozenset(_REQUIRED | _OPTIONAL) - {"capability"}
_ACTION_KEYS = frozenset({"action_id", "args", "run", "about"})

_USUAL_LIMITS = {"fresh_input_tokens", "output_tokens", "turns", "tool_calls", "wall_seconds"}
_MAX_ERRORS = 50
_MAX_ERROR_CHARS = 300
_LACKING = re.compile(r"The output lacks (.+?)\.(?: |$)")

_RESULTS: dict[Status, str] = {
    "succeeded": "passed",
    "failed": "failed",
    "refused": "blocked",
    "cancelled": "blocked",
    "awaiting_approval": "blocked",
    "queued": "interrupted",
    "running": "interrupted",
    "unknown": "interrupted",
}


class Packet(NamedTuple):
    """A field that is absent or of the wrong kind is empty here, and named in `errors`."""

    execution_id: str
    task_id: str
    capability: str
    inputs: dict[str, Any]
    limits: dict[str, int | float]
    errors: list[str]


def is_packet(record: object) -> bool:
    """Goes by which kind has more of its keys, so a faulty record is reported as what it is."""
    if not isinstance(record, dict):
        return False
    return len(_PACKET_KEYS & record.keys()) > len(_ACTION_KEYS & record.keys())


def read_packet(record: object) -> Packet:
    fields = record if isinstance(record, dict) else {}
    inputs, budget = fields.get("inputs"), fields.get("budget")
    limits, errors = _limits(budget if isinstance(budget, dict) else {})
    if limits and fields.get("task_id") == "":
        errors.append("task_id: it is empty, so there is no run to hold to the budget")
    errors = (_schema_errors(record) + errors)[:_MAX_ERRORS]
    return Packet(
        _as_text(fields.get("execution_id")),
        _as_text(fields.get("task_id")),
        _as_text(fields.get("capability")),
        inputs if isinstance(inputs, dict) else {},
        limits,
        sorted(values.storable(error, _MAX_ERROR_CHARS) for error in errors),
    )


def request_for(packet: Packet) -> Request:
    """An invalid packet is a request too, so that its refusal is logged."""
    limits = {name: to_millionths(limit) or 0 for name, limit in packet.limits.items()}
    return Request(
        packet.capability,
        packet.inputs,
        packet.execution_id or None,
        packet.task_id or None,
        run_limits={} if packet.errors else by_dimension(limits),
        refusal=Refusal(INVALID_REASON, INVALID_DETAIL) if packet.errors else None,
    )


def _as_text(value: object) -> str:
    return str(value) if value and not isinstance(value, dict | list) else ""


def _limits(budget: dict[str, Any]) -> tuple[dict[str, int | float], list[str]]:
    """Picks the limits out of a budget, which may hold notes too. A faulty limit is an error."""
    limits: dict[str, int | float] = {}
    errors = []
    for key, limit in budget.items():
        dimension = key.removeprefix("max_")
        is_limit = key != dimension or key in _USUAL_LIMITS or type(limit) in (int, float)
        if limit is None or not is_limit:
            continue
        if not re.fullmatch(NAME_PATTERN, dimension):
            errors.append(f"budget/{key[:60]}: a limit is named with letters, digits and _ . / -")
        elif to_millionths(limit) is None:
            errors.append(f"budget/{key[:60]}: a limit must be a number from 0 to 10^12")
        else:
            limits[dimension] = min(limit, limits.get(dimension, limit))
    return limits, errors


@cache
def _validator() -> Any:
    import jsonschema  # It takes a tenth of a second, and plain actions do not need it.

    schema = {"type": "object", "required": list(_REQUIRED), "properties": _REQUIRED | _OPTIONAL}
    return jsonschema.Draft202012Validator(schema)


def _schema_errors(record: object) -> list[str]:
    try:
        found = list(islice(_validator().iter_errors(record), _MAX_ERRORS))
    except RecursionError:
        return [f"<root>: nested deeper than the limit of {values.MAX_DEPTH} levels"]
    return [f"{'/'.join(map(str, e.absolute_path)) or '<root>'}: {e.message}" for e in found]


def result_packet(packet: Packet, action: Action) -> dict[str, Any]:
    """Describes the action as it stands. It reads no clock, so a repeat gives the same packet."""
    status = _RESULTS[action.status]
    artifacts, unresolved = [], []
    validation: dict[str, Any]
    if receipt := action.receipt if status == "passed" else None:
        artifacts = _artifacts(receipt.output)
        validation = {"passed": True, "receipt": receipt.id, "origin": receipt.origin}
        kind, evidence = "capability_completed", {"capability": action.capability}
    else:
        reason = action.reason or action.status
        validation = {"passed": False, "reason": reason}
        unresolved.append(_unresolved(packet, action, reason))
        kind = "dispatch_interrupted" if status == "interrupted" else "dispatch_refused"
        evidence = {"reason": reason}
    if action.contradicted:
        detail = "Later evidence disagrees with this outcome, so a person must check it."
        unresolved.append({"reason": "contradicted", "detail": detail})
    execution_id, task_id = values.storable(packet.execution_id), values.storable(packet.task_id)
    proof = {
        "event_id": _event_id(action),
        "timestamp": action.created_at.astimezone(UTC).isoformat(timespec="microseconds"),
        "run_id": execution_id,
        "task_id": task_id,
        "event_type": kind,
        "status": status,
        "progress_weight": 1 if receipt else 0,
        "evidence": evidence,
    }
    return {
        "execution_id": execution_id,
        "task_id": task_id,
        "status": status,
        "artifacts": artifacts,
        "validation": validation,
        "unresolved": unresolved,
        "progress_proofs": [proof],
    }


def _artifacts(output: object) -> list[dict[str, Any]]:
    if not isinstance(output, dict):
        return [] if output is None else [{"name": "output", "value": output}]
    return [{"name": name, "value": value} for name, value in output.items()]


def _unresolved(packet: Packet, action: Action, reason: str) -> dict[str, Any]:
    # While the outcome is open, the agent must also be told not to repeat the action.
    detail = action.detail if action.final and action.detail else action.for_model()["message"]
    entry: dict[str, Any] = {"reason": reason, "detail": detail}
    if packet.errors:
        entry["errors"] = packet.errors
    elif reason == "required_outputs_missing" and (lacking := _LACKING.search(detail)):
        entry["errors"] = sorted(lacking[1].split(", "))
    return entry


def _event_id(action: Action) -> str:
    created = action.created_at.timestamp()
    facts = [action.tenant, action.action_id, created, action.status, action.reason]
    digest = hashlib.sha256(values.encode(facts)).digest()
    return f"evt-{uuid.UUID(bytes=digest[:16], version=4).hex}"
