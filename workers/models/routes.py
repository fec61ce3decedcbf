"""Asks the deciding model which model to try first. The question is a budgeted action of its own.

Whatever goes wrong with it, the models are tried in the order that the config gives.
"""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple
from urllib.parse import urlsplit

from ...ledger.config.capabilities import Capability
from ...ledger.config.models import ROUTE, Effort, Model, Routing, is_loopback
from ...ledger.events.evidence import Evidence
from ...ledger.formats.units import SECOND, from_millionths
from ...producers.models.calls import ModelCall
from ...producers.models.privacy import Work, privacy_refusal
from ...producers.refusals import Refusal
from ...producers.requests import Request
from ...projections.ledger import TenantLedger
from ..executors.base import Executor, Task
from . import decisions_api
from .client import Deadline, ModelClient
from .inline_actions import built_in, perform, refuse
from .locality import locate
from .replies import Fault
from .usage import cost_of

_REASONS: Final = {
    "timeout": "timeout",
    "connection_failure": "unreachable",
    "malformed_response": "invalid_response",
}
_NOT_KEPT = "Its words are not kept, since they may quote the prompt. Try `counterfoil probe`."
_METADATA = Work("public")  # Counts and the list of models hold nothing of the work itself.


class Route(NamedTuple):
    """`reason` is None if the decider chose the model, and else why the configured order stands."""

    model: str | None = None
    effort: Effort | None = None
    reason: str | None = None
    effort_reason: str | None = None
    confidence: float | None = None
    action_id: str | None = None  # The id of the action that asked for the route.
    detail: str | None = None

    def order(self, models: Sequence[Model]) -> list[Model]:
        return sorted(models, key=lambda model: model.id != self.model)


async def choose(
    tenant: TenantLedger,
    client: ModelClient,
    call: ModelCall,
    offered: Sequence[Model],
    run: str | None,
    worker: str,
    seconds: float = float("inf"),
) -> Route:
    """`offered` are the models that have passed the checks of privacy, budget and circuit."""
    routing, pool = tenant.config.routing, tenant.config.pool
    effort = call.effort is None and (len(offered) > 1 or any(m.effort for m in offered))
    if len(offered) < 2 and not effort:
        return Route(reason="single_option" if offered else "no_option")
    if routing is None:
        return Route(reason="routing_off")
    text = privacy_refusal(routing.decider(routing.text_classes), call.work, pool) is None
    request = decisions_api.build_request(routing, call, offered, text=text, effort=effort)
    # The text is left out of the record, so that erasing the action that it came from erases it.
    args = {"offered": [model.id for model in offered], "privacy": call.privacy, "text_sent": text}
    asked = Request(ROUTE, args | decisions_api.shape_of(call), f"route-{uuid.uuid4().hex}", run)
    if refusal := _refusal(routing, tenant):
        action = await refuse(tenant, asked, refusal)
    else:
        executor = _RoutingExecutor(client, routing, request, offered, call.work if text else None)
        capability = routing_capability(routing, request, seconds)
        action = await perform(tenant, capability, asked, executor, worker)
    if action.receipt:
        output = action.receipt.output
        decided = {name: output[name] for name in Route._fields if name in output}
        return Route(**decided, action_id=action.action_id)
    reason = "decider_unavailable" if action.status == "cancelled" else action.reason
    return Route(reason=reason or action.status, action_id=action.action_id, detail=action.detail)


def routing_capability(
    routing: Routing, request: Mapping[str, Any], seconds: float = float("inf")
) -> Capability:
    """Makes the capability for one question. It holds the most that the answer could cost."""
    most = decisions_api.most_tokens(request).cost(routing.price)
    return built_in(
        ROUTE,
        http={"url": routing.endpoint},
        timeout=max(0.001, min(routing.timeout_us / SECOND, seconds)),
        cost={name: from_millionths(amount) for name, amount in most.items()},
    ).model_copy(update={"circuit": routing.circuit})


def _refusal(routing: Routing, tenant: TenantLedger) -> Refusal | None:
    if refusal := privacy_refusal(routing.decider(("public",)), _METADATA, tenant.config.pool):
        return refusal
    hosted = not is_loopback(urlsplit(routing.endpoint).hostname or "")
    if hosted and routing.execution == "cloud" and not routing.api_key:
        return Refusal("credential_missing", "The Decisions API needs a key. Set routing.api_key.")
    return None


@dataclass
class _RoutingExecutor(Executor):
    """Asks one question of the deciding model."""

    client: ModelClient
    routing: Routing
    request: dict[str, Any]
    offered: Sequence[Model]
    quoted: Work | None  # The work whose text the request quotes, if it quotes any.

    async def perform(self, task: Task) -> Evidence:
        routing, work, deadline = self.routing, self.quoted or _METADATA, Deadline.of(task)
        most = decisions_api.most_tokens(self.request)
        try:
            decider, pool = routing.decider((work.privacy,)), task.ledger()[0].config.pool
            place = await locate(self.client, decider, work, pool, deadline)
            request = self.request | {"model": place.name}
            reply = await decisions_api.send(self.client, routing, request, deadline)
            decision = decisions_api.read(reply, request)
        except Fault as fault:
            reason = fault.evidence.reason
            reason = "http_error" if fault.status else _REASONS.get(reason, reason)
            usage = cost_of(fault.usage, routing.price, most)
            evidence = fault.evidence._replace(reason=reason, usage=usage)
            if self.quoted and reason in ("http_error", "invalid_response"):
                got = f"HTTP {fault.status}" if fault.status else "An unreadable reply"
                evidence = evidence._replace(detail=f"{got}. {_NOT_KEPT}")
            return evidence
        route = self._vetted(decision)
        output = route._asdict() | {"decided_by": decision.decided_by}
        del output["action_id"], output["detail"]
        usage = decision.usage.cost(routing.price, most)
        return Evidence("happened", route.reason or "", None, decision.reply_id, output, usage)

    def _vetted(self, decision: decisions_api.RouteDecision) -> Route:
        route = Route(reason="single_option")
        if answer := decision.choices.get("route"):
            problem = self._problem(answer).replace("outside_options", "outside_pool")
            options = decisions_api.option_ids(self.offered)
            model = None if problem else options[str(answer.choice)].id
            route = Route(model, reason=problem or None, confidence=answer.confidence)
        if answer := decision.choices.get("effort"):
            problem = self._problem(answer)
            effort: Any = None if problem else answer.choice
            route = route._replace(effort=effort, effort_reason=problem or None)
        return route

    def _problem(self, answer: decisions_api.Choice) -> str:
        unsure = answer.confidence is not None and answer.confidence < self.routing.min_confidence
        return answer.problem or ("low_confidence" if unsure else "")
