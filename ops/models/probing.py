"""`probe`: one made-up decision through the production client, shown in full."""

import json
import os
import textwrap
from typing import Any, NamedTuple

from pydantic import ValidationError

from ...ledger.errors import InputError
from ...ledger.models import Model, Routing, bearer_key
from ...ledger.sections import explain
from ...ledger.units import SECOND, local_clock
from ...producers.model_calls import Call
from ...workers.http_client import Reply
from ...workers.models import decisions
from ...workers.models.usage import UNCOUNTED
from ...workers.models.wire import Deadline, Fault, Wire, without_key
from ..terminal import Output

_PROMPT = (
    "Explain why this Python prints [1, 1]: def f(x=[]): x.append(1); return x; f(); print(f())"
)
_POOL: list[dict[str, Any]] = [
    {"id": "small", "strength": "basic", "context_window": 8_000},
    {"id": "medium", "strength": "standard", "price": {"input": 0.2, "output": 0.8}},
    {"id": "large", "strength": "frontier", "price": {"input": 5, "output": 25}},
]
_MAX_SHOWN_CHARS = 20_000


class Outcome(NamedTuple):
    verdict: str
    reply: Reply | None = None
    read: dict[str, Any] | None = None
    detail: str | None = None


async def probe(
    out: Output, settings: dict[str, str | None], key_env: str, prompt: str | None, *, effort: bool
) -> bool:
    try:
        routing = Routing.model_validate(settings)
        call = Call.model_validate({"prompt": _PROMPT if prompt is None else prompt})
    except ValidationError as error:
        raise InputError(f"--{explain(error)}") from None
    routing = routing.model_copy(update={"api_key": (key := _key(key_env))})
    pool = [
        Model.model_validate(model | {"model_tag": f"example-{model['id']}"}) for model in _POOL
    ]
    request = decisions.build_request(routing, call, pool, text=True, effort=effort)
    outcome = await _ask(routing, request)
    reply = outcome.reply
    record = {
        "endpoint": routing.endpoint,
        "request": request,
        "status": reply and reply.status,
        "reply": reply and reply.text,
        "read": outcome.read,
        "detail": outcome.detail,
    }
    _show(out, _keyless(record, key) | {"verdict": outcome.verdict})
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


async def _ask(routing: Routing, request: dict[str, Any]) -> Outcome:
    wire, reply = Wire(), None
    try:
        deadline = Deadline(local_clock() + routing.timeout_us / SECOND)
        reply = await decisions.send(wire, routing, request, deadline)
        decision = decisions.read(reply, request)
    except Fault as fault:
        return Outcome(_verdict_on(fault, reply), reply, detail=fault.evidence.detail)
    finally:
        await wire.close()
    read: dict[str, Any] = {name: choice._asdict() for name, choice in decision.choices.items()}
    usage = decision.usage
    read["usage"] = (
        None
        if usage == UNCOUNTED
        else {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "usd": None if usage.usd is None else usage.usd / 1e6,
        }
    )
    problems = {name: choice.problem for name, choice in decision.choices.items()}
    if unread := [name for name, problem in problems.items() if problem == "no_choice"]:
        return Outcome(f"ANSWER NOT READ for {', '.join(unread)}", reply, read)
    return Outcome("ANSWERED OUTSIDE THE OPTIONS" if any(problems.values()) else "OK", reply, read)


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
        # Indented, so that no line of the server's can pass for the verdict.
        out.say(textwrap.indent((record["reply"] or "")[:_MAX_SHOWN_CHARS], "  "))
    for name, found in (record["read"] or {}).items():
        out.say(f"read: {name} {json.dumps(found)}")
    if record["detail"]:
        out.say(f"cause: {' '.join(record['detail'].split())}")
    out.result(record, f"verdict: {record['verdict']}", "bold")
