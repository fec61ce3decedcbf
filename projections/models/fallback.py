"""A run moves from its primary model to its fallback once, from a checkpoint, and never back."""

from dataclasses import dataclass
from typing import Final, Literal, NamedTuple

from ...ledger.config.models import Model, RunModels
from ...ledger.events.catalogue import FellBack, Type
from ...ledger.events.envelope import Draft
from ..commands import View, Wants
from ..ledger import TenantLedger
from ..runs.state import RunState, run_subject

ELIGIBLE: Final = (
    "primary_rate_limit",
    "primary_unavailable",
    "primary_budget_exhausted",
    "primary_orchestration_failure",
    "operator_takeover",
)


class FallbackStanding(NamedTuple):
    """Which of its two models a run is on, and why."""

    slot: Literal["primary", "fallback"]
    reason: str
    blocked: bool = False


@dataclass(slots=True)
class FallBack:
    """Moves the run to its fallback if `failure` allows that. Without one, it changes nothing."""

    run: str
    models: RunModels
    failure: str | None
    actor: str

    def wants(self, wants: Wants, about_now_us: int) -> None:
        wants.state(run_subject(self.run))

    def decide(self, view: View) -> list[Draft]:
        if (reason := self._judge(view).reason) not in ELIGIBLE:
            return []
        data: FellBack = {
            "reason": reason,
            "from": self.models.primary,
            "to": self.models.fallback,
            "time": view.now_us,
        }
        return [Type.RUN_FELL_BACK.draft(run_subject(self.run), self.actor, data)]

    def _judge(self, view: View) -> FallbackStanding:
        run: RunState | None = view.state(run_subject(self.run))
        if run and run.fallback_reason:
            return FallbackStanding("fallback", "one-way fallback lock")
        if self.failure is None:
            return FallbackStanding("primary", "continue current orchestrator")
        if self.failure not in ELIGIBLE:
            return FallbackStanding("primary", "failure is not fallback eligible")
        if run is None or not run.checkpoint:
            return FallbackStanding(
                "primary", "Fallback blocked because no checkpoint exists", True
            )
        return FallbackStanding("fallback", self.failure)

    async def standing(self, tenant: TenantLedger) -> FallbackStanding:
        decided = await tenant.run(self)
        if decided.events:
            return FallbackStanding("fallback", str(self.failure))
        return self._judge(decided.view)


async def lined_up(tenant: TenantLedger, run: str | None, models: list[Model]) -> list[Model]:
    """Returns the models to try. Once a run has fallen back, its fallback replaces its primary."""
    pair, names = tenant.config.runs.models, [model.id for model in models]
    if not run or pair is None or pair.primary not in names:
        return models
    if (await FallBack(run, pair, None, "").standing(tenant)).slot == "fallback":
        names[names.index(pair.primary)] = pair.fallback
    return list(map(tenant.config.model, dict.fromkeys(names)))
