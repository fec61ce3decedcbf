"""One call of one model, through Ollama's own API or an OpenAI-compatible one."""

from typing import Any, Final, NamedTuple

from ...ledger.config.models import Model, Pool
from ...ledger.errors import InputError
from ...ledger.events.evidence import Evidence
from ...ledger.formats import paths, strict_json, values
from ...ledger.formats.schemas.schema import Schema
from ...producers.models.calls import ModelCall
from ...producers.models.privacy import privacy_refusal
from ..executors.http.client import Reply
from .client import Deadline, ModelClient
from .locality import Place, forwarding, listing, locate, ollama_root
from .replies import Fault, body_of, error_fault, failed, malformed, name_in
from .usage import UNCOUNTED, Usage, usage_in

_SMALLEST_DEFAULT_WINDOW = 2_048
# With these, Ollama refuses a prompt that does not fit, where it would otherwise cut it in silence.
_NOTHING_CUT = {"stream": False, "truncate": False, "shift": False}
# The finish reasons by which OpenRouter, DeepSeek and vLLM say that a generation broke off.
_BROKE_OFF: Final = ("error", "insufficient_system_resource", "abort")


class ModelAnswer(NamedTuple):
    text: str
    finish_reason: str
    usage: Usage
    reply_id: str = ""
    json: Any = None  # The text, parsed, if the call gave a schema.


async def ask(
    client: ModelClient, model: Model, call: ModelCall, pool: Pool, deadline: Deadline
) -> ModelAnswer:
    """Checks where the model runs, calls it, and reads its answer. Raises Fault if none comes."""
    place = await locate(client, model, call.work, pool, deadline)
    native = model.provider == "ollama"
    url, request = (_ollama_request if native else _openai_request)(model, call, place)
    reply = await client.send(url, model.api_key, request, deadline, local=place.local)
    body = body_of(reply)
    usage = usage_in(body) or UNCOUNTED
    if (found := forwarding(body)) and (
        refusal := privacy_refusal(model, call.work, pool, found=found)
    ):
        detail = f"{refusal.detail} Only its reply said so: the prompt has left this machine."
        raise failed("privacy_breached", detail, usage)
    answer = _ollama_answer(body, usage) if native else _openai_answer(reply, body, usage)
    try:
        if not native:
            _refuse_if_full(answer, model.context_window)
            if place.ollama:
                await _refuse_if_ollama_cut(client, model, call, place, deadline)
        return _with_json(answer, call)
    except Fault as fault:  # The model did answer, so its work is billed.
        raise Fault(fault.evidence, usage=answer.usage) from None


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _ollama_request(model: Model, call: ModelCall, place: Place) -> tuple[str, dict[str, Any]]:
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


def _openai_request(model: Model, call: ModelCall, place: Place) -> tuple[str, dict[str, Any]]:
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


def _ollama_answer(body: dict[str, Any], usage: Usage) -> ModelAnswer:
    text = body.get("response", paths.look_up("message.content", body))
    if not isinstance(text, str):
        raise malformed("The reply has no text in `response` or `message.content`.", usage)
    if body.get("done") is False or body.get("done_reason") in ("load", "unload"):
        raise malformed("The reply ended before the model had answered.", usage)
    return ModelAnswer(text, _finish_reason(body, "done_reason", text, usage), usage)


def _openai_answer(reply: Reply, body: dict[str, Any], usage: Usage) -> ModelAnswer:
    choice = paths.look_up("choices.0", body)
    if not isinstance(choice, dict):
        raise malformed("The reply has no `choices`.", usage)
    reason = choice.get("finish_reason")
    if choice.get("error") or reason in _BROKE_OFF:
        error = choice.get("error") or f"the generation broke off (finish_reason is {reason})"
        raise error_fault(reply, error, usage)
    declined = paths.look_up("message.refusal", choice)
    if reason == "content_filter" or (isinstance(declined, str) and declined):
        why = values.storable(declined, 300) if isinstance(declined, str) else "a content filter"
        raise failed("model_declined", f"It declined to answer: {why}.", usage)
    text = paths.look_up("message.content", choice)
    if isinstance(text, list):
        parts = (paths.look_up("text", part) for part in text)
        text = "".join(part for part in parts if isinstance(part, str))
    elif text is None and reason == "length":  # It spent every token on reasoning.
        text = ""
    if not isinstance(text, str):
        raise malformed("The reply has no text in `choices[0].message.content`.", usage)
    if text and usage.output == 0:  # Text takes tokens, so this server did not count them.
        usage = usage._replace(output=None)
    finish_reason = _finish_reason(choice, "finish_reason", text, usage)
    return ModelAnswer(text, finish_reason, usage, name_in(body, "id"))


def _finish_reason(holder: dict[str, Any], key: str, text: str, usage: Usage) -> str:
    """Raises Fault if nothing shows that the model finished.

    A null means that the generation was still going on. Some servers leave the key out or empty,
    and from them the text itself is the only sign.
    """
    reason = holder.get(key, "")
    if reason is None or not (reason or text):
        raise malformed(f"The reply has no `{key}`, so the model may not have finished.", usage)
    return str(reason or "stop")[:40]


def _refuse_if_full(answer: ModelAnswer, window: int | None) -> None:
    if window and (answer.usage.input or 0) >= window:
        detail = f"The prompt fills the context window of {window} tokens, and may have been cut."
        raise failed("context_overflow", detail)


async def _refuse_if_ollama_cut(
    client: ModelClient, model: Model, call: ModelCall, place: Place, deadline: Deadline
) -> None:
    """Ollama's OpenAI route cuts prompts and drops old turns in silence, and cannot be told not to.

    Its own route can, so a prompt that may not have fitted is put to that one, for one token.
    """
    _, loaded = await listing(client, model, "ps", deadline)
    window = paths.look_up("0.context_length", loaded)
    if call.most_tokens > (window if type(window) is int else _SMALLEST_DEFAULT_WINDOW):
        request = {"model": place.name, "messages": call.turns, "options": {"num_predict": 1}}
        url = f"{ollama_root(model)}/api/chat"
        reply = await client.send(url, model.api_key, request | _NOTHING_CUT, deadline, local=True)
        body_of(reply)


def _with_json(answer: ModelAnswer, call: ModelCall) -> ModelAnswer:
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
