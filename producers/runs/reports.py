"""The commands that report a run's usage, record its checkpoints and set its limits."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from ...ledger.config.runs import by_dimension
from ...ledger.errors import Conflict, InputError
from ...ledger.events.bodies import Body
from ...ledger.events.catalogue import Type, UsageReported
from ...ledger.events.envelope import Draft
from ...ledger.formats import values
from ...ledger.formats.names import NAME_PATTERN
from ...ledger.formats.schemas.schema import Schema
from ...ledger.formats.units import to_millionths
from ...projections.commands import View, Wants
from ...projections.ledger import TenantLedger
from ...projections.queries.records import Run
from ...projections.queries.runs import get_run
from ...projections.runs import limits as run_limits
from ...projections.runs.state import RunState, UsageState, run_counters, run_subject
from ..actions.run_checks import opened
from ..requests import checked_id

_MAX_DIMENSIONS = 100


async def report_usage(
    tenant: TenantLedger, run: object, usage: object, report_id: object, actor: str
) -> Run:
    """`usage` is what was used since the last report. A repeated `report_id` counts once."""
    run_id, amounts = checked_id(run, "run"), _checked_amounts(usage, "usage")
    if run_limits.WALL in amounts:
        raise InputError("Wall time is measured by the ledger. Leave wall_seconds out of usage.")
    await tenant.run(_ReportUsage(run_id, actor, checked_id(report_id, "report_id"), amounts))
    return await get_run(tenant, run_id)


async def write_checkpoint(
    tenant: TenantLedger, run: object, checkpoint: object, actor: str
) -> Run:
    run_id = checked_id(run, "run")
    await tenant.run(_WriteCheckpoint(run_id, actor, _checked_checkpoint(checkpoint)))
    return await get_run(tenant, run_id)


async def limit_run(tenant: TenantLedger, run: object, limits: object, actor: str) -> Run:
    """It can raise a limit as well as lower one, so only trusted callers may reach it."""
    run_id = checked_id(run, "run")
    await tenant.run(_LimitRun(run_id, actor, _checked_amounts(limits, "limits")))
    return await get_run(tenant, run_id)


def _checked_amounts(given: object, name: str) -> dict[str, int]:
    if not isinstance(given, Mapping) or not 0 < len(given) <= _MAX_DIMENSIONS:
        raise InputError(
            f'{name} must map 1 to {_MAX_DIMENSIONS} dimensions to numbers, like {{"turns": 1}}.'
        )
    amounts = {}
    for dimension, amount in given.items():
        if not isinstance(dimension, str) or not re.fullmatch(NAME_PATTERN, dimension):
            raise InputError(
                f"{str(dimension)[:60]!r} is not a dimension. Use letters, digits and _ . / -"
            )
        if (millionths := to_millionths(amount)) is None:
            raise InputError(f"{name}.{dimension} must be a number from 0 to 10^12.")
        amounts[dimension] = millionths
    return by_dimension(amounts)


def _checked_checkpoint(given: object) -> dict[str, Any]:
    checkpoint = values.checked(given, "checkpoint")
    if not isinstance(checkpoint, dict) or not checkpoint:
        raise InputError('A checkpoint is an object that says where the run is, like {"step": 3}.')
    versioned = "checkpoint_version" in checkpoint
    if versioned and (problems := _versioned_schema().problems(checkpoint, "checkpoint")):
        raise InputError(f"With a checkpoint_version, it must be whole: {'; '.join(problems)}.")
    return checkpoint


@cache
def _versioned_schema() -> Schema:
    text, list_ = {"type": "string"}, {"type": "array"}
    required = {
        "checkpoint_version": text,
        "project_id": text,
        "active_model": {"enum": ["primary", "fallback"]},
        "scope": {"type": "object"},
        "completed_tasks": list_,
        "active_tasks": list_,
        "blocked_tasks": list_,
        "next_actions": list_ | {"items": text},
    }
    optional = {"unresolved_decisions": list_, "fallback_activated": {"type": "boolean"}}
    return Schema({"required": list(required), "properties": required | optional})


@dataclass(slots=True)
class _RunCommand:
    run: str
    actor: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(run_subject(self.run))


@dataclass(slots=True)
class _ReportUsage(_RunCommand):
    report_id: str
    usage: dict[str, int]

    @property
    def subject(self) -> str:
        """A report is its own subject, or it would force the run's actions to be decided again."""
        return f"usage:{hashlib.sha256(values.encode([self.run, self.report_id])).hexdigest()[:32]}"

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(run_subject(self.run))
        wants.state(self.subject)

    def decide(self, view: View) -> list[Draft]:
        earlier: UsageState | None = view.state(self.subject)
        if earlier is not None and earlier.usage != self.usage:
            raise Conflict(
                f"Report {self.report_id!r} of run {self.run!r} was made with other amounts. "
                "Nothing was counted. Use a new report_id for more usage."
            )
        if earlier is not None:
            return []
        data: UsageReported = {
            "run": self.run,
            "report_id": self.report_id,
            "time": view.now_us,
            "usage": self.usage,
            "counts": {run_counters(self.run, name)[2]: n for name, n in self.usage.items()},
        }
        started = opened(view, self.run, self.actor)[1]
        return [*started, Type.USAGE_REPORTED.draft(self.subject, self.actor, data)]


@dataclass(slots=True)
class _WriteCheckpoint(_RunCommand):
    checkpoint: dict[str, Any]

    def decide(self, view: View) -> list[Draft]:
        run, started = opened(view, self.run, self.actor)
        last = view.body(run.checkpoint) if run.checkpoint else None
        if last and last.content()["checkpoint"] == self.checkpoint:
            return []
        subject, body = run_subject(self.run), Body.of({"checkpoint": self.checkpoint})
        event = Type.RUN_CHECKPOINTED.draft(subject, self.actor, {"time": view.now_us}, body)
        return [*started, event]


@dataclass(slots=True)
class _LimitRun(_RunCommand):
    limits: dict[str, int]

    def decide(self, view: View) -> list[Draft]:
        run: RunState | None = view.state(run_subject(self.run))
        if run is None:
            return opened(view, self.run, self.actor, self.limits)[1]
        if self.limits.items() <= run.limits.items():
            return []
        return [Type.RUN_LIMITED.draft(run_subject(self.run), self.actor, {"limits": self.limits})]
