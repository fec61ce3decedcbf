"""Builds the result of `advise`. The model gives only the advice, and the ledger all the rest."""

import json
import math
from collections.abc import Mapping
from typing import Any, Final

from ...ledger.formats import values
from ...ledger.formats.schemas.schema import Schema
from ...projections.queries.records import Action

LISTS: Final = (
    *("recommendations", "findings", "risks"),
    *("assumptions", "proposed_changes", "tests_proposed"),
)
ANSWER_SCHEMA: Final = {
    "type": "object",
    "properties": {
        "summary": {"type": "string"},
        **{name: {"type": "array", "items": {"type": "string"}} for name in LISTS},
        "confidence": {"type": "number"},
    },
    "required": ["summary", *LISTS, "confidence"],
    "additionalProperties": False,
}

# An action that a worker failed for one of these reasons sent nothing, so it counts as rejected.
_REJECTIONS = ("privacy_blocked", "cloud_disabled", "execution_mismatch", "locality_unverified")


def envelope(task: Mapping[str, Any], action: Action, latency_ms: int = 0) -> dict[str, Any]:
    """A rejected task gets a result too, so `task` may be malformed in any way."""
    metrics: dict[str, Any] = {"latency_ms": 0, "prompt_tokens": None, "output_tokens": None}
    result: dict[str, Any] = {
        "task_id": _text(task.get("task_id")),
        "model_tag": _text(task.get("model_tag", "auto")),
        "agent_role": _text(task.get("agent_role")),
        "status": "failed",
        "summary": action.detail or "",
        **{name: [] for name in LISTS},
        "confidence": 0.0,
        "requires_review": True,
        "metrics": metrics,
        "action_id": action.action_id,
        "receipt": action.receipt and action.receipt.id,
    }
    if action.receipt is None:
        metrics["error_category"] = action.reason or action.status
        if action.status in ("refused", "cancelled") or action.reason in _REJECTIONS:
            return result | {"status": "rejected"}
        metrics["latency_ms"] = latency_ms
        return result | {"status": "timeout" if action.reason == "timeout" else "failed"}
    output = action.receipt.output
    metrics["latency_ms"] = output["latency_ms"]
    metrics["prompt_tokens"] = output["input_tokens"]
    metrics["output_tokens"] = output["output_tokens"]
    answer = _parsed(output["text"])
    result |= {"model_tag": output["model_tag"]} | _advice(output["text"], answer)
    if schema := task.get("expected_output_schema"):
        result |= _against(schema, answer, result)
    return result


def _text(value: object) -> str:
    return values.storable(str(value), values.MAX_ID_CHARS) if type(value) in (str, int) else ""


def _parsed(text: str) -> Any:
    """It is lenient: a repeated key, or a number that is not finite, does not spoil the advice."""

    def finite(literal: str) -> float | None:
        return number if math.isfinite(number := float(literal)) else None

    try:
        return values.checked(json.loads(text, parse_float=finite, parse_constant=finite), "text")
    except (ValueError, RecursionError):
        return None


def _advice(text: str, answer: object) -> dict[str, Any]:
    if not isinstance(answer, dict):
        summary = text.replace("\0", "").strip()[:500]
        return {"status": "partial", "summary": summary or "Model returned non-JSON output."}
    status = answer.get("status") or "completed"
    return {
        "status": status if status in ("completed", "partial", "failed") else "partial",
        "summary": str(answer.get("summary") or ""),
        **{name: _listed(answer.get(name)) for name in LISTS},
        "confidence": _confidence(answer.get("confidence")),
    }


def _against(schema: dict[str, Any], answer: object, result: Mapping[str, Any]) -> dict[str, Any]:
    problems = Schema(schema).problems(answer, "answer")
    if not problems:
        return {"result": answer} | ({} if isinstance(answer, dict) else {"status": "completed"})
    risk = f"The answer does not fit expected_output_schema: {'; '.join(problems)}."
    status = "failed" if result["status"] == "failed" else "partial"
    return {"status": status, "risks": [*result["risks"], risk], "result": None}


def _listed(value: object) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _confidence(value: Any) -> float:
    try:
        confidence = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return min(1.0, max(0.0, confidence)) if math.isfinite(confidence) else 0.0
