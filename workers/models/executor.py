"""The executor for `models`, which tries a capability's models in order until one answers.

Each model is called at most once in an attempt, and the outcome names every one passed over.
"""

from collections import Counter
from typing import Any, Final

from ...ledger.config.capabilities import Capability
from ...ledger.config.models import Model
from ...ledger.errors import InputError
from ...ledger.events.evidence import NOT_STARTED, Evidence
from ...ledger.formats import values
from ...ledger.formats.units import SECOND, local_clock
from ...producers.models.calls import ModelCall
from ...producers.models.checks import candidates, checked_call, unfit
from ...producers.refusals import Refused
from ...projections.actions.state import action_subject
from ...projections.models.circuits import Approach, NoteHealth, held_back
from ...projections.models.fallback import FallBack, lined_up
from ...projections.models.holds import HoldForCall
from ..executors.base import Executor, Setup, Task, invalid_output
from .chat import ModelAnswer, ask
from .client import Deadline, ModelClient
from .replies import Fault
from .routes import Route, choose
from .usage import cost_of

_FALLBACK_REASONS: Final = {
    "rate_limit": "primary_rate_limit",
    "credit_exhausted": "primary_budget_exhausted",
    "budget_exceeded": "primary_budget_exhausted",
    "model_not_found": "primary_unavailable",
    "malformed_response": "primary_orchestration_failure",
}
_ROUTING_SHARE = 1 / 3  # Choosing a route may take this much of the attempt's time.


def model_executor(setup: Setup) -> Executor:
    return ModelExecutor(setup.capability)


class ModelExecutor(Executor):
    def __init__(self, capability: Capability) -> None:
        self._capability = capability
        self._client = ModelClient()

    async def perform(self, task: Task) -> Evidence:
        # It is checked again, since this worker's config may be stricter than the admitting one.
        try:
            call = checked_call(self._capability, task.args)
            models = candidates(self._capability, call, task.ledger()[0].config)
        except Refused as refused:
            return Evidence("failed", *refused.args)
        return await _ModelAttempt(self._client, self._capability, task, call).through(models)

    async def close(self) -> None:
        await self._client.close()


def _fallback_reason(evidence: Evidence) -> str | None:
    """Says why a run should leave its primary model after this failure, if it should."""
    if reason := _FALLBACK_REASONS.get(evidence.reason):
        return reason
    passing = evidence.says != "failed" and not evidence.final and evidence.reason != NOT_STARTED
    return "primary_unavailable" if passing else None


class _ModelAttempt:
    """One attempt, which adds up the failures and the cost of each model that it tries."""

    def __init__(
        self, client: ModelClient, capability: Capability, task: Task, call: ModelCall
    ) -> None:
        self._client = client
        self._capability = capability
        self._task = task
        self._call = call
        self._tenant, self._action = task.ledger()
        self._config = self._tenant.config
        self._pair = self._config.runs.models if task.context.run else None
        self._route: Route | None = None
        self._failures: dict[str, Evidence] = {}
        self._usage: Counter[str] = Counter()

    async def through(self, models: list[Model]) -> Evidence:
        queue = await self._routed(await lined_up(self._tenant, self._action.run, models))
        while queue:
            model = queue.pop(0)
            primary = self._pair is not None and model.id == self._pair.primary
            started = local_clock()
            try:
                answer = await self._answer(model, 1 if primary else len(queue))
            except Fault as fault:
                self._usage.update(cost_of(fault.usage, model.price, self._call.most(model)))
                self._failures[model.id] = fault.evidence
                if primary:
                    queue = await self._after_primary(fault.evidence)
            else:
                return self._happened(model, answer, local_clock() - started)
        return self._no_answer()

    async def _after_primary(self, failure: Evidence) -> list[Model]:
        """Returns the models left to try. In a run, only the fallback may follow the primary."""
        pair, run = self._pair, self._action.run
        if pair is None or (reason := _fallback_reason(failure)) is None:
            return []
        fallback = self._config.model(pair.fallback)
        if fallback.id in self._failures:
            return []
        if await self._barred(fallback, only_asking=True):
            # Trying it records why it was turned away, and the run keeps its primary.
            return [fallback]
        standing = await FallBack(run, pair, reason, self._action.worker).standing(self._tenant)
        if not standing.blocked:
            return [fallback]
        detail = f"{standing.reason}. Write one for run {run!r}, then retry."
        self._failures[fallback.id] = Evidence("failed", "fallback_blocked", detail)
        return []

    async def _routed(self, models: list[Model]) -> list[Model]:
        if not self._capability.route:
            return models
        resting = await held_back(self._tenant, models)
        offered = [
            m for m in models if m.id not in resting and not await self._barred(m, only_asking=True)
        ]
        seconds = self._task.seconds_left() * _ROUTING_SHARE
        run, worker = self._task.context.run, self._action.worker
        self._route = await choose(
            self._tenant, self._client, self._call, offered, run, worker, seconds
        )
        if self._route.effort:
            self._call = self._call.model_copy(update={"effort": self._route.effort})
        return self._route.order(models)

    async def _barred(self, model: Model, *, only_asking: bool) -> Evidence | None:
        """Says why the model must not be called, or else holds its cost, unless `only_asking`."""
        config, action = self._config, self._action
        if refusal := unfit(model, self._call, config):
            return Evidence("failed", *refusal)
        if not (action.holds or action.run):
            return None  # No budget and no run counts this action.
        hold = HoldForCall(
            action_subject(self._task.context.action_id),
            action,
            self._usage,
            self._call.to_hold(model),
            config.budgets_over(self._tenant.name, action.capability),
            config.runs.limits,
            only_asking,
        )
        await self._tenant.run(hold)
        return hold.objection

    async def _answer(self, model: Model, after_it: int) -> ModelAnswer:
        """Raises Fault. A model with no timeout of its own leaves time for those after it."""
        if barred := await self._barred(model, only_asking=False):
            raise Fault(barred)
        seconds = model.timeout_us / SECOND or self._task.seconds_left() / (after_it + 1)
        who = (model, self._task.context.action_id, self._action.worker)
        if model.circuit:
            within_us = int(seconds * SECOND) + self._config.workers.grace_us
            if wait_us := await Approach(*who, within_us).wait_us(self._tenant):
                open_ = Evidence("retry", "circuit_open", "Its circuit is open.", after_us=wait_us)
                raise Fault(open_)
        outcome: ModelAnswer | Fault
        try:
            deadline = Deadline.of(self._task, seconds)
            outcome = await ask(self._client, model, self._call, self._config.pool, deadline)
        except Fault as fault:
            outcome = fault
        if model.circuit:
            unwell = isinstance(outcome, Fault) and _fallback_reason(outcome.evidence)
            await self._tenant.run(NoteHealth(*who, healthy=not unwell))
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _happened(self, model: Model, answer: ModelAnswer, seconds: float) -> Evidence:
        self._usage.update(answer.usage.cost(model.price, self._call.most(model)))
        usage = dict(self._usage)
        if isinstance(flat := self._capability.cost.get("usd", 0), int):
            usage.setdefault("usd", flat)  # Otherwise the hold for a dearer model would be charged.
        output: dict[str, Any] = {
            "text": answer.text,
            "json": answer.json,
            "model": model.id,
            "model_tag": model.model_tag,
            "finish_reason": answer.finish_reason,
            "input_tokens": answer.usage.input,
            "output_tokens": answer.usage.output,
            "latency_ms": round(seconds * 1_000),
            "passed_over": [
                {"model": name, "reason": failure.reason, "detail": failure.detail}
                for name, failure in self._failures.items()
            ],
            "routing": self._route and self._route._asdict(),
        }
        try:
            output = values.checked(output, "The answer")
        except InputError as error:
            return invalid_output("output_invalid", str(error))._replace(usage=usage)
        return Evidence("happened", "", None, answer.reply_id, output, usage)

    def _no_answer(self) -> Evidence:
        """The failure that says most about what to do next speaks for the attempt."""
        failures = list(self._failures.values())
        leading = min(failures, key=_rank)
        if leading.says == "retry":
            waits = [failure.after_us for failure in failures if failure.says == "retry"]
            soonest = None if None in waits else min(wait or 0 for wait in waits)
            leading = leading._replace(after_us=soonest)
        detail = " ".join(_named(*failure) for failure in self._failures.items())
        return leading._replace(detail=values.storable(detail), usage=dict(self._usage))


def _named(model_id: str, failure: Evidence) -> str:
    detail = failure.detail or ""
    return detail if detail.startswith("Model ") else f"{model_id}: {detail}"


def _rank(failure: Evidence) -> int:
    """What needs a person comes first, then what may pass with time, then what will not."""
    if failure.reason in ("privacy_breached", "fallback_blocked"):
        return 0
    if failure.says != "failed" and not failure.final:
        return 1 if failure.says == "unclear" else 2
    return 4 if failure.reason == "budget_exceeded" else 3
