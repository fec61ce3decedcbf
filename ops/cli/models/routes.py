"""The `route` command, which asks the decider where a model call would go, but calls no model."""

from typing import Annotated, Any

from ....ledger.config.capabilities import Capability
from ....ledger.config.models import ADVISE
from ....ledger.config.schema import Config
from ....ledger.errors import InputError
from ....ledger.formats import files, values
from ....producers.actions.decisions import login_name
from ....producers.refusals import Refused
from ....producers.requests import Request, parse_request
from ....projections.models.fallback import ELIGIBLE, FallBack
from ....workers.models.client import ModelClient
from ....workers.models.inline_actions import built_in, leased
from ....workers.models.previews import preview
from ...output.terminal import Output
from ..inputs import argument, check_id, errors_at, option
from ..invocation import Invocation


async def route(
    invocation: Invocation,
    file: Annotated[str | None, argument("Actions, or the args of model calls.")] = None,
    prompt: Annotated[str | None, option("In place of a file.", "TEXT")] = None,
    capability: Annotated[str | None, option("Whose candidates. Else every model.", "ID")] = None,
    privacy: Annotated[str | None, option("Else the capability's, or internal.", "CLASS")] = None,
    role: Annotated[str | None, option("Only models with this role.", "NAME")] = None,
    run: Annotated[str | None, option("Alone: show which model this run is on.", "ID")] = None,
    fall_back: Annotated[
        str | None, option("Move --run to its fallback, such as for operator_takeover.", "REASON")
    ] = None,
) -> bool:
    """Ask which model should take a call, and with what effort."""
    if run is not None and file is None and prompt is None:
        return await _show_standing(invocation, run, fall_back)
    if fall_back is not None:
        raise InputError("--fall-back takes --run, and neither a file nor --prompt.")
    # The options fill in, or override, each record of the file.
    given = {"prompt": prompt, "privacy": privacy, "role": role}
    args = {name: value for name, value in given.items() if value is not None}
    config = invocation.config(required=True)
    if not config.models:
        raise InputError("No model is declared. Add `models` to the config.")
    if file is None and prompt is None:
        raise InputError("There is nothing to route. Give a file of actions, or --prompt.")
    records = files.read_records(file) if file else [files.FileRecord({}, "The options")]
    if not records:
        raise InputError(f"{files.display_name(str(file))}: there is no action in it.")
    requests = [_request(value, where, capability, args, run) for value, where in records]
    capabilities = [_capability(request.capability, config) for request in requests]
    client, routed = ModelClient(), []
    try:
        async with invocation.ledger() as ledger, leased(ledger) as worker:
            for request, declared in zip(requests, capabilities, strict=True):
                tenant = ledger.tenant(invocation.tenant)
                routed.append(await preview(tenant, client, declared, request, worker))
                _show(invocation.out, routed[-1])
    except Refused as refused:
        raise InputError(f"{records[len(routed)].where}: {refused.args[1]}") from None
    finally:
        await client.close()
    return all(record["model"] for record in routed)


def _request(
    value: object, where: str, capability: str | None, args: dict[str, Any], run: str | None
) -> Request:
    if isinstance(value, dict):
        is_action = "capability" in value or "args" in value
        value = {"capability": ADVISE} | (value if is_action else {"args": value})
    request = parse_request(value, where)
    if not isinstance(request.args, dict):
        raise InputError(f'{where}: args must be an object, such as {{"prompt": "..."}}.')
    if run := run or request.run:
        with errors_at(where):
            check_id(run, "run")
    merged = values.checked(request.args | args, "args")
    return request._replace(capability=capability or request.capability, args=merged, run=run)


def _capability(name: str, config: Config) -> Capability:
    if name == ADVISE:
        return built_in(ADVISE, models=[model.id for model in config.models], privacy="public")
    if (capability := config.by_id.get(name)) is None:
        raise InputError(config.undeclared(name))
    if not capability.models:
        raise InputError(f"{name!r} lists no `models`, so there is nothing to route.")
    return capability


def _show(out: Output, record: dict[str, Any]) -> None:
    effort = f", effort {record['effort']}" if record["effort"] else ""
    how = f"configured order: {record['reason']}" if record["reason"] else "the decider's choice"
    line = f"{record['model']}{effort} ({how})" if record["model"] else "No model may take it."
    out.result(record, line, "bold")
    if len(record["order"]) > 1:
        out.say(f"Then: {', '.join(record['order'][1:])}")
    for model in record["passed_over"]:
        out.say(f"Not offered: {model['detail']}")
    if record["detail"]:
        out.say(record["detail"])


async def _show_standing(invocation: Invocation, run: str, failure: str | None) -> bool:
    """Shows which model a run is on. A `failure` first moves it to its fallback, if it can."""
    if (pair := invocation.config(required=True).runs.models) is None:
        raise InputError("Runs have no fallback. Add `runs: {models: {primary: A, fallback: B}}`.")
    check_id(run, "--run")
    async with invocation.tenant_ledger() as tenant:
        standing = await FallBack(run, pair, failure, login_name()).standing(tenant)
    moved = standing.slot == "fallback"
    model = pair.fallback if moved else pair.primary
    record = {
        "run": run,
        "model": model,
        "slot": standing.slot,
        "reason": standing.reason,
        "fallback_activated": moved,
    }
    invocation.out.result(record, f"{model} ({standing.slot}): {standing.reason}")
    if standing.blocked:
        invocation.out.say(f"Write a checkpoint for run {run!r}, then ask again.")
    elif failure is not None and not moved:
        invocation.out.say(f"Eligible: {', '.join(ELIGIBLE)}.")
    return moved or failure is None
