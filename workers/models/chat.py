"""One call of one model, through Ollama's own API or an OpenAI-compatible one."""

from typing import Any, NamedTuple

from ...ledger import paths, strict_json, values
from ...ledger.errors import InputError
from ...ledger.evidence import Evidence
from ...ledger.models import Model, Pool
from ...ledger.schemas import Schema
from ...producers.model_calls import Call, Tokens
from ...producers.privacy import privacy_refusal
from ..http_client import Reply
from .locality import Place, forwarding, listing, locate, ollama_root
from .wire import Deadline, Fault, Wire, body_of, error_fault, malformed, tokens_in

_SMALLEST_DEFAULT_WINDOW = 2_048
_NOTHING_CUT = {"stream": False, "truncate": False, "shift": False}


class Answer(NamedTuple):
    text: str
    finish_reason: str
    tokens: Tokens | None
    reply_id: str = ""
    json: Any = None  # The text, parsed, if the call gave a schema.


async def ask(wire: Wire, model: Model, call: Call, pool: Pool, deadline: Deadline) -> Answer:
    """Raises Fault."""
    place = await locate(wire, model, call.work, pool, deadline)
    native = model.provider == "ollama"
    url, request = (_ollama_request if native else _openai_request)(model, call, place)
    reply = await wire.send(url, model.api_key, request, deadline, local=place.local)
    body = body_of(reply)
    if (found := forwarding(body)) and (
        refusal := privacy_refusal(model, call.work, pool, found=found)
    ):
        detail = f"{refusal.detail} Only its reply said so: the prompt has left this machine."
        raise Fault(Evidence("failed", "privacy_breached", detail), tokens=tokens_in(body))
    answer = _ollama_answer(body) if native else _openai_answer(reply, body)
    try:
        if not native:
            _refuse_if_full(answer, model.context_window)
            if place.ollama:
                await _refuse_if_ollama_cut(wire, model, call, place, deadline)
        return _with_json(answer, call)
    except Fault as fault:
        raise Fault(fault.evidence, tokens=answer.tokens, unmetered=not answer.tokens) from None


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _ollama_request(model: Model, call: Call, place: Place) -> tuple[str, dict[str, Any]]:
    options = model.options | _given(
        num_predict=call.output_limit(model),
        num_ctx=model.context_window,
        temperature=call.temperature,
    )
    request = _given(
        model=place.name,
        options=options,
        think=model.effort and (call.effort or model.effort),
        format=call.reply_schema if place.local else None,  # Ollama's cloud refuses it.
        **_NOTHING_CUT,
    )
    if call.prompt:
        request |= _given(prompt=call.prompt, system=call.system or None)
        return f"{ollama_root(model)}/api/generate", request
    return f"{ollama_root(model)}/api/chat", request | {"messages": call.turns}


def _openai_request(model: Model, call: Call, place: Place) -> tuple[str, dict[str, Any]]:
    request = _given(
        model=place.name,
        messages=call.turns,
        stream=False,
        temperature=call.temperature,
        reasoning_effort=model.effort and (call.effort or model.effort),
    )
    if call.reply_schema is not None:
        described = {"name": "reply", "schema": call.reply_schema}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    # OpenAI's newer models refuse the old name, and Ollama ignores the new one.
    renamed = "max_completion_tokens" in model.options or "//api.openai.com/" in model.base_url
    request["max_completion_tokens" if renamed else "max_tokens"] = call.output_limit(model)
    left_out = [name for name, value in model.options.items() if value is None]
    merged = {name: v for name, v in (model.options | request).items() if name not in left_out}
    return f"{model.base_url}/chat/completions", merged


def _ollama_answer(body: dict[str, Any]) -> Answer:
    tokens, reason = tokens_in(body), str(body.get("done_reason") or "stop")
    text = body.get("response", paths.look_up("message.content", body))
    if not isinstance(text, str):
        raise malformed("The reply has no text in `response` or `message.content`.", tokens)
    if body.get("done") is False or reason in ("load", "unload"):
        raise malformed("The reply ended before the model had answered.", tokens)
    return Answer(text, reason[:40], tokens)


def _openai_answer(reply: Reply, body: dict[str, Any]) -> Answer:
    tokens, choice = tokens_in(body), paths.look_up("choices.0", body)
    if not isinstance(choice, dict):
        raise malformed("The reply has no `choices`.", tokens)
    reason = str(choice.get("finish_reason") or "stop")
    if choice.get("error") or reason == "error":
        raise error_fault(reply, choice.get("error") or "the generation broke off", tokens)
    declined = paths.look_up("message.refusal", choice)
    if reason == "content_filter" or (isinstance(declined, str) and declined):
        why = values.storable(declined, 300) if isinstance(declined, str) else "a content filter"
        evidence = Evidence("failed", "model_declined", f"It declined to answer: {why}.")
        raise Fault(evidence, tokens=tokens)
    text = paths.look_up("message.content", choice)
    if isinstance(text, list):
        parts = (paths.look_up("text", part) for part in text)
        text = "".join(part for part in parts if isinstance(part, str))
    elif text is None and reason == "length":  # It spent every token on reasoning.
        text = ""
    if not isinstance(text, str):
        raise malformed("The reply has no text in `choices[0].message.content`.", tokens)
    reply_id = body.get("id")
    return Answer(text, reason[:40], tokens, reply_id[:255] if isinstance(reply_id, str) else "")


def _refuse_if_full(answer: Answer, window: int | None) -> None:
    if window and answer.tokens and answer.tokens.input >= window:
        detail = f"The prompt fills the context window of {window} tokens, and may have been cut."
        raise Fault(Evidence("failed", "context_overflow", detail))


async def _refuse_if_ollama_cut(
    wire: Wire, model: Model, call: Call, place: Place, deadline: Deadline
) -> None:
    """Ollama's OpenAI route cuts prompts and drops old turns in silence, and cannot be told not to.

    Its own route can, so a prompt that may not have fitted is put to that one, for one token.
    """
    _, loaded = await listing(wire, model, "ps", deadline)
    window = paths.look_up("0.context_length", loaded)
    if call.most_tokens > (window if type(window) is int else _SMALLEST_DEFAULT_WINDOW):
        request = {"model": place.name, "messages": call.turns, "options": {"num_predict": 1}}
        url = f"{ollama_root(model)}/api/chat"
        reply = await wire.send(url, model.api_key, request | _NOTHING_CUT, deadline, local=True)
        body_of(reply)


def _with_json(answer: Answer, call: Call) -> Answer:
    if call.reply_schema is None:
        return answer
    try:
        parsed = values.checked(strict_json.parse(answer.text), "The answer")
        problems = Schema(call.reply_schema).problems(parsed, "answer")
    except InputError:
        parsed, problems = None, ["it is not JSON"]
    if problems and call.strict:
        cut = " It ran into max_output_tokens." if answer.finish_reason == "length" else ""
        detail = f"The answer does not fit the schema: {'; '.join(problems)}.{cut}"
        raise Fault(Evidence("unclear", "output_invalid", detail, final=True))
    return answer._replace(json=parsed)
