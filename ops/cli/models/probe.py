"""The `probe` command, which sends one made-up decision through the real client.

If a budget of the config covers routing, the call is an action that counts against that budget.
"""

import json
import os
import textwrap
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import ValidationError

from ....ledger.config.models import ROUTE, Model, Routing, bearer_key
from ....ledger.config.validation import explain
from ....ledger.errors import ConfigError, InputError
from ....ledger.events.evidence import Evidence
from ....ledger.formats.redaction import without_secrets
from ....ledger.formats.units import SECOND, local_clock
from ....producers.models.calls import ModelCall
from ....producers.requests import Request
from ....workers.executors.base import Executor, Task
from ....workers.executors.http.client import Reply
from ....workers.models import decisions_api
from ....workers.models.client import Deadline, ModelClient, without_key
from ....workers.models.inline_actions import leased, perform
from ....workers.models.replies import Fault
from ....workers.models.routes import routing_capability
from ....workers.models.usage import UNCOUNTED, Usage, cost_of
from ...output.terminal import Output, notice
from ..inputs import flag, option
from ..invocation import Invocation

_PROMPT = (
    "Explain why this Python prints [1, 1]: def f(x=[]): x.append(1); return x; f(); print(f())"
)
_POOL: list[dict[str, Any]] = [
    {"id": "small", "strength": "basic", "context_window": 8_000},
    {"id": "medium", "strength": "standard", "price": {"input": 0.2, "output": 0.8}},
    {"id": "large", "strength": "frontier", "price": {"input": 5, "output": 25}},
]
_MAX_SHOWN_CHARS = 20_000


class _ProbeResult(NamedTuple):
    verdict: str
    reply: Reply | None = None
    read: dict[str, Any] | None = None
    detail: str | None = None
    usage: Usage | None = None  # This is None if nothing can have been billed.


async def probe(
    invocation: Invocation,
    prompt: Annotated[str | None, option("The made-up request to route.", "TEXT")] = None,
    no_effort: Annotated[bool, flag("--no-effort", "Ask the route only.")] = False,
    model: Annotated[str | None, option("Else typesafe/jev-1.13.", "NAME")] = None,
    endpoint: Annotated[
        str | None, option("https, or http on loopback. Else OpenRouter's.", "URL")
    ] = None,
    key_env: Annotated[str, option("The variable with the key.", "NAME")] = "OPENROUTER_API_KEY",
    timeout: Annotated[str, option("How long to wait.", "DURATION")] = "20s",
) -> bool:
    """Send one made-up decision to a Decisions API, and show what came of it. It is billed."""
    settings = {"endpoint": endpoint, "model": model, "timeout": timeout}
    try:
        routing = Routing.model_validate(settings)
        call = ModelCall.model_validate({"prompt": _PROMPT if prompt is None else prompt})
    except ValidationError as error:
        raise InputError(f"--{explain(error)}") from None
    routing = routing.model_copy(update={"api_key": (key := _key(key_env))})
    pool = [
        Model.model_validate(entry | {"model_tag": f"example-{entry['id']}"}) for entry in _POOL
    ]
    request = decisions_api.build_request(routing, call, pool, text=True, effort=not no_effort)
    if _is_budgeted(invocation):
        outcome = await _ask_as_an_action(invocation, routing, request)
    else:
        deadline = Deadline(local_clock() + routing.timeout_us / SECOND)
        outcome = await _ask(routing, request, deadline)
    reply = outcome.reply
    record = {
        "endpoint": without_secrets(routing.endpoint, ("endpoint",)),
        "request": request,
        "status": reply and reply.status,
        "reply": reply and reply.text,
        "read": outcome.read,
        "detail": outcome.detail,
    }
    _show(invocation.out, _keyless(record, key) | {"verdict": outcome.verdict})
    return outcome.verdict == "OK"


def _key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        # What was given in place of a name may be the key itself.
        name = variable if variable.isidentifier() else "The variable of --key-env"
        raise InputError(f"{name} is not set. Export the key, or name its variable with --key-env.")
    try:
        return bearer_key(key)
    except ValueError as error:
        raise InputError(f"The key in {variable} {error}.") from None


def _is_budgeted(invocation: Invocation) -> bool:
    try:
        return bool(invocation.config().budgets_over(invocation.tenant, ROUTE))
    except ConfigError:  # A probe is how people find faults, so it works beside a broken config.
        notice(
            "The config cannot be read, so no budget counts this call. Run `counterfoil doctor`."
        )
        return False


async def _ask_as_an_action(
    invocation: Invocation, routing: Routing, request: dict[str, Any]
) -> _ProbeResult:
    if configured := invocation.config().routing:
        routing = routing.model_copy(update={"price": configured.price})
    executor = _Probe(routing, request)
    asked = Request(ROUTE, {"probe": True}, f"probe-{uuid.uuid4().hex}")
    async with invocation.ledger() as ledger, leased(ledger) as worker:
        tenant, capability = ledger.tenant(invocation.tenant), routing_capability(routing, request)
        action = await perform(tenant, capability, asked, executor, worker)
    if executor.outcome:
        return executor.outcome
    verdict = "NO ANSWER" if action.attempts else "NOT SENT"
    return _ProbeResult(f"{verdict} ({action.reason})", detail=action.detail)


@dataclass
class _Probe(Executor):
    routing: Routing
    request: dict[str, Any]
    outcome: _ProbeResult | None = None

    async def perform(self, task: Task) -> Evidence:
        """Only the verdict is logged, since a server's own words may quote the prompt."""
        outcome = self.outcome = await _ask(self.routing, self.request, Deadline.of(task))
        most = decisions_api.most_tokens(self.request)
        usage = cost_of(outcome.usage, self.routing.price, most)
        if outcome.read is None:
            return Evidence("failed", "probe_failed", f"{outcome.verdict}.", usage=usage)
        return Evidence("happened", output={"verdict": outcome.verdict}, usage=usage)


async def _ask(routing: Routing, request: dict[str, Any], deadline: Deadline) -> _ProbeResult:
    client, reply = ModelClient(), None
    try:
        reply = await decisions_api.send(client, routing, request, deadline)
        decision = decisions_api.read(reply, request)
    except Fault as fault:
        verdict = _verdict_on(fault, reply)
        return _ProbeResult(verdict, reply, detail=fault.evidence.detail, usage=fault.usage)
    finally:
        await client.close()
    read: dict[str, Any] = {name: choice._asdict() for name, choice in decision.choices.items()}
    read["usage"] = None
    if (usage := decision.usage) != UNCOUNTED:
        usd = None if usage.usd is None else usage.usd / 1e6
        read["usage"] = {"input_tokens": usage.input, "output_tokens": usage.output, "usd": usd}
    problems = {name: choice.problem for name, choice in decision.choices.items()}
    if unread := [name for name, problem in problems.items() if problem == "no_choice"]:
        verdict = f"ANSWER NOT READ for {', '.join(unread)}"
    else:
        verdict = "ANSWERED OUTSIDE THE OPTIONS" if any(problems.values()) else "OK"
    return _ProbeResult(verdict, reply, read, usage=usage)


def _verdict_on(fault: Fault, reply: Reply | None) -> str:
    status = fault.status
    if reply is None:
        return f"NO ANSWER ({'timeout' if fault.evidence.reason == 'timeout' else 'unreachable'})"
    if status in (401, 403):
        return f"KEY REFUSED (HTTP {status})"
    return f"REQUEST REJECTED (HTTP {status})" if status >= 300 else "UNREADABLE RESPONSE"


def _keyless(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _keyless(item, key) for name, item in value.items()}
    return without_key(value, key) if isinstance(value, str) else value


def _show(out: Output, record: dict[str, Any]) -> None:
    out.say(f"request: POST {record['endpoint']}", "bold")
    out.say(json.dumps(record["request"], indent=2, ensure_ascii=False))
    if record["status"]:
        out.say(f"reply: HTTP {record['status']}", "bold")
        # The reply is indented, so that none of its lines can pass for the verdict.
        out.say(textwrap.indent((record["reply"] or "")[:_MAX_SHOWN_CHARS], "  "))
    for name, found in (record["read"] or {}).items():
        out.say(f"read: {name} {json.dumps(found)}")
    if record["detail"]:
        out.say(f"cause: {' '.join(record['detail'].split())}")
    out.result(record, f"verdict: {record['verdict']}", "bold")
