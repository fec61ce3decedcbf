"""Where a model call would go if it were submitted now."""

from collections.abc import Mapping
from typing import Any

from ...ledger.capability import Capability
from ...ledger.models import ADVISE, Model
from ...ledger.units import from_millionths
from ...producers.model_calls import Call
from ...producers.model_screening import checked_call, listed, unfit
from ...producers.refusals import Refusal
from ...producers.requests import Request
from ...projections.fallback import lined_up
from ...projections.ledger import TenantLedger
from ...projections.limit_queries import list_budgets
from ...projections.model_circuits import held_back
from .routing import choose
from .wire import Wire


async def preview(
    tenant: TenantLedger, wire: Wire, capability: Capability, request: Request, worker: str
) -> dict[str, Any]:
    """Raises Refused if the args are no model call."""
    config = tenant.config
    unclassed = capability.id == ADVISE and request.args.get("privacy") is None
    call = checked_call(capability, request.args | ({"privacy": "internal"} if unclassed else {}))
    models = await lined_up(tenant, request.run, listed(capability, call, config))
    resting = await held_back(tenant, models, capability)
    covering = {budget.id for budget in config.budgets_over(tenant.name, capability.id)}
    left = {b.id: b.left for b in await list_budgets(tenant) if b.id in covering}
    offered, passed_over = [], []
    for model in models:
        refusal = unfit(model, call, config) or _too_dear(model, call, left)
        if not refusal and model.id in resting:
            refusal = Refusal("circuit_open", f"A circuit before model {model.id!r} is open.")
        if refusal:
            passed_over.append({"model": model.id, **refusal._asdict()})
        else:
            offered.append(model)
    route = await choose(tenant, wire, call, offered, worker)
    order = [model.id for model in route.order(offered)]
    return route._asdict() | {
        "model": order[0] if order else None,
        "effort": call.effort or route.effort,
        "order": order,
        "passed_over": passed_over,
    }


def _too_dear(model: Model, call: Call, left: Mapping[str, Mapping[str, float]]) -> Refusal | None:
    for dimension, millionths in call.most_cost(model).items():
        for budget, room in left.items():
            if (amount := from_millionths(millionths)) > room.get(dimension, amount):
                return Refusal(
                    "budget_exceeded",
                    f"Model {model.id!r} could cost {amount} {dimension}, "
                    f"and budget {budget!r} has {room[dimension]} left.",
                )
    return None
