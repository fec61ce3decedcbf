"""Reads a context capsule, and decides whether that much context may go to a model, and which."""

import math
import re
from functools import cache
from typing import Any, Literal, NamedTuple

from ...ledger.formats.schemas.schema import Schema
from ...projections.queries.records import Admission

Status = Literal[
    "ALLOW",
    "ALLOW_WITH_LIMITS",
    "DOWNROUTE",
    "CACHE_HIT",
    "REQUIRE_REPAIR",
    "REQUIRE_HUMAN",
    "REJECT",
]

_NUMBER_AS_TEXT = re.compile(r"\s*\+?([0-9]{1,18})(?:\.[0-9]+)?\s*")


class Capsule(NamedTuple):
    capsule_id: str
    target_model: str
    purpose: dict[str, Any]
    content: dict[str, Any]
    maximum_fresh_tokens: int
    maximum_total_tokens: int
    dependency_hash: str
    fresh_tokens: int
    total_tokens: int
    requires_deep_reasoning: bool


def verdict(status: Status, reason: str, detail: str, model: str | None = None) -> Admission:
    return Admission(status=status, model=model, reason=reason, detail=detail)


def admit_alone(value: object) -> Admission:
    """Judges a capsule that belongs to no run, by its own limits only."""
    capsule = read_capsule(value)
    return weigh(capsule) if isinstance(capsule, Capsule) else capsule


def read_capsule(value: object) -> Capsule | Admission:
    """Returns the capsule or, if it is faulty, the verdict that asks for its repair."""
    if not isinstance(value, dict):
        return _repair("schema invalid", "A capsule is an object, with a capsule_id and more.")
    if problems := _schema().problems(value, "capsule"):
        return _repair("schema invalid", f"{'; '.join(problems)}. Correct it and ask again.")
    if not value.get("acceptance"):
        return _repair("missing acceptance criteria", "Say in `acceptance` what counts as done.")
    if not value.get("stop_condition"):
        return _repair("missing stop condition", "Say in `stop_condition` when to stop.")
    # A missing estimate is not taken for zero, or any capsule could pass by leaving it out.
    if not isinstance(given := value.get("token_estimate"), dict):
        return _bad_estimate(given, "Give a token_estimate like {fresh_dynamic: 800, total: 5000}.")
    estimates = {}
    for field in ("fresh_dynamic", "total"):
        if (tokens := _tokens(given.get(field))) is None:
            advice = f"Give token_estimate.{field} as a number of tokens, 0 or more."
            return _bad_estimate(given.get(field), advice)
        estimates[field] = tokens
    deep = value.get("requires_deep_reasoning")
    return Capsule(
        capsule_id=value["capsule_id"],
        target_model=value["target_model"],
        purpose=value["purpose"],
        content=value["content"],
        maximum_fresh_tokens=int(value["limits"]["maximum_fresh_tokens"]),
        maximum_total_tokens=int(value["limits"]["maximum_total_tokens"]),
        dependency_hash=value["dependency_hash"],
        fresh_tokens=estimates["fresh_dynamic"],
        total_tokens=estimates["total"],
        # Capsules are written as YAML 1.1, whose `no` and `off` our reader leaves as text.
        requires_deep_reasoning=bool(deep) and str(deep).lower() not in ("no", "off"),
    )


def weigh(capsule: Capsule) -> Admission:
    if capsule.fresh_tokens > capsule.maximum_fresh_tokens:
        detail = _over("fresh_dynamic", capsule.fresh_tokens, "fresh", capsule.maximum_fresh_tokens)
        return verdict("REJECT", "fresh-token budget exceeded", detail)
    if capsule.total_tokens > capsule.maximum_total_tokens:
        detail = _over("total", capsule.total_tokens, "total", capsule.maximum_total_tokens)
        return verdict("REJECT", "total context budget exceeded", detail)
    if capsule.target_model == "primary" and not capsule.requires_deep_reasoning:
        reason = "primary model not required for bounded implementation"
        detail = "Use the worker model, or set `requires_deep_reasoning` if the task needs more."
        return verdict("DOWNROUTE", reason, detail, "worker")
    detail = "Both estimates are within the capsule's limits."
    return verdict("ALLOW", "request admitted", detail, capsule.target_model)


def _over(field: str, tokens: int, kind: str, limit: int) -> str:
    return (
        f"token_estimate.{field} is {tokens}, and limits.maximum_{kind}_tokens is {limit}. "
        "Send less context, or raise the limit."
    )


def _repair(reason: str, detail: str) -> Admission:
    return verdict("REQUIRE_REPAIR", reason, detail)


def _bad_estimate(given: object, advice: str) -> Admission:
    return _repair("missing token estimate" if given is None else "invalid token estimate", advice)


def _tokens(value: object) -> int | None:
    if isinstance(value, str):
        return int(match[1]) if (match := _NUMBER_AS_TEXT.fullmatch(value)) else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value < math.inf else None


@cache
def _schema() -> Schema:
    def having(**fields: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "required": list(fields), "properties": fields}

    text, limit = {"type": "string"}, {"type": "integer", "minimum": 1}
    return Schema(
        having(
            capsule_id=text,
            target_model={"enum": ["primary", "fallback", "worker", "light"]},
            purpose=having(action=text, task_id=text),
            content={"type": "object"},
            limits=having(maximum_fresh_tokens=limit, maximum_total_tokens=limit),
            dependency_hash=text,
        )
    )
