"""Runs one advisory task as an action, which is refused or performed by the model executor."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any

from ...ledger.config.models import ADVISE
from ...ledger.errors import InputError
from ...ledger.formats import values
from ...ledger.formats.units import local_clock
from ...producers.models.agents import Agent
from ...producers.models.contract import Overrides, assign
from ...producers.models.envelope import envelope
from ...producers.refusals import Refusal, Refused
from ...producers.requests import Request
from ...projections.ledger import TenantLedger
from .executor import ModelExecutor
from .inline_actions import built_in, perform, refuse


async def advise(
    tenant: TenantLedger,
    given: Mapping[str, Any],
    overrides: Overrides,
    load_agent: Callable[[], Agent | None],
    run: str | None,
    worker: str,
) -> dict[str, Any]:
    """Returns an envelope even if the task, the agent or the model's reply is at fault."""
    task = overrides.applied(given)
    request = Request(ADVISE, {}, f"advise-{uuid.uuid4().hex}", run)
    try:
        args = _or_refused("contract_rejected", values.checked, task, "task")
        request = request._replace(args=args)
        agent = _or_refused("agent_rejected", load_agent)
        assignment = assign(args, tenant.config, agent, named=overrides.names_model)
    except Refused as refused:
        refusal = Refusal(refused.args[0], values.storable(refused.args[1]))
        return envelope(task, await refuse(tenant, request, refusal))
    contract = assignment.contract
    capability = built_in(
        ADVISE,
        models=[assignment.model.id],
        privacy=contract.privacy_classification,
        timeout=contract.timeout_seconds,
    )
    executor, started = ModelExecutor(capability), local_clock()
    try:
        request = request._replace(args=assignment.args())
        action = await perform(tenant, capability, request, executor, worker)
    finally:
        await executor.close()
    return envelope(contract.model_dump(), action, round((local_clock() - started) * 1_000))


def _or_refused(reason: str, function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except InputError as error:
        raise Refused(reason, str(error)) from None
